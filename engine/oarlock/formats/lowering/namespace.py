"""Lowers a block op by op, keeping track of the value that each of Paddle's variables holds."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

from oarlock.errors import ModelError
from oarlock.formats.dtypes import numpy_dtype
from oarlock.formats.lowering.node import Node
from oarlock.formats.lowering.registry import Entry, Results, find_entry
from oarlock.formats.lowering.structure import written_by
from oarlock.formats.records import PaddleBlock, PaddleOp, Variable
from oarlock.ops.arrays import NewArray
from oarlock.ops.unsupported import Unsupported
from oarlock.program.builder import Builder
from oarlock.program.graph import Origin
from oarlock.program.sizes import symbols_in
from oarlock.program.values import Value

UNKNOWN_OP = "Oarlock does not have this op"
# An entry may take for granted what Paddle checked when it built the op, such as an input's rank. This is how it fails
# on a file that has been damaged since.
_MALFORMED = (ArithmeticError, LookupError, MemoryError, TypeError, ValueError)


@dataclass(frozen=True)
class Binding:
    """One tensor, or any number in a PIR list. A ragged tensor has offsets too."""

    values: tuple[Value, ...]
    offsets: Value | None = None


Bound: TypeAlias = Binding | str
"""A string says why the variable has no value, which matters only if it is read."""


Cause: TypeAlias = tuple[Origin, str | None]


class BlockedError(ModelError):
    """A branch or loop cannot be lowered because of ops inside it."""

    def __init__(self, causes: list[Cause]) -> None:
        super().__init__("its block has unsupported ops")
        self.causes = causes


@dataclass
class Shared:
    """What all the scopes of a program have in common.

    `live` holds the variables that anything reads, and `used` those that an op with an entry does. `budget` is how many
    more ops may be lowered: a loop's body is lowered several times, and nesting multiplies that.
    """

    is_pir: bool
    live: Container[str]
    used: set[str]
    budget: int
    unsupported: set[Value] = field(default_factory=set)

    def spend(self) -> None:
        self.budget -= 1
        if self.budget < 0:
            raise ModelError("its loops are nested too deeply for their shapes to be worked out")


class Namespace:
    """A nested namespace sees the outer variables, and keeps what it writes to them to itself."""

    def __init__(
        self,
        shared: Shared,
        builder: Builder,
        variables: ChainMap[str, Variable],
        bindings: ChainMap[str, Bound] | None = None,
    ) -> None:
        self.shared, self.builder, self._variables = shared, builder, variables
        self.bindings: ChainMap[str, Bound] = ChainMap() if bindings is None else bindings

    def nested(self, builder: Builder, block: PaddleBlock) -> Namespace:
        return Namespace(
            self.shared, builder, self._variables.new_child(dict(block.variables)), self.bindings.new_child()
        )

    def declared(self, name: str) -> Variable:
        return self._variables.get(name) or Variable()

    def bind(self, name: str, value: Value, offsets: Value | None = None) -> None:
        self.bindings[name] = Binding((value,), offsets)

    def is_bound(self, name: str) -> bool:
        return isinstance(self.bindings.get(name), Binding) or self.declared(name).is_array

    def binding(self, name: str) -> Binding:
        if name not in self.bindings and (declared := self.declared(name)).is_array:
            # ProgramDesc has no op that creates an array.
            return Binding((self.builder.emit(NewArray(numpy_dtype(declared.dtype), len(declared.shape))),))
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

    def _mark_unsupported(self, names: Sequence[str], reason: str | None, reads: Sequence[Value]) -> None:
        """Stand in for whatever should have written the variables."""
        outputs = self.builder.emit_all(Unsupported(reason, len(names)), *reads)
        self.shared.unsupported.update(outputs)
        for name, value in zip(names, outputs, strict=True):
            self.bind(name, value)

    def check_supported(self, results: Sequence[Value]) -> None:
        """For a nested block, whose op cannot be built if it cannot compute its results."""
        if not self.shared.unsupported.isdisjoint(results):
            ops = self.builder.ops
            raise BlockedError([(op.origin, op.operator.reason) for op in ops if isinstance(op.operator, Unsupported)])

    def _lower(self, op: PaddleOp) -> None:
        origin = self.builder.origin = Origin(op.type, "".join((op.layer, *op.main_output)))
        self.shared.spend()
        bound = (self.bindings.get(name) for name in op.reads)
        reads = [value for binding in bound if isinstance(binding, Binding) for value in binding.values]
        entry, reason = find_entry(op.type, self.shared.is_pir), None
        causes: list[Cause] = []
        if entry is None:
            reason = UNKNOWN_OP
        elif self.shared.unsupported.isdisjoint(reads):
            try:
                return self._apply(entry, op, reads)
            except BlockedError as error:
                causes = error.causes
            except ModelError as error:
                reason = str(error)
            except _MALFORMED as error:
                reason = f"its inputs and attributes do not fit together ({error})"
        inner = (each for block in op.blocks for each in block.walk() if entry and not causes)
        causes += [(Origin(each.type), UNKNOWN_OP) for each in inner if not find_entry(each.type, self.shared.is_pir)]
        for self.builder.origin, cause in dict.fromkeys(causes):
            reads += self.builder.emit_all(Unsupported(cause, 1)) if cause else ()
        self.builder.origin = origin
        return self._mark_unsupported(written_by(op, self.shared.is_pir), reason, reads)

    def _apply(self, entry: Entry, op: PaddleOp, reads: Sequence[Value]) -> None:
        if not entry.takes_arrays and any(self.declared(name).is_array for name in op.reads):
            # ProgramDesc's `slice` and `assign` take arrays too, where PIR has `slice_array` and `assign_array`.
            entry = find_entry(f"{op.type}_array", is_pir=True) or entry
        if not entry.takes_arrays and any(value.type.is_array for value in reads):
            raise ModelError("it cannot take a tensor array")
        node = Node(self, entry.respell(op, self.shared.is_pir))
        self._bind_results(node, entry, entry.lower(node))

    def _bind_results(self, node: Node, entry: Entry, results: Results) -> None:
        given = dict(zip(entry.outputs, results if isinstance(results, tuple) else (results,), strict=False))
        ragged = self._ragged_inputs(node, entry)
        for slot, names in node.record.outputs.items():
            if not names:
                continue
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
                offsets = node.output_offsets.get(slot) or [_inherited_offsets(value, ragged) for value in values]
                for name, value, own in zip(names, values, offsets, strict=True):
                    self.bind(name, value, own)

    def _ragged_inputs(self, node: Node, entry: Entry) -> list[Binding]:
        inputs = node.record.inputs
        bound = (self.bindings.get(name) for slot in (*entry.inputs, *inputs) for name in inputs.get(slot, ()))
        return [binding for binding in bound if isinstance(binding, Binding) and binding.offsets is not None]


def _inherited_offsets(value: Value, ragged: Sequence[Binding]) -> Value | None:
    """Those of the first input whose rows the value has. Broadcasting may have respelt their number."""
    for binding in ragged:
        rows = binding.values[0].shape[:1]
        if value.shape[:1] == rows or frozenset() < symbols_in(rows) <= symbols_in(value.shape[:1]):
            return binding.offsets
    return None
