"""Pooling over any number of spatial axes. Global pooling is a Reduce."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from oarlock.errors import InputError, ModelError
from oarlock.ops.expectations import expect_shape
from oarlock.ops.movement import plain
from oarlock.program.operator import ALL, FIRST, Operator
from oarlock.program.rules import Rules
from oarlock.program.sizes import Shape, Size, at_least, less, low, minimum
from oarlock.program.values import INT32, Array, Type


@dataclass(frozen=True)
class Pool(Operator):
    """An average divides by the window's pixels inside the picture if `exclusive`, or else inside the picture
    grown by the *leading* pad on both sides, as Paddle's does. A window with no pixels averages to 0."""

    layout = "channels_last"
    separate_axes, low_inputs = FIRST, ALL

    kind: Literal["max", "average"]
    window: tuple[int, ...]
    strides: tuple[int, ...]
    pads: tuple[tuple[Size, Size], ...]
    ceil_mode: bool = False
    exclusive: bool = True

    def infer(self, rules: Rules, *inputs: Type) -> Type:
        (x,) = inputs
        if (
            not x.rank - 2 == len(self.window) == len(self.strides) == len(self.pads)
            or min(*self.window, *self.strides) < 1
        ):
            raise ModelError(f"window {self.window} and strides {self.strides} do not fit {x}")
        counts = self._counts(x.shape[2:])
        rules.require(
            at_least(minimum(*counts, *x.shape[2:]), 1),
            "shape {} is too small for a window of {}",
            x.shape,
            self.window,
        )
        return Type(x.dtype, (*x.shape[:2], *counts))

    def reference(self, *inputs: Array) -> Array:
        (x,) = inputs
        for axis, count in enumerate(plain(self._counts(x.shape[2:]))):
            size, before = x.shape[axis + 2], self.pads[axis][0]
            starts = np.arange(count) * self.strides[axis] - np.array(before)
            ends = np.minimum(starts + self.window[axis], size + before)
            inside = np.clip(starts, 0, size), np.clip(ends, 0, size)
            x = _pool_axis(self.kind, x, axis + 2, *inside, inside[1] - inside[0] if self.exclusive else ends - starts)
        return x

    def _counts(self, sizes: Shape) -> Shape:
        counts = []
        for size, window, stride, (before, after) in zip(sizes, self.window, self.strides, self.pads, strict=True):
            room = size + before + after - window + (stride - 1) * self.ceil_mode
            # Paddle divides towards zero, so a picture less than a stride short of the window still gives a pixel.
            # Where no picture can be that short, the size keeps the plain form that a convolution's has.
            may_fall_short = (
                stride > 1 and low(room - size) < -1 and all(isinstance(pad, int) for pad in (before, after))
            )
            counts.append(room // stride + 1 + (less(room, 0) * less(-stride, room) if may_fall_short else 0))
        return tuple(counts)


@dataclass(frozen=True)
class AdaptivePool(Operator):
    """Output pixel i of n covers the input's from floor(i * size / n) up to ceil((i + 1) * size / n)."""

    layout = "channels_last"
    separate_axes, low_inputs = FIRST, ALL

    kind: Literal["max", "average"]
    size: Shape

    def infer(self, rules: Rules, *inputs: Type) -> Type:
        (x,) = inputs
        if x.rank != len(self.size) + 2:
            raise ModelError(f"{x} cannot be pooled over {len(self.size)} axes")
        rules.require(
            at_least(minimum(*x.shape[2:], *self.size), 1), "shape {} cannot be pooled to {}", x.shape, self.size
        )
        return Type(x.dtype, (*x.shape[:2], *self.size))

    def reference(self, *inputs: Array) -> Array:
        (x,) = inputs
        for axis, count in enumerate(np.array(self.size), 2):
            starts, ends = _adaptive_windows(x.shape[axis], count)
            x = _pool_axis(self.kind, x, axis, starts, ends, ends - starts)
        return x


@dataclass(frozen=True)
class MaxIndices(Operator):
    """Where in its plane, counted row by row, each window's first largest value lies, or -1 if it has no pixel.

    No `window` means adaptive.
    """

    size: Shape
    window: tuple[int, ...] = ()
    strides: tuple[int, ...] = ()
    pads_before: Shape = ()

    def infer(self, rules: Rules, *inputs: Type) -> Type:
        return Type(INT32, (*inputs[0].shape[:2], *self.size))

    def reference(self, *inputs: Array) -> Array:
        (x,) = inputs
        places = np.broadcast_to(np.arange(math.prod(x.shape[2:])).reshape(x.shape[2:]), x.shape)
        is_empty = np.array(False)
        for axis, count in reversed(list(enumerate(plain(self.size)))):
            size = x.shape[axis + 2]
            starts, ends = _adaptive_windows(size, count)
            if self.window:
                starts = np.arange(count) * self.strides[axis] - plain(self.pads_before)[axis]
                outside = (starts >= size) | (starts + self.window[axis] <= 0)
                is_empty = is_empty | outside.reshape(-1, *[1] * (x.ndim - 3 - axis))
                starts, ends = np.clip(starts, 0, size - 1), np.clip(starts + self.window[axis], 1, size)
            cells = np.minimum(starts[:, None] + np.arange((ends - starts).max()), ends[:, None] - 1)
            x, places = x.take(cells, axis + 2), places.take(cells, axis + 2)
            best = x.argmax(axis + 3, keepdims=True)
            x, places = (np.take_along_axis(each, best, axis + 3).squeeze(axis + 3) for each in (x, places))
        return np.where(is_empty, -1, places)


@dataclass(frozen=True)
class Unpool(Operator):
    """Puts values back at the places that MaxIndices gave, in planes of zeros."""

    size: Shape

    def infer(self, rules: Rules, *inputs: Type) -> Type:
        x, places = inputs
        rules.require(places.dtype.kind == "i" and x.rank == len(self.size) + 2, "it needs integer indices and a size")
        return Type(x.dtype, (*expect_shape(rules, "the indices", places, *x.shape)[:2], *self.size))

    def reference(self, *inputs: Array) -> Array:
        x, places = (each.reshape(*each.shape[:2], math.prod(each.shape[2:])) for each in inputs)
        planes = np.zeros((*x.shape[:2], math.prod(plain(self.size))), x.dtype)
        if (wrong := places[(places < 0) | (places >= planes.shape[2])]).size:
            raise InputError(f"index {wrong[0]} lies outside a plane of {planes.shape[2]} pixels")
        np.put_along_axis(planes, places, x, axis=2)
        return planes.reshape(*x.shape[:2], *plain(self.size))


def _adaptive_windows(size: int, count: int) -> tuple[Array, Array]:
    edges = np.arange(count + 1) * size
    return edges[:-1] // count, -(-edges[1:] // count)


def _pool_axis(kind: str, x: Array, axis: int, starts: Array, ends: Array, divisors: Array) -> Array:
    along = (-1,) + (1,) * (x.ndim - 1 - axis)
    neutral, combine = (
        ((np.finfo if x.dtype.kind == "f" else np.iinfo)(x.dtype).min, np.maximum) if kind == "max" else (0, np.add)
    )
    result = np.full((*x.shape[:axis], len(starts), *x.shape[axis + 1 :]), neutral, x.dtype)
    for step in range(int((ends - starts).max())):
        pixels = x.take(starts + step, axis, mode="clip")
        combine(result, pixels, out=result, where=(starts + step < ends).reshape(along))
    return result if kind == "max" else result / np.maximum(divisors, 1).astype(x.dtype).reshape(along)
