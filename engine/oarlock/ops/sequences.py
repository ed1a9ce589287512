"""Operations on sequences whose rows are laid end to end. Each takes the rows and then the sequences' lengths."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from oarlock.errors import InputError
from oarlock.ops.expectations import expect_integers, expect_shape
from oarlock.ops.movement import plain
from oarlock.ops.ragged import bounded, covering, offsets_of, owners, positions
from oarlock.program.operator import Operator
from oarlock.program.rules import Rules
from oarlock.program.sizes import Size
from oarlock.program.values import INT64, Array, Type


@dataclass(frozen=True)
class OverSequences(Operator):
    """Checks the lengths. Unless `result` says otherwise, the output has the input's type."""

    def infer(self, rules: Rules, *inputs: Type) -> Type:
        rules.require(inputs[0].rank > 0, "a sequence's rows need an axis")
        return self.result(rules, inputs[0], expect_integers(rules, "the lengths", inputs[1]), *inputs[2:])

    def reference(self, *inputs: Array) -> Array:
        return self.compute(inputs[0], covering(inputs[1], len(inputs[0])), *inputs[2:])

    def result(self, rules: Rules, rows: Type, count: Size, *others: Type) -> Type:
        return rows

    def compute(self, rows: Array, lengths: Array, *others: Array) -> Array:
        raise NotImplementedError


@dataclass(frozen=True)
class SequencePool(OverSequences):
    """Each sequence's sum, average, sqrt (sum over the root of the length), max, first or last row, or `empty`."""

    kind: str
    empty: float

    def result(self, rules: Rules, rows: Type, count: Size, *others: Type) -> Type:
        return Type(rows.dtype, (count, *rows.shape[1:]))

    def compute(self, rows: Array, lengths: Array, *others: Array) -> Array:
        filled = lengths > 0
        starts, counts = offsets_of(lengths)[:-1][filled], lengths[filled]
        pooled = np.full((len(lengths), *rows.shape[1:]), self.empty, rows.dtype)
        if self.kind in ("first", "last"):
            pooled[filled] = rows[starts if self.kind == "first" else starts + counts - 1]
        elif self.kind == "max":
            pooled[filled] = np.maximum.reduceat(rows, starts)
        else:
            pooled[filled] = (np.add.reduceat(rows, starts).T / counts ** {"sum": 0, "sqrt": 0.5}.get(self.kind, 1)).T
        return pooled


@dataclass(frozen=True)
class SequenceSoftmax(OverSequences):
    def compute(self, rows: Array, lengths: Array, *others: Array) -> Array:
        lengths = lengths[lengths > 0]
        starts, owner = offsets_of(lengths)[:-1], owners(lengths)
        powers = np.exp(rows - np.maximum.reduceat(rows, starts)[owner])
        return np.asarray(powers / np.add.reduceat(powers, starts)[owner])


@dataclass(frozen=True)
class SequenceReverse(OverSequences):
    def compute(self, rows: Array, lengths: Array, *others: Array) -> Array:
        return np.asarray(rows[np.repeat(offsets_of(lengths)[1:], lengths) - 1 - positions(lengths)])


@dataclass(frozen=True)
class SequenceWindows(OverSequences):
    """For each row, the `size` rows from `start` rows on: [rows, size, width].

    The third input stands in for rows outside the sequence: first those before it, then those after.
    """

    start: int
    size: int

    @property
    def margins(self) -> tuple[int, int]:
        return max(0, -self.start), max(0, self.start + self.size - 1)

    def result(self, rules: Rules, rows: Type, count: Size, *others: Type) -> Type:
        total, width = expect_shape(rules, "the sequences", rows, None, None)
        expect_shape(rules, "the padding", others[0], sum(self.margins), width)
        return Type(rows.dtype, (total, self.size, width))

    def compute(self, rows: Array, lengths: Array, *others: Array) -> Array:
        shifts = np.arange(self.start, self.start + self.size)
        places, ends = positions(lengths)[:, None] + shifts, np.repeat(lengths, lengths)[:, None]
        outside = len(rows) + self.margins[0] + np.where(places < 0, places, places - ends)
        sources = np.where((places < 0) | (places >= ends), outside, np.arange(len(rows))[:, None] + shifts)
        return np.concatenate([rows, others[0]]).take(sources, axis=0)


@dataclass(frozen=True)
class SequencePad(OverSequences):
    """[sequences, `steps`, ...], filled up with the third input."""

    steps: Size

    def result(self, rules: Rules, rows: Type, count: Size, *others: Type) -> Type:
        if others[0].rank:
            expect_shape(rules, "the padding", others[0], *rows.shape[1:])
        return Type(rows.dtype, (count, self.steps, *rows.shape[1:]))

    def compute(self, rows: Array, lengths: Array, *others: Array) -> Array:
        (steps,) = plain([self.steps])
        padded = np.full((len(lengths), steps, *rows.shape[1:]), others[0], rows.dtype)
        padded[np.arange(steps) < bounded(lengths, steps)[:, None]] = rows
        return padded


@dataclass(frozen=True)
class SequenceUnpad(Operator):
    """Lays the first so many steps of each sequence of [sequences, steps, ...] end to end."""

    def infer(self, rules: Rules, *inputs: Type) -> Type:
        padded, lengths = inputs
        rules.require(padded.rank >= 2, "padded sequences need two axes or more, not {}", padded.rank)
        expect_integers(rules, "the lengths", lengths, padded.shape[0])
        return Type(padded.dtype, (rules.unknown(), *padded.shape[2:]))

    def reference(self, *inputs: Array) -> Array:
        padded, lengths = inputs
        return np.asarray(padded[np.arange(padded.shape[1]) < bounded(lengths, padded.shape[1])[:, None]])


@dataclass(frozen=True)
class SequenceRepeat(Operator):
    """Repeats each sequence as often as the third input says, in all `total` times, making so many `rows`.

    Gives the rows and the new lengths.
    """

    total: Size
    rows: Size

    def infer(self, rules: Rules, *inputs: Type) -> Sequence[Type]:
        rows, lengths, repeats = inputs
        rules.require(rows.rank > 0, "a sequence's rows need an axis")
        expect_integers(rules, "the repeats", repeats, expect_integers(rules, "the lengths", lengths))
        return Type(rows.dtype, (self.rows, *rows.shape[1:])), Type(INT64, (self.total,))

    def reference(self, *inputs: Array) -> Sequence[Array]:
        rows, lengths = inputs[0], covering(inputs[1], len(inputs[0]))
        chosen = owners(covering(inputs[2], *plain([self.total])))
        return rows[_rows_of(offsets_of(lengths)[chosen], lengths[chosen])], lengths[chosen]


@dataclass(frozen=True)
class SequenceOwners(Operator):
    """From the lengths alone, the sequence to which each of so many rows belongs."""

    rows: Size

    def infer(self, rules: Rules, *inputs: Type) -> Type:
        expect_integers(rules, "the lengths", inputs[0])
        return Type(INT64, (self.rows,))

    def reference(self, *inputs: Array) -> Array:
        return owners(covering(inputs[0], *plain([self.rows])))


@dataclass(frozen=True)
class SequenceSlice(Operator):
    """From each sequence, as many rows as the fourth input says, starting where the third says."""

    def infer(self, rules: Rules, *inputs: Type) -> Type:
        rules.require(inputs[0].rank > 0, "a sequence's rows need an axis")
        count = expect_integers(rules, "the lengths", inputs[1])
        for type_ in inputs[2:]:
            expect_integers(rules, "the slices' starts and lengths", type_, count)
        return Type(inputs[0].dtype, (rules.unknown(), *inputs[0].shape[1:]))

    def reference(self, *inputs: Array) -> Array:
        rows, lengths, starts, counts = inputs
        lengths, starts, counts = covering(lengths, len(rows)), bounded(starts, len(rows)), bounded(counts, len(rows))
        if (starts + counts > lengths).any():
            raise InputError("a slice reaches beyond the end of its sequence")
        return np.asarray(rows[_rows_of(offsets_of(lengths)[:-1] + starts, counts)])


@dataclass(frozen=True)
class SequenceInterleave(Operator):
    """Takes the rows of several batches and the lengths of each, and brings their n-th sequences together."""

    def infer(self, rules: Rules, *inputs: Type) -> Type:
        count = expect_integers(rules, "the lengths", inputs[1])
        for type_ in inputs[2:]:
            expect_integers(rules, "the lengths", type_, count)
        return inputs[0]

    def reference(self, *inputs: Array) -> Array:
        rows, *batches = inputs
        covering(np.concatenate(batches), len(rows))
        return rows.take(np.argsort(np.concatenate([owners(lengths) for lengths in batches]), kind="stable"), axis=0)


def _rows_of(starts: Array, lengths: Array) -> Array:
    return np.asarray(np.repeat(starts, lengths) + positions(lengths))
