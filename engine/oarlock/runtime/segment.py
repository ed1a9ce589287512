"""A segment: a stretch of ops whose sizes are all known when it starts."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from oarlock.errors import TooLargeError
from oarlock.program.evaluation import Evaluator
from oarlock.program.sizes import Symbol
from oarlock.program.values import Array, Value
from oarlock.runtime.checks import Checks
from oarlock.runtime.memory import Allocator, Region
from oarlock.runtime.steps import Context, Place, Step, Traffic


@dataclass(frozen=True)
class Records:
    """The launch records, as 8-byte words with two kinds of hole: sizes, and the bases of addresses."""

    template: Array
    size_holes: Array
    size_sources: Array
    address_holes: Array
    address_bases: Array


@dataclass(frozen=True)
class Sized:
    """A segment evaluated for one request."""

    table: Sequence[int]
    words: Array
    needs: Mapping[Allocator, int]


@dataclass(frozen=True, eq=False)
class Segment:
    """Its bases are, in order: a region of each allocator's arena, the imports, the stream's status, and constants.

    Its table of sizes starts with those arenas' sizes, and the records use only its first `word_count`.
    Imports and exports are pairs of a value and whether it is on the device.
    """

    checks: Checks
    table: Evaluator
    word_count: int
    records: Records
    steps: tuple[Step, ...]
    allocators: tuple[Allocator, ...]
    imports: tuple[tuple[Value, bool], ...]
    constants: tuple[Region, ...]
    exports: Mapping[tuple[Value, bool], Place]
    symbols: tuple[Symbol, ...]

    def evaluate(self, sizes: Mapping[Symbol, int]) -> Sized:
        """InferShape: integer arithmetic only."""
        self.checks.enforce(sizes)
        table, records = self.table(sizes), self.records
        try:
            numbers = np.array(table[: self.word_count], np.int64)
        except OverflowError:
            raise TooLargeError("a tensor would have more elements than any machine can hold") from None
        words = records.template.copy()
        words[records.size_holes] = numbers[records.size_sources]
        return Sized(table, words, dict(zip(self.allocators, table, strict=False)))

    def run(self, sized: Sized, bases: list[Region], traffic: Traffic) -> Context:
        words, records = sized.words, self.records
        bases.append(Region(traffic.stream.status_address, None))
        if words.size:
            words = words.copy()
            words[records.address_holes] += np.array([base.address for base in bases], np.int64)[records.address_bases]
        context = Context(sized.table, [*bases, *self.constants], words.ctypes.data if words.size else 0, traffic)
        for step in self.steps:
            step.run(context)
        return context
