"""A feature pyramid's upsampling, fused into the convolution that reads it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from oarlock.ops.convolution import Conv
from oarlock.ops.resize import Resize
from oarlock.program.operator import Operator
from oarlock.program.rules import Rules
from oarlock.program.sizes import Shape, Size
from oarlock.program.values import Array, Type


@dataclass(frozen=True)
class PyramidConv(Operator):
    """A convolution of levels of a feature pyramid, which are brought to `size` only tile by tile.

    Inputs: the weights, and then a picture and its gate for each resize. The resized pictures are joined along their
    channels. With `lateral`, three more inputs follow: that pointwise convolution's picture and weights, and a gate for
    its result, which is added to the resized one.
    """

    layout = "channels_last"

    conv: Conv
    size: Shape
    resizes: tuple[Resize, ...]
    lateral: Conv | None = None

    def joined(self, inputs: Sequence[Type]) -> Type:
        channels = sum(level.shape[1] for level in inputs[1 : 2 * len(self.resizes) : 2])
        return Type(inputs[1].dtype, (inputs[1].shape[0], channels, *self.size))

    def infer(self, rules: Rules, *inputs: Type) -> Type:
        return self.conv.infer(rules, self.joined(inputs), inputs[0])

    def reference(self, *inputs: Array) -> Array:
        levels = zip(self.resizes, inputs[1::2], inputs[2::2], strict=False)
        x = np.concatenate([replace(resize, size=self.size).reference(x * gate) for resize, x, gate in levels], 1)
        if self.lateral:
            x = x + self.lateral.reference(*inputs[-3:-1]) * inputs[-1]
        return self.conv.reference(x, inputs[0])

    def flops(self, inputs: Sequence[Type], outputs: Sequence[Type]) -> Size:
        joined = self.joined(inputs)
        lateral = self.lateral.flops(inputs[-3:], [joined]) if self.lateral else 0
        return lateral + self.conv.flops([joined, inputs[0]], outputs)
