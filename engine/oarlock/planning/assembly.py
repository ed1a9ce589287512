"""Turns a planned segment's steps into numbers: packs its buffers, and gathers every size into one table."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import numpy as np

from oarlock.errors import ModelError
from oarlock.planning.launching import Address, Buffer, View
from oarlock.planning.memory_plan import pack
from oarlock.program.evaluation import Evaluator
from oarlock.program.sizes import Expr, Size
from oarlock.program.values import Value
from oarlock.runtime.checks import Checks
from oarlock.runtime.memory import Allocator, Region, Space
from oarlock.runtime.plan import Records, Segment
from oarlock.runtime.steps import Label, LaunchList, Place, Step

_WORD = 8


@dataclass(frozen=True)
class Launch:
    """One record: function, grid, block, shared bytes, the number of argument words, and those words."""

    words: list[Any]
    label: Label


class Assembler:
    def __init__(self, buffers: Sequence[Buffer], status: Buffer, allocators: Mapping[Space, Allocator]) -> None:
        self._table: list[Size] = []
        self._positions: dict[Expr, int] = {}
        self._offsets: dict[Buffer, Size] = {}
        self._bases: dict[Buffer, int] = {}
        self._allocators: list[Allocator] = []
        self._imports: list[tuple[Value, bool]] = []
        self._constants: list[Region] = []
        for space in Space:
            if own := [each for each in buffers if each.space is space and not (each.fixed or each.imported)]:
                offsets, size = pack(own)
                self._offsets |= offsets
                self._bases |= dict.fromkeys(own, len(self._allocators))
                self._allocators.append(allocators[space])
                self._table.append(size)
        for buffer in buffers:
            if buffer.imported:
                self._bases[buffer] = len(self._allocators) + len(self._imports)
                self._imports.append((buffer.imported, buffer.space is Space.DEVICE))
        self._bases[status] = len(self._allocators) + len(self._imports)

    def assemble(
        self,
        drafts: Sequence["Draft"],
        exports: Mapping[tuple[Value, bool], View],
        appends: Mapping[tuple[Value, bool], Size],
        checks: Checks,
    ) -> Segment:
        records, starts = self._records([draft for draft in drafts if isinstance(draft, Launch)])
        offsets = iter(starts)
        steps: list[Step] = []
        for on_device, group in groupby(
            drafts, lambda draft: draft.label.on_device if isinstance(draft, Launch) else None
        ):
            members = list(group)
            if labels := tuple(draft.label for draft in members if isinstance(draft, Launch)):
                steps.append(LaunchList(tuple(next(offsets) for _ in labels), labels, bool(on_device)))
            steps += [draft(self) for draft in members if not isinstance(draft, Launch)]
        places = {key: self.place(view) for key, view in exports.items()}
        grown = {key: len(self._table) + index for index, key in enumerate(appends)}
        table = Evaluator([*self._table, *appends.values()])
        symbols = tuple({*table.symbols, *checks.evaluate.symbols})
        bases = tuple(self._allocators), tuple(self._imports), tuple(self._constants)
        return Segment(checks, table, records, tuple(steps), *bases, places, grown, symbols)

    def position(self, size: Expr) -> int:
        if size not in self._positions:
            self._positions[size] = len(self._table)
            self._table.append(size)
        return self._positions[size]

    def place(self, view: View) -> Place:
        if view.buffer.fixed and view.buffer not in self._bases:
            self._bases[view.buffer] = len(self._allocators) + len(self._imports) + 1 + len(self._constants)
            self._constants.append(view.buffer.fixed)
        place = Place(self._bases[view.buffer], len(self._table), len(view.shape), view.dtype)
        strides = (stride * view.dtype.itemsize for stride in view.strides)
        self._table += [self._offset(view.address), *view.shape, *strides]
        return place

    def places(self, views: Sequence[View]) -> tuple[Place, ...]:
        return tuple(map(self.place, views))

    def _offset(self, address: Address) -> Size:
        return self._offsets.get(address.buffer, 0) + address.offset

    def _records(self, launches: Sequence[Launch]) -> tuple[Records, list[int]]:
        template: list[int] = []
        starts: list[int] = []
        sizes: dict[int, int] = {}
        addresses: dict[int, int] = {}
        for launch in launches:
            starts.append(len(template) * _WORD)
            for word in launch.words:
                if isinstance(word, Address):
                    if not (fixed := word.buffer.fixed):
                        addresses[len(template)] = self._bases[word.buffer]
                    word = self._offset(word) + (fixed.address if fixed else 0)
                if isinstance(word, Expr):
                    sizes[len(template)] = self.position(word)
                    word = 0
                template.append(word)
        parts = (template, sizes.keys(), sizes.values(), addresses.keys(), addresses.values())
        try:
            template_words, size_holes, sources, address_holes, bases = (np.fromiter(part, np.int64) for part in parts)
        except OverflowError:
            raise ModelError("a tensor would have more elements than any machine can hold") from None
        return Records(template_words, size_holes, sources, address_holes, bases, len(self._table)), starts


Draft = Launch | Callable[[Assembler], Step]
"""A step whose buffers have no offsets yet."""
