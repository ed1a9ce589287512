"""Fused operators that only this backend's passes make."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from oarlock.ops.convolution import Conv
from oarlock.ops.suppression import MulticlassNms
from oarlock.program.operator import Operator
from oarlock.program.rules import Rules
from oarlock.program.sizes import Size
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
