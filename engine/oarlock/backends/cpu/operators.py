"""Fused operators that only this backend's passes make."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from oarlock.ops.convolution import Conv
from oarlock.program.operator import Operator
from oarlock.program.rules import Rules
from oarlock.program.sizes import Size
from oarlock.program.values import Array, Type


@dataclass(frozen=True)
class Convs(Operator):
    """Convolutions with fixed padding, each on the output of the one before.

    Inputs: the picture, each stage's weights, factors [pictures or 1, channels, 1, 1] for the picture if `gated`, and
    the last stage's residual.
    """

    layout = "channels_last"

    stages: tuple[Conv, ...]
    gated: bool = False

    def types(self, rules: Rules, inputs: Sequence[Type]) -> Iterator[tuple[Type, Type]]:
        """Each stage's input and output."""
        x = inputs[0]
        for stage, weights in zip(self.stages, inputs[1:], strict=False):
            yield x, (x := stage.infer(rules, x, weights))

    def infer(self, rules: Rules, *inputs: Type) -> Type:
        return list(self.types(rules, inputs))[-1][1]

    def reference(self, *inputs: Array) -> Array:
        x = inputs[0] * inputs[len(self.stages) + 1] if self.gated else inputs[0]
        for stage, weights in zip(self.stages, inputs[1:], strict=False):
            x = stage.reference(x, weights, inputs[-1])
        return x

    def flops(self, inputs: Sequence[Type], outputs: Sequence[Type]) -> Size:
        stages = zip(self.stages, self.types(Rules(), inputs), inputs[1:], strict=False)
        return sum(stage.flops([x, weights], [y]) for stage, (x, y), weights in stages)
