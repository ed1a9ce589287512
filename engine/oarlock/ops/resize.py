"""Interpolation over any number of spatial axes."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from oarlock.errors import InputError, ModelError
from oarlock.ops.movement import plain
from oarlock.program.operator import ALL, FIRST, Operator
from oarlock.program.rules import Rules
from oarlock.program.sizes import Shape, at_least, minimum
from oarlock.program.values import Array, Type

_CUBIC_A = -0.75


@dataclass(frozen=True)
class Resize(Operator):
    """Output pixel k lies at ratio * k in the input, or at ratio * (k + 0.5) - 0.5 if `half_pixel`, in FP32.

    The ratio is 0 for an output of one pixel; (in - 1) / (out - 1) if `align_corners`; 1 / scale if `scales` are given;
    or else in / out. `nearest` rounds down, or to the nearest if `align_corners`. A second input is added to the
    result, and may be broadcast to it.
    """

    layout = "channels_last"
    separate_axes, low_inputs = FIRST, ALL

    mode: Literal["nearest", "linear", "cubic"]
    size: Shape
    scales: tuple[float, ...] = ()
    align_corners: bool = False
    half_pixel: bool = False

    def infer(self, rules: Rules, *inputs: Type) -> Type:
        x, *addend = inputs
        if x.rank != len(self.size) + 2:
            raise ModelError(f"{x} cannot be resized along {len(self.size)} axes")
        rules.require(
            at_least(minimum(*x.shape[2:], *self.size), 1), "shape {} cannot be resized to {}", x.shape, self.size
        )
        return Type(x.dtype, rules.broadcast((*x.shape[:2], *self.size), *(each.shape for each in addend)))

    def reference(self, *inputs: Array) -> Array:
        x, *addend = inputs
        if x.shape[2:] != self.size:
            for axis in reversed(range(2, x.ndim)):
                x = self._resize_axis(x, axis, self._positions(axis - 2, x.shape[axis]))
        return x + addend[0] if addend else x

    def _positions(self, axis: int, source: int) -> Array:
        pixels = np.arange(plain(self.size)[axis], dtype=np.float32)
        if len(pixels) == 1:
            ratio = np.float32(0)
        elif self.align_corners:
            ratio = np.float32(source - 1) / np.float32(len(pixels) - 1)
        else:
            ratio = np.float32(1 / self.scales[axis]) if self.scales else np.float32(source) / np.float32(len(pixels))
        return np.asarray(ratio * (pixels + 0.5) - 0.5 if self.half_pixel else ratio * pixels)

    def _resize_axis(self, x: Array, axis: int, positions: Array) -> Array:
        if self.mode == "nearest":
            return x.take((positions + 0.5 * self.align_corners).astype(np.int64), axis, mode="clip")
        if self.mode == "linear":
            positions = np.maximum(positions, 0)
        left = np.floor(positions)
        t = (positions - left).reshape(-1, *[1] * (x.ndim - 1 - axis))
        weights = {0: 1 - t, 1: t} if self.mode == "linear" else {k: _cubic(np.abs(t - k)) for k in (-1, 0, 1, 2)}
        taps = (x.take(left.astype(np.int64) + k, axis, mode="clip") * weight for k, weight in weights.items())
        return np.asarray(sum(taps))


@dataclass(frozen=True)
class ResizeByScales(Operator):
    """A Resize whose `scales` come with the request, as its second input."""

    mode: Literal["nearest", "linear", "cubic"]
    size: Shape
    half_pixel: bool

    def infer(self, rules: Rules, *inputs: Type) -> Type:
        return Resize(self.mode, self.size).infer(rules, inputs[0])

    def reference(self, *inputs: Array) -> Array:
        x, scales = inputs
        if not (scales > 0).all():
            raise InputError(f"the scales {scales.tolist()} must be positive")
        return Resize(self.mode, self.size, tuple(scales.tolist()), half_pixel=self.half_pixel).reference(x)


def _cubic(d: Array) -> Array:
    return np.where(d <= 1, ((_CUBIC_A + 2) * d - (_CUBIC_A + 3)) * d * d + 1, (((d - 5) * d + 8) * d - 4) * _CUBIC_A)
