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
from oarlock.runtime.memory import Allocator, Region
from oarlock.runtime.steps import Context, HostCall, Place, Step, Traffic


@dataclass(frozen=True)
class Records:
    """The launch records, as 8-byte words with two kinds of hole: sizes, and the bases of addresses."""

    template: Array
    size_holes: Array
    size_sources: Array
    address_holes: Array
    address_bases: Array
    size_count: int
    """How many of the table's first entries the holes draw on."""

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
    """Its bases are, in order: a region of each allocator's arena, the imports, the stream's status, and constants.

    Its table of sizes starts with those arenas' sizes.
    Imports and exports are pairs of a value and whether it is on the device.
    """

    checks: Checks
    table: Evaluator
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
        table = self.table(sizes)
        return Sized(table, dict(zip(self.allocators, table, strict=False)))

    def run(self, sized: Sized, bases: list[Region], traffic: Traffic) -> Context:
        bases.append(Region(traffic.stream.status_address, None))
        words = self.records.filled(sized.table, bases)
        context = Context(sized.table, [*bases, *self.constants], words.ctypes.data if words.size else 0, traffic)
        for step in self.steps:
            traffic.stream.control.check()
            step.run(context)
        return context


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
    """`overwritten` are the positions of the carried values that a loop's step updates in place."""

    parameters: Binder
    stages: tuple[Segment | DynamicStage, ...]
    results: tuple[Value, ...]
    overwritten: tuple[int, ...]

    def runs_references(self) -> bool:
        """Whether NumPy computes anything."""
        steps = (step for segment in self.segments() for step in segment.steps)
        stages = (isinstance(stage, DynamicStage) for stage in self.stages)
        return any(stages) or any(isinstance(step, HostCall) for step in steps)

    def segments(self) -> Iterator[Segment]:
        for stage in self.stages:
            if isinstance(stage, Segment):
                yield stage
            else:
                yield from (segment for block in stage.blocks for segment in block.segments())
