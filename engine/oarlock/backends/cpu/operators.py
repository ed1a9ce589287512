"""Fused operators that only this backend's passes make."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from oarlock.ops.convolution import Conv
from oarlock.ops.resize import Resize
from oarlock.ops.suppression import MulticlassNms
from oarlock.program.operator import Operator
from oarlock.program.rules import Rules
from oarlock.program.sizes import Shape, Size
from oarlock.program.values import INT32, Array, Type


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


@dataclass(frozen=True)
class GatedResize(Resize):
    """A third input, [pictures or 1, channels, 1, 1], scales the addend."""

    def reference(self, *inputs: Array) -> Array:
        x, addend, gate = inputs
        return super().reference(x, addend * gate)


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


@dataclass(frozen=True)
class PaddedNms(Operator):
    """Gives room for `per_picture` rows and places for each picture, and how many of them are in use.

    Its sizes do not depend on data, so it runs inside a segment, on the scores as they lie.
    """

    nms: MulticlassNms

    def infer(self, rules: Rules, *inputs: Type) -> Sequence[Type]:
        shape = (inputs[1].shape[0], self.nms.per_picture)
        return Type(inputs[1].dtype, (*shape, 6)), Type(INT32, shape), Type(INT32, shape[:1])

    def reference(self, *inputs: Array) -> Sequence[Array]:
        rows, places, counts = self.nms.reference(*inputs)
        used = np.arange(self.nms.per_picture) < counts[:, None]
        padded = np.zeros((*used.shape, 6), rows.dtype), np.zeros(used.shape, places.dtype)
        padded[0][used], padded[1][used] = rows, places[:, 0]
        return *padded, counts


@dataclass(frozen=True)
class DropPadding(Operator):
    """Turns the outputs of PaddedNms into those of MulticlassNms."""

    def infer(self, rules: Rules, *inputs: Type) -> Sequence[Type]:
        found = rules.unknown()
        return Type(inputs[0].dtype, (found, 6)), Type(INT32, (found, 1)), inputs[2]

    def reference(self, *inputs: Array) -> Sequence[Array]:
        rows, places, counts = inputs
        used = np.arange(places.shape[1]) < counts[:, None]
        return rows[used], places[used][:, None], counts
