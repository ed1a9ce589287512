"""Turns a sequence's scores or labels into its answer. The rows of all sequences are laid end to end."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from oarlock.ops.expectations import expect_integers, expect_shape
from oarlock.ops.ragged import Lockstep, covering, offsets_of, owners, positions
from oarlock.program.operator import Operator
from oarlock.program.rules import Rules
from oarlock.program.sizes import at_least
from oarlock.program.values import INT64, Array, Type


@dataclass(frozen=True)
class Viterbi(Operator):
    """The best path of tags through each sequence, and its score (0 for an empty sequence).

    Takes emissions [rows, tags], lengths, transitions [from, to], and each tag's score for coming first and last.
    """

    def infer(self, rules: Rules, *inputs: Type) -> Sequence[Type]:
        emissions, lengths, transitions, *ends = inputs
        rows, tags = expect_shape(rules, "the emissions", emissions, None, None)
        rules.require(at_least(tags, 1), "there are no tags")
        expect_shape(rules, "the transitions", transitions, tags, tags)
        for type_ in ends:
            expect_shape(rules, "the first and last transitions", type_, tags)
        return Type(INT64, (rows,)), Type(emissions.dtype, (expect_integers(rules, "the lengths", lengths),))

    def reference(self, *inputs: Array) -> Sequence[Array]:
        emissions, lengths, transitions, first, last = inputs
        lengths = covering(lengths, len(emissions))
        walk = Lockstep(offsets_of(lengths)[:-1], lengths)
        steps, arriving = list(walk), np.ascontiguousarray(transitions.T)
        scores = np.zeros((len(lengths), len(first)), emissions.dtype)
        came_from = np.zeros(emissions.shape, np.int32)
        for step, rows in enumerate(steps):
            best = first
            if step:
                routes = scores[: len(rows), None] + arriving
                came_from[rows], best = routes.argmax(axis=2), routes.max(axis=2)
            scores[: len(rows)] = best + emissions[rows]
        scores += last
        path, tags = np.zeros(len(emissions), INT64), scores.argmax(axis=1)
        for rows in reversed(steps):
            path[rows] = tags[: len(rows)]
            tags[: len(rows)] = came_from[rows, tags[: len(rows)]]
        return path, np.where(lengths > 0, scores.max(axis=1)[np.argsort(walk.order)], 0)


@dataclass(frozen=True)
class DropLabels(Operator):
    """Takes labels and lengths, and gives both without the `unwanted` labels and, if `repeats`, immediate repeats."""

    unwanted: tuple[int, ...]
    repeats: bool

    def infer(self, rules: Rules, *inputs: Type) -> Sequence[Type]:
        expect_integers(rules, "the labels", inputs[0])
        count = expect_integers(rules, "the lengths", inputs[1])
        return Type(inputs[0].dtype, (rules.unknown(),)), Type(INT64, (count,))

    def reference(self, *inputs: Array) -> Sequence[Array]:
        labels, lengths = inputs[0], covering(inputs[1], len(inputs[0]))
        kept = ~np.isin(labels, self.unwanted)
        if self.repeats:
            kept &= (labels != np.roll(labels, 1)) | (positions(lengths) == 0)
        return labels[kept], np.bincount(owners(lengths)[kept], minlength=len(lengths))
