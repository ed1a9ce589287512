"""Lowers a block op by op, keeping track of the value that each of Paddle's variables holds."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

from oarlock.errors import ModelError
from oarlock.formats.lowering.node import Node
from oarlock.formats.lowering.registry import Entry, Results, find_entry
from oarlock.formats.records import PaddleBlock, PaddleOp, Variable
from oarlock.ops.unsupported import Unsupported
from oarlock.program.builder import Builder
from oarlock.program.graph import Origin
from oarlock.program.sizes import symbols_in
from oarlock.program.values import Value

UNKNOWN_OP = "Oarlock does not have this op"


@dataclass(frozen=True)
class Binding:
    """One tensor, or any number in a PIR list. A ragged tensor has offsets too."""

    values: tuple[Value, ...]
    offsets: Value | None = None


Bound: TypeAlias = Binding | str
"""A string says why the variable has no value, which matters only if it is read."""


@dataclass
class Shared:
    """What all the scopes of a program have in common."""

    is_pir: bool
    used: set[str]
    unsupported: set[Value] = field(default_factory=set)


class Scope:
    """A nested scope sees the outer variables, and keeps what it writes to them to itself."""

    def __init__(
        self,
        shared: Shared,
        builder: Builder,
        variables: Mapping[str, Variable],
        bindings: ChainMap[str, Bound] | None = None,
    ) -> None:
        self.shared, self.builder, self._variables = shared, builder, variables
        self.bindings: ChainMap[str, Bound] = ChainMap() if bindings is None else bindings

    def nested(self, builder: Builder, block: PaddleBlock) -> Scope:
        variables = ChainMap(dict(block.variables), self._variables)  # type: ignore[arg-type]
        return Scope(self.shared, builder, variables, self.bindings.new_child())

    def declared(self, name: str) -> Variable:
        return self._variables.get(name) or Variable()

    def bind(self, name: str, value: Value, offsets: Value | None = None) -> None:
        self.bindings[name] = Binding((value,), offsets)

    def binding(self, name: str) -> Binding:
        bound = self.bindings.get(name, f"nothing writes {name} before it is read")
        if isinstance(bound, str):
            raise ModelError(bound)
        return bound

    def value(self, name: str) -> Value:
        if len(values := self.binding(name).values) != 1:
            raise ModelError(f"{name} must be one tensor, not {len(values)}")
        return values[0]

    def lower(self, ops: Iterable[PaddleOp]) -> None:
        for op in ops:
            self._lower(op)

    def mark_unsupported(self, names: Sequence[str], reason: str | None, reads: Sequence[Value] = ()) -> None:
        """Stand in for whatever should have written the variables."""
        outputs = self.builder.emit_all(Unsupported(reason, len(names)), *reads)
        self.shared.unsupported.update(outputs)
        for name, value in zip(names, outputs, strict=True):
            self.bind(name, value)

    def _lower(self, op: PaddleOp) -> None:
        origin = self.builder.origin = Origin(op.type, op.label)
        bound = (self.bindings.get(name) for name in op.reads)
        reads = [value for binding in bound if isinstance(binding, Binding) for value in binding.values]
        if (entry := find_entry(op.type, self.shared.is_pir)) is None:
            self.mark_unsupported(op.writes, UNKNOWN_OP, reads)
        elif not self.shared.unsupported.isdisjoint(reads):
            self.mark_unsupported(written_by(op, self.shared.is_pir), None, reads)
        else:
            node = Node(self, entry.respell(op, self.shared.is_pir))
            try:
                self._bind_results(node, entry, entry.lower(node))
            except ModelError as error:
                self.builder.origin = origin
                self.mark_unsupported(written_by(op, self.shared.is_pir), str(error), reads)

    def _bind_results(self, node: Node, entry: Entry, results: Results) -> None:
        given = dict(zip(entry.outputs, results if isinstance(results, tuple) else (results,), strict=False))
        ragged = self._ragged_inputs(node, entry)
        for slot, names in node.record.outputs.items():
            if (result := given.get(slot)) is None:
                # Batch norm names its Mean as its MeanOut too, and that must keep its value.
                for name in names:
                    self.bindings.setdefault(name, f"the output {slot} of {node.type} is not supported")
                continue
            values = result if isinstance(result, list) else [result]
            if self.declared(names[0]).length is not None:
                self.bindings[names[0]] = Binding(tuple(values))
            elif len(values) != len(names):
                raise ModelError(f"its output {slot} has {len(values)} tensors, and the file expects {len(names)}")
            else:
                for name, value in zip(names, values, strict=True):
                    self.bind(name, value, node.output_offsets.get(slot, _inherited_offsets(value, ragged)))

    def _ragged_inputs(self, node: Node, entry: Entry) -> list[Binding]:
        inputs = node.record.inputs
        bound = (self.bindings.get(name) for slot in (*entry.inputs, *inputs) for name in inputs.get(slot, ()))
        return [binding for binding in bound if isinstance(binding, Binding) and binding.offsets is not None]


def written_by(op: PaddleOp, is_pir: bool) -> list[str]:
    """The variables that lowering the op may change, the outer ones that its blocks write included."""
    if (entry := find_entry(op.type, is_pir)) is None:
        return op.writes
    outputs = op.outputs if op.blocks or not entry.outputs else entry.respell(op, is_pir).outputs
    slots = outputs if op.blocks or not entry.outputs else entry.outputs
    own = [name for slot in slots for name in outputs.get(slot, ())]
    return list(dict.fromkeys([*own, *(name for block in op.blocks for name in outer_writes(block, is_pir))]))


def outer_writes(block: PaddleBlock, is_pir: bool) -> list[str]:
    names = (name for op in block.ops for name in written_by(op, is_pir))
    return [name for name in dict.fromkeys(names) if name not in block.variables]


def _inherited_offsets(value: Value, ragged: Sequence[Binding]) -> Value | None:
    """Those of the first input whose rows the value has. Broadcasting may have respelt their number."""
    for binding in ragged:
        rows = binding.values[0].shape[:1]
        if value.shape[:1] == rows or frozenset() < symbols_in(rows) <= symbols_in(value.shape[:1]):
            return binding.offsets
    return None
