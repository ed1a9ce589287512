"""The stand-in for a Paddle op that could not be lowered. It is an error only if pruning leaves it in."""

from collections.abc import Sequence
from dataclasses import dataclass

from oarlock.program.operator import Dynamic
from oarlock.program.rules import Rules
from oarlock.program.values import FLOAT32, Type


@dataclass(frozen=True)
class Unsupported(Dynamic):
    """`reason` is None for an op whose only fault is that it follows such an op. The outputs' types mean nothing."""

    reason: str | None
    output_count: int

    def infer(self, rules: Rules, *inputs: Type) -> Sequence[Type]:
        return [Type(FLOAT32, ())] * self.output_count
