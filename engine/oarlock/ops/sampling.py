"""Reads a feature map at places that the network itself has computed."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from oarlock.ops.expectations import expect_shape
from oarlock.program.operator import FIRST, Operator
from oarlock.program.rules import Rules
from oarlock.program.sizes import at_least, product
from oarlock.program.values import Array, Type


@dataclass(frozen=True)
class GridSample(Operator):
    """Samples maps [n, channels, *sizes] at a grid [n, *places, axes], whose points are x, y (and z) from -1 to 1.

    `padding` says what lies outside: "zeros", "border" or "reflection".
    """

    low_inputs = FIRST  # Coordinates need every digit.

    nearest: bool
    padding: str
    align_corners: bool

    def infer(self, rules: Rules, *inputs: Type) -> Type:
        maps, grid = inputs
        rules.require(maps.rank in (4, 5), "the feature map must have 4 or 5 axes, not {}", maps.rank)
        axes = maps.rank - 2
        count, *places, _ = expect_shape(rules, "the grid", grid, maps.shape[0], *[None] * axes, axes)
        rules.require(at_least(product(maps.shape[2:]), 1), "the feature map is empty: {}", maps.shape)
        return Type(maps.dtype, (count, maps.shape[1], *places))

    def reference(self, *inputs: Array) -> Array:
        maps, grid = inputs
        places = [self._locate(grid[..., -1 - axis], extent) for axis, extent in enumerate(maps.shape[2:])]
        return np.moveaxis(_sample(maps, places, self.nearest), -1, 1)

    def _locate(self, points: Array, extent: int) -> Array:
        margin = 0 if self.align_corners else 0.5
        span = extent - 1 + 2 * margin
        places = (points + 1) * (span / 2)
        if self.padding == "reflection" and span:
            places = np.abs(places) % (2 * span)
            places = np.minimum(places, 2 * span - places)
        return np.asarray(places - margin if self.padding == "zeros" else np.clip(places - margin, 0, extent - 1))


@dataclass(frozen=True)
class DeformableColumns(Operator):
    """What each tap of a deformable convolution reads, as channels (taps innermost) for a 1x1 convolution.

    Takes maps, offsets [n, groups * taps * 2 (y, x), rows, columns] and perhaps a mask [n, groups * taps, ...].
    """

    low_inputs = FIRST  # Coordinates need every digit.

    kernel: tuple[int, ...]
    strides: tuple[int, ...]
    padding: tuple[int, ...]
    dilations: tuple[int, ...]
    groups: int

    layout = "channels_last"

    def infer(self, rules: Rules, *inputs: Type) -> Type:
        maps, offsets, *mask = inputs
        count, channels, *extents = expect_shape(rules, "the feature map", maps, None, None, None, None)
        is_planar = len(self.kernel) == len(self.strides) == len(self.padding) == len(self.dilations) == 2
        rules.require(is_planar, "kernel, strides, padding and dilations must be two fixed numbers each")
        positive = (*self.kernel, *self.strides, *self.dilations, self.groups)
        rules.require(min(positive) > 0, "kernel, strides, dilations and groups must be positive: {}", positive)
        rules.same(channels % self.groups, 0, "{} channels do not make {} groups", channels, self.groups)
        rules.require(at_least(product(extents), 1), "the feature map is empty: {}", maps.shape)
        windows = zip(extents, self.kernel, self.strides, self.padding, self.dilations, strict=True)
        sizes = [(extent + 2 * pad - gap * (taps - 1) - 1) // step + 1 for extent, taps, step, pad, gap in windows]
        taps = math.prod(self.kernel)
        expect_shape(rules, "the offsets", offsets, count, self.groups * taps * 2, *sizes)
        for type_ in mask:
            expect_shape(rules, "the mask", type_, count, self.groups * taps, *sizes)
        return Type(maps.dtype, (count, channels * taps, *sizes))

    def reference(self, *inputs: Array) -> Array:
        maps, offsets, *mask = inputs
        (count, channels, *extents), sizes, taps = maps.shape, offsets.shape[2:], math.prod(self.kernel)
        groups = count * self.groups
        offsets = offsets.reshape(groups, taps, 2, *sizes)
        tap, cell = np.indices(self.kernel).reshape(2, taps, 1, 1), np.indices(sizes)
        regular = (tap[a] * self.dilations[a] + cell[a] * self.strides[a] - self.padding[a] for a in range(2))
        places = [offsets[:, :, axis] + grid.astype(offsets.dtype) for axis, grid in enumerate(regular)]
        read = _sample(maps.reshape(groups, channels // self.groups, *extents), places)
        if mask:
            read *= mask[0].reshape(groups, taps, *sizes, 1)
        pixels = read.reshape(count, self.groups, *read.shape[1:]).transpose(0, 3, 4, 1, 5, 2)
        return pixels.reshape(count, *sizes, channels * taps).transpose(0, 3, 1, 2)


def _sample(maps: Array, places: Sequence[Array], nearest: bool = False) -> Array:
    """Maps [n, channels, *sizes] at places [n, ...] on each axis, as [n, ..., channels]. All around lie zeros."""
    count, channels, *extents = maps.shape
    framed = np.zeros((count, *(extent + 3 for extent in extents), channels), maps.dtype)
    framed[(slice(None), *(slice(1, -2) for _ in extents))] = np.moveaxis(maps, 1, -1)
    pixels = framed.reshape(math.prod(framed.shape[:-1]), channels)
    first = np.arange(count).reshape(count, *[1] * (places[0].ndim - 1))
    fractions = []
    for place, extent in zip(places, extents, strict=True):
        inside = np.minimum(np.fmax(place, -1), extent)
        cell = np.rint(inside) if nearest else np.floor(inside)
        first = first * (extent + 3) + (cell.astype(np.intp) + 1)
        fractions.append(inside - cell)
    if nearest:
        return pixels.take(first, axis=0)
    total = np.zeros((*first.shape, channels), maps.dtype)
    for corner in itertools.product((0, 1), repeat=len(extents)):
        read = pixels.take(first + np.ravel_multi_index(corner, framed.shape[1:-1]), axis=0)
        shares = [fraction if far else 1 - fraction for fraction, far in zip(fractions, corner, strict=True)]
        read *= np.prod(shares, axis=0)[..., None]
        total += read
    return total
