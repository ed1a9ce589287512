"""Ops that choose boxes, with room for the most that they can choose, and a count of the rows that each picture uses.

Their sizes do not depend on data, so they run inside a segment, on the scores as they lie.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from oarlock.ops.proposals import GenerateProposals
from oarlock.ops.suppression import Detections
from oarlock.program.operator import Operator
from oarlock.program.rules import Rules
from oarlock.program.sizes import Size, hint, maximum, minimum, product
from oarlock.program.values import INT32, Array, Type


@dataclass(frozen=True)
class PaddedNms(Operator):
    """Gives `per_picture` rows and places for each picture."""

    nms: Detections

    def infer(self, rules: Rules, *inputs: Type) -> Sequence[Type]:
        shape = (inputs[-1].shape[0], self.nms.per_picture)
        return Type(inputs[1].dtype, (*shape, 6)), Type(INT32, shape), Type(INT32, shape[:1])

    def reference(self, *inputs: Array) -> Sequence[Array]:
        return _padded(self.nms.per_picture, *self.nms.reference(*inputs))


@dataclass(frozen=True)
class PaddedProposals(Operator):
    proposals: GenerateProposals

    def candidates(self, anchors: Size) -> Size:
        return minimum(anchors, self.proposals.before_nms) if self.proposals.before_nms > 0 else anchors

    def room(self, anchors: Size) -> Size:
        """Paddle applies the second limit only if it suppresses."""
        limit, candidates = self.proposals.after_nms, self.candidates(anchors)
        return maximum(minimum(candidates, limit) if limit > 0 and self.proposals.threshold > 0 else candidates, 1)

    def infer(self, rules: Rules, *inputs: Type) -> Sequence[Type]:
        scores = inputs[0]
        shape = (scores.shape[0], self.room(product(scores.shape[1:])))
        return Type(scores.dtype, (*shape, 4)), Type(scores.dtype, shape), Type(INT32, shape[:1])

    def reference(self, *inputs: Array) -> Sequence[Array]:
        return _padded(hint(self.room(product(inputs[0].shape[1:]))), *self.proposals.reference(*inputs))


@dataclass(frozen=True)
class DropPadding(Operator):
    """Turns the outputs of a padded op into those of the plain one."""

    def infer(self, rules: Rules, *inputs: Type) -> Sequence[Type]:
        (rows, numbers, counts), found = inputs, rules.unknown()
        return Type(rows.dtype, (found, rows.shape[2])), Type(numbers.dtype, (found, 1)), counts

    def reference(self, *inputs: Array) -> Sequence[Array]:
        rows, numbers, counts = inputs
        used = np.arange(numbers.shape[1]) < counts[:, None]
        return rows[used], numbers[used][:, None], counts


def _padded(room: int, rows: Array, numbers: Array, counts: Array) -> Sequence[Array]:
    used = np.arange(room) < counts[:, None]
    padded = np.zeros((*used.shape, rows.shape[1]), rows.dtype), np.zeros(used.shape, numbers.dtype)
    padded[0][used], padded[1][used] = rows, numbers[:, 0]
    return *padded, counts
