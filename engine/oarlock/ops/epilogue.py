"""What a convolution or a matrix product does to its sums before it stores them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, Literal

from oarlock.ops.elementwise import Unary
from oarlock.program.operator import Operator
from oarlock.program.values import Array, Value

_LONGEST_EXPECTATION = 64


@dataclass(frozen=True, eq=False)
class Epilogue:
    """activation(sums + bias + residual "before") * scale + shift + residual "after", each part optional.

    Bias, scale and shift have one number for each output channel; scale and shift come together. The residual is the
    op's last input, and has exactly the output's shape.
    """

    bias: Array | None = None
    activation: Unary | None = None
    scale: Array | None = None
    shift: Array | None = None
    residual: Literal["before", "after"] | None = None

    def apply(self, sums: Array, channel_axis: int, residual: Array) -> Array:
        along_channels = (-1,) + (1,) * (sums.ndim - 1 - channel_axis % sums.ndim)
        if self.bias is not None:
            sums = sums + self.bias.reshape(along_channels)
        if self.residual == "before":
            sums = sums + residual
        if self.activation:
            sums = self.activation.reference(sums)
        if self.scale is not None and self.shift is not None:
            sums = sums * self.scale.reshape(along_channels) + self.shift.reshape(along_channels)
        return sums + residual if self.residual == "after" else sums


@dataclass(frozen=True, kw_only=True)
class Weighted(Operator):
    """An operator that is linear in its second input, the weights, and ends in an epilogue."""

    channel_axis: ClassVar[int]
    epilogue: Epilogue = Epilogue()
    low_operands: bool = False
    """Whether a kernel may round both factors of each product to a low precision as it reads them."""

    def may_be_low(self, inputs: Sequence[Value]) -> Sequence[Value]:
        """A handful of weights for one output is an expectation over bins: the first step of decoding a box."""
        weights = inputs[1].data
        return () if weights is not None and weights.size == max(weights.shape) <= _LONGEST_EXPECTATION else inputs

    def scale_outputs(self, weights: Array, factors: Array) -> Array:
        """Weights whose sums are those of `weights` times a factor for each output channel."""
        raise NotImplementedError
