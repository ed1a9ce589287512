"""The first stage of a two-stage detector: proposing regions, and sharing them out among the levels of a pyramid."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from oarlock.ops.expectations import expect_integers, expect_shape
from oarlock.ops.overlap import Greedy, areas, best_first
from oarlock.ops.ragged import covering, owners
from oarlock.program.operator import Operator
from oarlock.program.rules import Rules
from oarlock.program.sizes import at_least, minimum
from oarlock.program.values import INT32, Array, Type

# An anchor of 16 pixels may grow to 1000 at most.
_MAX_GROWTH = math.log(1000 / 16)
_MAX_LEVELS = 64


@dataclass(frozen=True)
class GenerateProposals(Operator):
    """Moves the best anchors by their deltas, clips them to the picture, and drops small and overlapping ones.

    Takes scores [pictures, anchors, height, width], deltas [pictures, 4 * anchors, height, width], each picture's
    height and width (and scale, if `scaled`), anchors and variances. Gives boxes, their scores and each picture's
    count. A picture with no proposal gets one of zeros. Counts of 0 or less are no limit.
    """

    before_nms: int
    after_nms: int
    threshold: float
    eta: float
    min_size: float
    pixels: bool
    scaled: bool

    def infer(self, rules: Rules, *inputs: Type) -> Sequence[Type]:
        scores, deltas, sizes, anchors, variances = inputs
        pictures, kinds, height, width = expect_shape(rules, "the scores", scores, None, None, None, None)
        expect_shape(rules, "the deltas", deltas, pictures, 4 * kinds, height, width)
        _, known = expect_shape(rules, "the pictures' sizes", sizes, pictures, None)
        rules.require(at_least(known, 2 + self.scaled), "a picture's size needs {} numbers", 2 + self.scaled)
        for name, type_ in (("anchors", anchors), ("variances", variances)):
            rules.same(type_.count, 4 * kinds * height * width, f"the {name} have {{}} elements instead of {{}}")
        found = rules.unknown(hint=1000)
        return Type(scores.dtype, (found, 4)), Type(scores.dtype, (found, 1)), Type(INT32, (pictures,))

    def reference(self, *inputs: Array) -> Sequence[Array]:
        scores, deltas, sizes, anchors, variances = inputs
        anchors, variances = anchors.reshape(-1, 4), variances.reshape(-1, 4)
        found = [np.zeros((0, 5), scores.dtype)]
        for maps, moves, size in zip(scores.transpose(0, 2, 3, 1), deltas.transpose(0, 2, 3, 1), sizes, strict=True):
            values = np.fmax(maps.ravel(), -np.inf)
            best = best_first(values, self.before_nms or -1)
            boxes = self._move(anchors[best], moves.reshape(-1, 4)[best] * variances[best], size)
            rows = np.column_stack([boxes, values[best]])[self._is_large(boxes, size)]
            if self.threshold > 0:
                greedy = Greedy(self.threshold, self.eta, self.pixels)
                rows = rows[greedy.keep(rows[:, :4], limit=self.after_nms or -1)]
            found.append(rows if len(rows) else np.zeros((1, 5), scores.dtype))
        rows = np.concatenate(found)
        return rows[:, :4], rows[:, 4:], np.array([len(part) for part in found[1:]])

    def _move(self, anchors: Array, deltas: Array, size: Array) -> Array:
        extent = anchors[:, 2:] - anchors[:, :2] + self.pixels
        centre = deltas[:, :2] * extent + (anchors[:, :2] + extent / 2)
        half = np.exp(np.minimum(deltas[:, 2:], _MAX_GROWTH)) * extent / 2
        boxes = np.concatenate([centre - half, centre + half - self.pixels], axis=1)
        return np.asarray(np.maximum(np.minimum(boxes, size[[1, 0, 1, 0]] - self.pixels), 0))

    def _is_large(self, boxes: Array, size: Array) -> Array:
        extent = boxes[:, 2:] - boxes[:, :2]
        large = (extent / size[2] if self.scaled else extent) + self.pixels >= max(self.min_size, 1)
        if self.pixels:
            large &= boxes[:, :2] + (extent + 1) / 2 <= size[[1, 0]]
        return np.asarray(large.all(axis=1))


@dataclass(frozen=True)
class DistributeProposals(Operator):
    """Sends each box to the level that suits its size: `level` for a side of `side`, one higher for twice that.

    Takes boxes and each picture's count. Gives each level's boxes, each level's counts, and the place of each box
    in the levels' boxes laid end to end.
    """

    lowest: int
    highest: int
    level: int
    side: int
    pixels: bool

    def infer(self, rules: Rules, *inputs: Type) -> Sequence[Type]:
        count, _ = expect_shape(rules, "the boxes", inputs[0], None, 4)
        pictures = expect_integers(rules, "the numbers of boxes", inputs[1])
        levels = self.highest - self.lowest + 1
        rules.require(0 < levels <= _MAX_LEVELS, "levels {} to {} are no pyramid", self.lowest, self.highest)
        boxes = [Type(inputs[0].dtype, (rules.unknown(hint=250), 4)) for _ in range(levels)]
        return *boxes, *[Type(INT32, (pictures,))] * levels, Type(INT32, (count, 1))

    def reference(self, *inputs: Array) -> Sequence[Array]:
        boxes, counts = inputs
        pictures = owners(covering(counts, len(boxes)))
        wanted = np.floor(np.log2(np.sqrt(areas(boxes.T, self.pixels)) / self.side + 1e-6) + self.level)
        levels = np.minimum(np.fmax(wanted, self.lowest), self.highest)
        members = [np.flatnonzero(levels == level) for level in range(self.lowest, self.highest + 1)]
        tallies = (np.bincount(pictures[rows], minlength=len(counts)) for rows in members)
        return *(boxes[rows] for rows in members), *tallies, np.argsort(np.concatenate(members))[:, None]


@dataclass(frozen=True)
class CollectProposals(Operator):
    """The `limit` best boxes of all levels and pictures, ordered by picture, and each picture's count.

    Takes boxes, scores and counts for each level in turn.
    """

    limit: int

    def infer(self, rules: Rules, *inputs: Type) -> Sequence[Type]:
        pictures = expect_integers(rules, "the numbers of boxes", inputs[2])
        for boxes, scores, counts in zip(inputs[::3], inputs[1::3], inputs[2::3], strict=True):
            expect_shape(rules, "the boxes", boxes, scores.count, 4)
            expect_integers(rules, "the numbers of boxes", counts, pictures)
        kept = minimum(self.limit, sum(boxes.shape[0] for boxes in inputs[::3]))
        return Type(inputs[0].dtype, (kept, 4)), Type(INT32, (pictures,))

    def reference(self, *inputs: Array) -> Sequence[Array]:
        levels = zip(inputs[::3], inputs[2::3], strict=True)
        pictures = np.concatenate([owners(covering(counts, len(boxes))) for boxes, counts in levels])
        best = best_first(np.fmax(np.concatenate(inputs[1::3], axis=None), -np.inf), self.limit)
        best = best[np.argsort(pictures[best], kind="stable")]
        return np.concatenate(inputs[::3])[best], np.bincount(pictures[best], minlength=len(inputs[2]))
