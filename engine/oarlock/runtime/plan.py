"""What planning leaves for a request: segments, whose sizes are known when they start, and the ops between them."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from oarlock.errors import TooLargeError
from oarlock.program.evaluation import Evaluator
from oarlock.program.graph import Origin
from oarlock.program.operator import Operator
from oarlock.program.sizes import Expr, Symbol
from oarlock.program.values import Array, Value
from oarlock.runtime.binding import Binder
from oarlock.runtime.checks import Checks
from oarlock.runtime.located import Traffic
from oarlock.runtime.memory import Allocator, Region
from oarlock.runtime.steps import Context, HostCall, Observer, Place, Step, Wait, uses_device


@dataclass(frozen=True)
class Records:
    """The launch records, as 8-byte words with two kinds of hole: sizes, and the bases of addresses."""

    template: Array
    size_holes: Array
    size_sources: Array
    address_holes: Array
    address_bases: Array
    size_count: int
    """Only this many of the table's first entries fill holes."""

    def filled(self, table: Sequence[int], bases: Sequence[Region]) -> Array:
        if not self.template.size:
            return self.template
        try:
            sizes = np.fromiter(table, np.int64, self.size_count)
        except OverflowError:
            raise TooLargeError("a tensor would have more elements than any machine can hold") from None
        words = self.template.copy()
        words[self.size_holes] = sizes[self.size_sources]
        words[self.address_holes] += np.array([base.address for base in bases], np.int64)[self.address_bases]
        return words


@dataclass(frozen=True)
class Sized:
    """A segment evaluated for one request. `table` holds every offset and launch argument that depends on it."""

    table: Sequence[int]
    needs: Mapping[Allocator, int]


@dataclass(frozen=True, eq=False)
class Segment:
    """Addresses count from bases. These are, in order: a region of each allocator's arena, the imports, the stream's
    status, and constants. The table of sizes starts with those regions' sizes.

    Imports and exports are pairs of a value and whether it is on the device. `appends` are the imports that it
    extends in place, each with the position in the table of its size afterwards.
    """

    checks: Checks
    table: Evaluator
    records: Records
    steps: tuple[Step, ...]
    allocators: tuple[Allocator, ...]
    imports: tuple[tuple[Value, bool], ...]
    constants: tuple[Region, ...]
    exports: Mapping[tuple[Value, bool], Place]
    appends: Mapping[tuple[Value, bool], int]
    symbols: tuple[Symbol, ...]

    def evaluate(self, sizes: Mapping[Symbol, int]) -> Sized:
        """InferShape: integer arithmetic only."""
        self.checks.enforce(sizes)
        table = self.table(sizes)
        return Sized(table, dict(zip(self.allocators, table, strict=False)))

    def enter(self, sized: Sized, bases: list[Region], traffic: Traffic, observer: Observer | None) -> Context:
        bases.append(Region(traffic.stream.status_address, None))
        records = self.records.filled(sized.table, bases)
        return Context(sized.table, [*bases, *self.constants], records, traffic, observer)


@dataclass(frozen=True, eq=False)
class DynamicStage:
    """One op, run on the host. `attributes` computes its symbolic attributes, `sizes`."""

    operator: Operator
    origin: Origin
    inputs: tuple[Value, ...]
    outputs: Binder
    symbols: tuple[Symbol, ...]
    checks: Checks
    sizes: tuple[Expr, ...]
    attributes: Evaluator
    blocks: tuple[Plan, ...]


@dataclass(frozen=True, eq=False)
class Plan:
    """A block's stages.

    For a loop's step, `overwritten` gives the positions of the carried values that it updates in place, and whether
    each is on the device. A step that `repeats` is one segment that updates all of them, at sizes that never change.
    """

    parameters: Binder
    stages: tuple[Segment | DynamicStage, ...]
    results: tuple[Value, ...]
    overwritten: Mapping[int, bool]
    repeats: bool = False

    def runs_references(self) -> bool:
        """Whether NumPy computes anything."""
        return any(
            any(isinstance(step, HostCall) for step in stage.steps)
            if isinstance(stage, Segment)
            else not stage.blocks or any(block.runs_references() for block in stage.blocks)
            for stage in self.stages
        )

    def only_wait(self) -> int | None:
        """The position of the first segment's wait, if nothing needs the device or its memory afterwards."""
        if not self.stages or not isinstance(first := self.stages[0], Segment) or Wait() not in first.steps:
            return None
        position, later = first.steps.index(Wait()), list(self.segments())[1:]
        steps = [*first.steps[position:], *(step for segment in later for step in segment.steps)]
        is_down = all((value, False) in first.exports for value, _ in first.exports)
        return position if is_down and not any(map(uses_device, steps)) else None

    def segments(self) -> Iterator[Segment]:
        for stage in self.stages:
            if isinstance(stage, Segment):
                yield stage
            else:
                yield from (segment for block in stage.blocks for segment in block.segments())
