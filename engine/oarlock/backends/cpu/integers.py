"""The operators that run a quantised model in integers. A level from -128 to 127 is stored as the byte level + 128."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from oarlock.ops.convolution import Conv
from oarlock.ops.elementwise import Elementwise
from oarlock.ops.epilogue import Epilogue
from oarlock.ops.linear import MatMul
from oarlock.ops.quantization import Quantize
from oarlock.program.operator import Operator
from oarlock.program.rules import Rules
from oarlock.program.sizes import Size
from oarlock.program.values import FLOAT32, Array, Type

BYTE = np.dtype("uint8")
LEVEL_OFFSET = 128


@dataclass(frozen=True)
class ToLevels(Elementwise):
    """The levels of a Quantize, as bytes."""

    rounding: Quantize

    def infer(self, rules: Rules, *inputs: Type) -> Type:
        return Type(BYTE, inputs[0].shape)

    def reference(self, *inputs: Array) -> Array:
        return (self.rounding.levels(inputs[0]) + LEVEL_OFFSET).astype(BYTE)


@dataclass(frozen=True, eq=False)
class IntegerLayer(Operator):
    """A layer on levels and int8 weights. Its exact sums are multiplied by `steps`, and then go through its epilogue.

    Inputs: levels, weights, and the residual. Outputs: the result if `floats`, and then its levels if `rounding`.
    """

    layout = "channels_last"

    layer: Conv | MatMul
    steps: Array
    floats: bool = True
    rounding: Quantize | None = None

    def infer(self, rules: Rules, *inputs: Type) -> Sequence[Type]:
        result = self.layer.infer(rules, *(Type(FLOAT32, each.shape) for each in inputs))
        return [result] * self.floats + [Type(BYTE, result.shape)] * bool(self.rounding)

    def reference(self, *inputs: Array) -> Sequence[Array]:
        levels, weights = inputs[0].astype(np.float64) - LEVEL_OFFSET, inputs[1].astype(np.float64)
        sums = replace(self.layer, epilogue=Epilogue()).reference(levels, weights).astype(FLOAT32)
        axis = self.layer.channel_axis % sums.ndim
        result = self.layer.epilogue.apply(
            sums * self.steps.reshape(-1, *[1] * (sums.ndim - 1 - axis)), axis, inputs[-1]
        )
        return [result] * self.floats + ([ToLevels(self.rounding).reference(result)] if self.rounding else [])

    def flops(self, inputs: Sequence[Type], outputs: Sequence[Type]) -> Size:
        return self.layer.flops(inputs, outputs)
