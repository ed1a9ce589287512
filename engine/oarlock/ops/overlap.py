"""Which boxes overlap, and greedy suppression among them. Boxes are rows of left, top, right and bottom."""

from dataclasses import dataclass

import numpy as np

from oarlock.program.values import Array

# Boxes are compared so many at a time, which bounds memory and lets suppression stop early.
CHUNK = 256
# Paddle stops lowering an adaptive threshold once it is at or below this.
_LOWEST_ADAPTIVE = 0.5


def areas(corners: Array, pixels: bool) -> Array:
    """`corners` has left, top, right and bottom on its first axis. With `pixels`, the far edges count too."""
    width, height = corners[2] - corners[0], corners[3] - corners[1]
    return np.where((width < 0) | (height < 0), 0, (width + pixels) * (height + pixels))


def best_first(values: Array, count: int) -> Array:
    """The places of the `count` largest values, or of all if `count` is negative. Ties keep their order."""
    if not 0 < count < len(values):
        return np.argsort(-values, kind="stable")[: None if count else 0]
    chosen = np.flatnonzero(values >= np.partition(values, -count)[-count])
    return chosen[np.argsort(-values[chosen], kind="stable")[:count]]


def count_before(labels: Array, counted: Array | None = None) -> Array:
    """For sorted labels, how many (counted) boxes of the same label stand before each."""
    before = np.arange(len(labels)) if counted is None else np.cumsum(counted) - counted
    return np.asarray(before - before[np.searchsorted(labels, labels)])


def overlaps(boxes: Array, labels: Array, start: int, pixels: bool) -> tuple[Array, Array, Array]:
    """Pairs of touching boxes of one (sorted) label, the later from `start` on: earlier, later and their IoU."""
    corners = np.ascontiguousarray(boxes.T)
    left, top, right, bottom = corners
    apart = np.arange(len(boxes), dtype=np.int32) >= np.arange(start, len(boxes), dtype=np.int32)[:, None]
    if labels[0] != labels[-1]:
        apart |= labels != labels[start:, None]
    for near, far in ((left, right), (top, bottom)):
        apart |= near > far[start:, None]
        apart |= far < near[start:, None]
    later, earlier = np.divmod(np.flatnonzero(~apart), len(boxes))
    later += start
    width, height = (
        np.minimum(far[earlier], far[later]) - np.maximum(near[earlier], near[later]) + pixels
        for near, far in ((left, right), (top, bottom))
    )
    shared, area = width * height, areas(corners, pixels)
    return earlier, later, shared / (area[earlier] + area[later] - shared)


@dataclass(frozen=True)
class Greedy:
    """Keeps each box unless it overlaps a kept one by more than `threshold`, which `eta` lowers with each box kept.

    Two coinciding boxes without area have no IoU. The later goes, unless `spares_empty`.
    """

    threshold: float
    eta: float = 1.0
    pixels: bool = False
    spares_empty: bool = False

    def keep(self, boxes: Array, labels: Array | None = None, limit: int = -1) -> Array:
        """The places of the first `limit` boxes kept. Labels are sorted, and each label's boxes come best first."""
        labels = np.zeros(len(boxes), np.int32) if labels is None else labels.astype(np.int32)
        kept = np.zeros(0, np.intp)
        for start in range(0, len(boxes), CHUNK):
            if 0 <= limit <= len(kept):
                break
            settled = np.searchsorted(labels[kept], labels[start])
            rivals = np.concatenate([kept[settled:], np.arange(start, min(start + CHUNK, len(boxes)))])
            survivors = self._survivors(boxes[rivals], labels[rivals], int(len(kept) - settled))
            kept = np.concatenate([kept[:settled], rivals[survivors]])
        return kept if limit < 0 else kept[:limit]

    def _survivors(self, boxes: Array, labels: Array, start: int) -> Array:
        """A box's fate depends only on earlier boxes, so judging all at once settles, usually in a few rounds."""
        earlier, later, iou = overlaps(boxes, labels, start, self.pixels)
        iou[np.isnan(iou)] = 0 if self.spares_empty else np.inf
        thresholds = self._thresholds(len(boxes), iou.dtype)
        close = iou > thresholds[-1]
        earlier, later, iou = earlier[close], later[close], iou[close]
        alive = np.ones(len(boxes), bool)
        while True:
            beaten = alive[earlier]
            if len(thresholds) > 1:
                beaten &= iou > thresholds.take(count_before(labels, alive)[later], mode="clip")
            verdict = np.ones(len(boxes), bool)
            verdict[later[beaten]] = False
            if np.array_equal(verdict, alive):
                return alive
            alive = verdict

    def _thresholds(self, count: int, dtype: np.dtype[np.floating]) -> Array:
        """The threshold after 0, 1, 2, ... boxes were kept. The last holds from then on."""
        if not self.eta < 1:
            return np.array([self.threshold], dtype)
        falling = np.cumprod(np.array([self.threshold] + [self.eta] * count, dtype))
        return falling[: np.logical_and.accumulate(falling > _LOWEST_ADAPTIVE).sum() + 1]
