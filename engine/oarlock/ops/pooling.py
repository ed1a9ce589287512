"""Pooling over any number of spatial axes. Global pooling is a Reduce."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from oarlock.errors import ModelError
from oarlock.program.operator import Operator
from oarlock.program.rules import Rules
from oarlock.program.sizes import Shape, Size, at_least, minimum
from oarlock.program.values import Array, Type


@dataclass(frozen=True)
class Pool(Operator):
    """An average divides by the window's pixels inside the picture if `exclusive`, or else inside the picture
    grown by the *leading* pad on both sides, as Paddle's does."""

    layout = "channels_last"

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
        for axis, count in enumerate(self._counts(x.shape[2:])):
            size, before = x.shape[axis + 2], self.pads[axis][0]
            starts = np.arange(np.array(count)) * self.strides[axis] - np.array(before)
            ends = np.minimum(starts + self.window[axis], size + before)
            inside = np.clip(starts, 0, size), np.clip(ends, 0, size)
            x = _pool_axis(self.kind, x, axis + 2, *inside, inside[1] - inside[0] if self.exclusive else ends - starts)
        return x

    def _counts(self, sizes: Shape) -> Shape:
        counts = []
        for size, window, stride, (before, after) in zip(sizes, self.window, self.strides, self.pads, strict=True):
            room = size + before + after - window + (stride - 1) * self.ceil_mode
            counts.append(room // stride + 1)
        return tuple(counts)


@dataclass(frozen=True)
class AdaptivePool(Operator):
    """Output pixel i of n covers the input's from floor(i * size / n) up to ceil((i + 1) * size / n)."""

    layout = "channels_last"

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
            edges = np.arange(count + 1) * x.shape[axis]
            starts, ends = edges[:-1] // count, -(-edges[1:] // count)
            x = _pool_axis(self.kind, x, axis, starts, ends, ends - starts)
        return x


def _pool_axis(kind: str, x: Array, axis: int, starts: Array, ends: Array, divisors: Array) -> Array:
    along = (-1,) + (1,) * (x.ndim - 1 - axis)
    neutral, combine = (np.finfo(x.dtype).min, np.maximum) if kind == "max" else (0, np.add)
    result = np.full((*x.shape[:axis], len(starts), *x.shape[axis + 1 :]), neutral, x.dtype)
    for step in range(int((ends - starts).max())):
        pixels = x.take(starts + step, axis, mode="clip")
        combine(result, pixels, out=result, where=(starts + step < ends).reshape(along))
    return result if kind == "max" else result / divisors.astype(x.dtype).reshape(along)
