"""Pools a region of a feature map into a fixed grid of bins.

Rows and columns are pooled apart, so a region costs two matrix products or gathers over the patch that it covers.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from oarlock.ops.expectations import expect_integers, expect_shape
from oarlock.ops.movement import plain
from oarlock.ops.ragged import covering, owners
from oarlock.program.operator import FIRST, Operator
from oarlock.program.rules import Rules
from oarlock.program.sizes import Size, at_least
from oarlock.program.values import Array, Type

_MAX_SAMPLES = 256
_BOXES_AT_ONCE = 256
# Far beyond any map, yet safe to subtract, round and use as an integer.
_FAR = 2.0**24


@dataclass(frozen=True)
class RegionPool(Operator):
    """Takes maps, boxes in pixels (which `scale` turns into cells of the map) and each picture's number of boxes."""

    bins: tuple[int, int]
    scale: float

    def infer(self, rules: Rules, *inputs: Type) -> Type:
        maps, boxes, counts = inputs
        pictures, channels, height, width = expect_shape(rules, "the feature map", maps, None, None, None, None)
        count, _ = expect_shape(rules, "the boxes", boxes, None, 4)
        expect_integers(rules, "the numbers of boxes", counts, pictures)
        rules.require(min(self.bins) > 0, "there must be at least one bin, not {}", self.bins)
        rules.require(abs(self.scale) <= _FAR, f"the scale {self.scale} is out of range")
        rules.require(at_least(height * width, 1), "the feature map is empty: {}", maps.shape)
        return Type(maps.dtype, (count, self.channels(rules, channels), *self.bins))

    def reference(self, *inputs: Array) -> Array:
        maps, boxes, counts = inputs
        pictures = owners(covering(counts, len(boxes)))
        pooled = np.zeros(plain([len(boxes), self.channels(Rules(), maps.shape[1]), *self.bins]), maps.dtype)
        if not pooled.size:
            return pooled
        pixels = np.ascontiguousarray(maps.transpose(0, 2, 3, 1))
        for start in range(0, len(boxes), _BOXES_AT_ONCE):
            left, top, right, bottom = np.clip(np.nan_to_num(boxes[start : start + _BOXES_AT_ONCE]), -_FAR, _FAR).T
            rows = self.along(top, bottom, self.bins[0], maps.shape[2])
            columns = self.along(left, right, self.bins[1], maps.shape[3])
            for box, ((ys, down), (xs, across)) in enumerate(zip(rows, columns, strict=True), start):
                pooled[box] = self.pool(pixels[pictures[box], ys, xs], down, across).transpose(2, 0, 1)
        return pooled

    def channels(self, rules: Rules, given: Size) -> Size:
        return given

    def along(self, near: Array, far: Array, bins: int, extent: int) -> Iterator[tuple[slice, Array]]:
        """For each box, the stretch of one axis that it covers, and each cell's weight in each bin."""
        raise NotImplementedError

    def pool(self, patch: Array, down: Array, across: Array) -> Array:
        """From a patch [rows, columns, channels] to [bins, bins, channels]."""
        rows = down @ patch.reshape(len(patch), -1)
        return np.asarray(across @ rows.reshape(len(down), *patch.shape[1:]))


@dataclass(frozen=True)
class RoiAlign(RegionPool):
    """Averages `samples` by `samples` bilinear samples in each bin; if `samples` is not positive, one a cell."""

    low_inputs = FIRST  # Coordinates need every digit.

    samples: int
    aligned: bool

    def infer(self, rules: Rules, *inputs: Type) -> Type:
        rules.require(self.samples <= _MAX_SAMPLES, "at most {} samples along a bin are supported", _MAX_SAMPLES)
        return super().infer(rules, *inputs)

    def along(self, near: Array, far: Array, bins: int, extent: int) -> Iterator[tuple[slice, Array]]:
        start, end = (edge[:, None, None] * self.scale - self.aligned / 2 for edge in (near, far))
        size = (end - start if self.aligned else np.maximum(end - start, 1)) / bins
        edges = start + size * np.arange(bins, dtype=size.dtype)[:, None]
        if self.samples > 0:
            samples, numbers = np.full_like(size, self.samples), np.arange(self.samples, dtype=size.dtype)
        else:
            # However large a bin is, only so many of its samples fall on the map.
            samples = np.ceil(np.maximum(size, 0))
            skipped = np.where(samples > 1, np.floor(np.maximum(-2 - edges, 0) * samples / np.maximum(size, 1)), 0)
            numbers = skipped + np.arange(np.clip(samples.max(), 1, 2 * extent + 8), dtype=size.dtype)
        places = edges + size * (numbers + 0.5) / np.maximum(samples, 1)
        share = ((places >= -1) & (places <= extent) & (numbers < samples)) / np.maximum(samples, 1)
        places = np.clip(np.nan_to_num(places), 0, extent - 1)
        low = places.astype(np.intp)
        first = low.min(axis=(1, 2))
        last = np.minimum(np.where(share > 0, low, first[:, None, None]).max(axis=(1, 2)) + 1, extent - 1)
        span = int((last - first).max()) + 2
        cells = np.minimum(low - first[:, None, None], span - 2) + span * np.arange(edges.size).reshape(edges.shape)
        upper = share * (places - low)
        weights = np.bincount(cells.ravel(), (share - upper).ravel(), edges.size * span)
        weights[1:] += np.bincount(cells.ravel(), upper.ravel(), edges.size * span)[:-1]
        return _stretches(first, last + 1, weights.astype(size.dtype).reshape(-1, bins, span))


@dataclass(frozen=True)
class RoiPool(RegionPool):
    """The largest value in each bin, with boxes rounded to whole cells. An empty bin gives 0."""

    def along(self, near: Array, far: Array, bins: int, extent: int) -> Iterator[tuple[slice, Array]]:
        start, end = _round(near * self.scale), _round(far * self.scale)
        edges = np.arange(bins + 1, dtype=near.dtype) * (np.maximum(end - start + 1, 1) / bins)[:, None]
        return _whole_cells(np.floor(edges) + start[:, None], np.ceil(edges) + start[:, None], extent)

    def pool(self, patch: Array, down: Array, across: Array) -> Array:
        for members in (down, across):
            counts = members.sum(axis=1)
            cells = members.argmax(axis=1)[:, None] + np.minimum(np.arange(counts.max() or 1), counts[:, None] - 1)
            patch = np.where(counts[:, None, None] > 0, patch[cells].max(axis=1), 0).swapaxes(0, 1)
        return patch


@dataclass(frozen=True)
class PositionSensitiveRoiPool(RegionPool):
    """The mean of each bin, for which the map has channels of its own."""

    def channels(self, rules: Rules, given: Size) -> Size:
        bins = self.bins[0] * self.bins[1]
        rules.same(given % bins, 0, "{} channels cannot be shared among {} bins", given, bins)
        return given // bins

    def along(self, near: Array, far: Array, bins: int, extent: int) -> Iterator[tuple[slice, Array]]:
        start, end = _round(near)[:, None] * self.scale, (_round(far)[:, None] + 1) * self.scale
        edges = np.arange(bins + 1, dtype=near.dtype) * (np.maximum(end - start, 0.1) / bins) + start
        return _whole_cells(np.floor(edges), np.ceil(edges), extent)

    def pool(self, patch: Array, down: Array, across: Array) -> Array:
        down, across = (members / np.maximum(members.sum(axis=1, keepdims=True), 1) for members in (down, across))
        by_bin = patch.reshape(*patch.shape[:2], -1, *self.bins)
        return np.asarray(np.einsum("xcij,jx->ijc", np.einsum("yxcij,iy->xcij", by_bin, down), across))


def _round(values: Array) -> Array:
    """As C rounds: halves away from zero."""
    return np.asarray(np.trunc(values + np.copysign(0.5, values)))


def _whole_cells(floors: Array, ceilings: Array, extent: int) -> Iterator[tuple[slice, Array]]:
    """Which cells lie in each bin, given the bins' edges rounded down and up."""
    starts, ends = (np.clip(np.nan_to_num(edges), 0, extent).astype(np.intp) for edges in (floors, ceilings))
    first = np.minimum(starts[:, 0], extent - 1)
    beyond = np.maximum(ends[:, -1], first + 1)
    cells = first[:, None, None] + np.arange((beyond - first).max())
    return _stretches(first, beyond, (cells >= starts[:, :-1, None]) & (cells < ends[:, 1:, None]))


def _stretches(first: Array, beyond: Array, weights: Array) -> Iterator[tuple[slice, Array]]:
    for start, end, matrix in zip(first.tolist(), beyond.tolist(), weights, strict=True):
        yield slice(start, end), matrix[:, : end - start]
