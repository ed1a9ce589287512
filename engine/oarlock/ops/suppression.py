"""Non-maximum suppression: from a detector's dense boxes and scores to its detections."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from oarlock.ops.expectations import expect_integers, expect_shape
from oarlock.ops.overlap import CHUNK, Greedy, best_first, count_before, overlaps
from oarlock.ops.ragged import covering, offsets_of
from oarlock.program.operator import Operator
from oarlock.program.rules import Rules
from oarlock.program.values import INT32, INT64, Array, Type


@dataclass(frozen=True)
class Nms(Operator):
    """The places of the boxes that no earlier kept box overlaps by more than `threshold`."""

    threshold: float

    def infer(self, rules: Rules, *inputs: Type) -> Type:
        expect_shape(rules, "the boxes", inputs[0], None, 4)
        return Type(INT64, (rules.unknown(),))

    def reference(self, *inputs: Array) -> Array:
        return Greedy(self.threshold, spares_empty=True).keep(inputs[0])


@dataclass(frozen=True)
class Detections(Operator):
    """Chooses among boxes [pictures, boxes, 4] by their scores [pictures, classes, boxes].

    Or, where each class has its own boxes: boxes [rows, classes, 4], scores [rows, classes] and each picture's number
    of rows. Gives rows of class, score and corners; the place of each among the boxes; and each picture's count.
    A negative `per_class` (candidates) or `per_picture` (detections) is no limit.
    """

    score_threshold: float
    per_class: int
    per_picture: int
    background: int
    pixels: bool

    def infer(self, rules: Rules, *inputs: Type) -> Sequence[Type]:
        boxes, scores, *counts = inputs
        if counts:
            expect_shape(rules, "the boxes", boxes, *expect_shape(rules, "the scores", scores, None, None), 4)
            pictures = expect_integers(rules, "the numbers of boxes", counts[0])
        else:
            pictures, _, count = expect_shape(rules, "the scores", scores, None, None, None)
            expect_shape(rules, "the boxes", boxes, pictures, count, 4)
        found = rules.unknown()
        return Type(scores.dtype, (found, 6)), Type(INT32, (found, 1)), Type(INT32, (pictures,))

    def reference(self, *inputs: Array) -> Sequence[Array]:
        boxes, scores, *counts = inputs
        starts = offsets_of(covering(counts[0], len(boxes))) if counts else np.arange(len(boxes) + 1) * boxes.shape[1]
        rows, places = [np.zeros((0, 6), scores.dtype)], [np.zeros(0, INT64)]
        for picture in range(len(starts) - 1):
            start, end = starts[picture : picture + 2]
            if counts:
                labels, chosen, values = self._detect(boxes[start:end].swapaxes(0, 1), scores[start:end].T)
                order = np.lexsort((chosen, labels))
                labels, chosen, values = labels[order], start + chosen[order], values[order]
                rows.append(np.column_stack([labels, values, boxes[chosen, labels]]))
                places.append(chosen * scores.shape[1] + labels)
            else:
                shared = np.broadcast_to(boxes[picture], (*scores.shape[1:], 4))
                labels, chosen, values = self._detect(shared, scores[picture])
                rows.append(np.column_stack([labels, values, boxes[picture, chosen]]))
                places.append(start + chosen)
        return np.concatenate(rows), np.concatenate(places)[:, None], np.array([len(part) for part in places[1:]])

    def _detect(self, boxes: Array, scores: Array) -> tuple[Array, Array, Array]:
        """Class, box and score of one picture's detections, from scores [classes, boxes] and a box for each."""
        passing = scores > self.score_threshold
        if 0 <= self.background < len(scores):
            passing[self.background] = False
        candidates = np.flatnonzero(passing)
        chosen, values = self.choose(boxes, candidates, scores.take(candidates))
        labels, places = np.divmod(chosen, scores.shape[1])
        return labels, places, values

    def choose(self, boxes: Array, candidates: Array, scores: Array) -> tuple[Array, Array]:
        """The detections among the candidates (flat places in [classes, boxes]), and their scores."""
        raise NotImplementedError

    def by_class(self, boxes: Array, candidates: Array, best: Array) -> tuple[Array, Array, Array]:
        """The `best` candidates ordered by class and cut to `per_class`, with their classes and boxes."""
        best = best[np.argsort(candidates[best] // boxes.shape[1], kind="stable")]
        if self.per_class >= 0:
            best = best[count_before(candidates[best] // boxes.shape[1]) < self.per_class]
        labels, places = np.divmod(candidates[best], boxes.shape[1])
        return best, labels, boxes[labels, places]


@dataclass(frozen=True)
class MulticlassNms(Detections):
    """Greedy suppression within each class. A picture's detections are ordered by class."""

    threshold: float
    eta: float

    def choose(self, boxes: Array, candidates: Array, scores: Array) -> tuple[Array, Array]:
        # Only better boxes suppress a box, so the best few candidates usually settle all of `per_picture`.
        count = len(scores) if self.per_picture < 0 else max(2 * self.per_picture, CHUNK)
        while True:
            best, labels, corners = self.by_class(boxes, candidates, best_first(scores, count))
            kept = best[Greedy(self.threshold, self.eta, self.pixels).keep(corners, labels)]
            if count >= len(scores) or len(kept) >= self.per_picture:
                kept = kept[np.sort(best_first(scores[kept], self.per_picture))]
                return candidates[kept], scores[kept]
            count *= 4


@dataclass(frozen=True)
class MatrixNms(Detections):
    """Lowers the scores of overlapped boxes, linearly or, given `sigma`, by a Gaussian. The best come first."""

    post_threshold: float
    sigma: float | None

    def choose(self, boxes: Array, candidates: Array, scores: Array) -> tuple[Array, Array]:
        best, labels, corners = self.by_class(boxes, candidates, best_first(scores, -1))
        worst, decay = np.zeros(len(best), corners.dtype), np.ones(len(best), corners.dtype)
        for start in range(0, len(best), CHUNK):
            first = int(np.searchsorted(labels, labels[start]))
            part = slice(first, start + CHUNK)
            earlier, later, iou = overlaps(corners[part], labels[part], start - first, self.pixels)
            np.fmax.at(worst[part], later, iou)
            excuse = worst[part][earlier]
            factor = (1 - iou) / (1 - excuse) if self.sigma is None else np.exp((excuse**2 - iou**2) * self.sigma)
            np.fmin.at(decay[part], later, factor)
        decayed = scores[best] * decay
        kept = np.flatnonzero(decayed > self.post_threshold)
        kept = kept[best_first(decayed[kept], self.per_picture)]
        return candidates[best[kept]], decayed[kept]
