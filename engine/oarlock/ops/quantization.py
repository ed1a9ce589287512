"""The one step of a quantised model that is not ordinary arithmetic."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from oarlock.errors import ModelError
from oarlock.ops.elementwise import Elementwise
from oarlock.ops.special import OF_FLOATS
from oarlock.program.graph import Program
from oarlock.program.rules import Rules
from oarlock.program.values import Array, Type


@dataclass(frozen=True)
class Quantize(Elementwise):
    """Rounds x * `factor` to a whole *level* from `low` to `high`, and gives the level times `step`, as a float.

    `halves` go to the even level or away from zero.
    """

    factor: float
    low: int
    high: int
    halves: Literal["even", "away"]
    step: float = 1.0

    def infer(self, rules: Rules, *inputs: Type) -> Type:
        if inputs[0].dtype.kind != "f":
            raise ModelError(f"only floats can be quantised, not {inputs[0].dtype}")
        return inputs[0]

    def levels(self, x: Array) -> Array:
        return OF_FLOATS[f"round_{self.halves}"](np.clip(x * self.factor, self.low, self.high))

    def reference(self, *inputs: Array) -> Array:
        return self.levels(inputs[0]) * self.step


def is_quantised(program: Program) -> bool:
    """In such a program the least error can move a value to the next level, and later layers carry that on."""
    return any(isinstance(op.operator, Quantize) for op in program.body.walk())
