"""An op that another engine runs, on dense tensors in the backend's own memory."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

from oarlock.program.operator import Operator
from oarlock.program.rules import Rules
from oarlock.program.sizes import Size
from oarlock.program.values import Type
from oarlock.runtime.device import Stream


class Tensor(NamedTuple):
    address: int
    shape: Sequence[int]


Function: TypeAlias = Callable[[Sequence[Tensor], Sequence[Tensor], Stream], None]
"""Reads the inputs and fills the outputs, in order with the stream's other work."""


@dataclass(frozen=True)
class External(Operator):
    function: Function
    outputs: tuple[Type, ...]
    work: Size

    def infer(self, rules: Rules, *inputs: Type) -> Sequence[Type]:
        return self.outputs

    def flops(self, inputs: Sequence[Type], outputs: Sequence[Type]) -> Size:
        return self.work
