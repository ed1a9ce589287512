"""Lowers a block op by op. One that cannot be lowered leaves an Unsupported op, which pruning may yet remove."""

from collections.abc import Sequence

from oarlock.errors import ModelError
from oarlock.formats.lowering.namespace import Binding, Namespace
from oarlock.formats.lowering.node import Node
from oarlock.formats.lowering.registry import Entry, Results, find_entry
from oarlock.formats.lowering.structure import written_by
from oarlock.formats.records import PaddleBlock, PaddleOp
from oarlock.ops.unsupported import Unsupported
from oarlock.program.graph import Origin
from oarlock.program.sizes import symbols_in
from oarlock.program.values import Value

UNKNOWN_OP = "Oarlock does not have this op"
# Entries rely on what Paddle checked when it built the op, such as ranks. On a damaged file they raise one of these.
_MALFORMED = (ArithmeticError, LookupError, MemoryError, TypeError, ValueError)


class BlockedError(ModelError):
    """A branch or loop cannot be lowered because of ops inside it. `causes` has each one's origin and reason."""

    def __init__(self, causes: list[tuple[Origin, str | None]]) -> None:
        super().__init__("its block has unsupported ops")
        self.causes = causes


def lower_block(namespace: Namespace, block: PaddleBlock) -> None:
    for op in block.ops:
        namespace.shared.budget -= 1
        if namespace.shared.budget < 0:
            raise ModelError("its loops are nested too deeply for their shapes to be worked out")
        _lower(namespace, op)


def check_supported(namespace: Namespace, results: Sequence[Value]) -> None:
    """Raise BlockedError if a nested block's results depend on an unsupported op."""
    if not namespace.shared.unsupported.isdisjoint(results):
        ops = namespace.builder.ops
        raise BlockedError([(op.origin, op.operator.reason) for op in ops if isinstance(op.operator, Unsupported)])


def _lower(namespace: Namespace, op: PaddleOp) -> None:
    builder, is_pir = namespace.builder, namespace.shared.is_pir
    origin = builder.origin = Origin(op.type, "".join((op.layer, *op.main_output)))
    bound = (namespace.bindings.get(name) for name in op.reads)
    reads = [value for binding in bound if isinstance(binding, Binding) for value in binding.values]
    entry, reason, causes = find_entry(op.type, is_pir), None, []
    if entry is None:
        reason = UNKNOWN_OP
    elif namespace.shared.unsupported.isdisjoint(reads):
        try:
            _apply(namespace, entry, op, reads)
            return
        except BlockedError as error:
            causes = error.causes
        except ModelError as error:
            reason = str(error)
        except _MALFORMED as error:
            reason = f"its inputs and attributes do not fit together ({error})"
    inner = (each for block in op.blocks for each in block.walk() if entry and not causes)
    causes += [(Origin(each.type), UNKNOWN_OP) for each in inner if not find_entry(each.type, is_pir)]
    for builder.origin, cause in dict.fromkeys(causes):
        reads += builder.emit_all(Unsupported(cause, 1)) if cause else ()
    builder.origin, names = origin, written_by(op, is_pir)
    for name, value in zip(names, builder.emit_all(Unsupported(reason, len(names)), *reads), strict=True):
        namespace.shared.unsupported.add(value)
        namespace.bind(name, value)


def _apply(namespace: Namespace, entry: Entry, op: PaddleOp, reads: Sequence[Value]) -> None:
    if not entry.takes_arrays and any(namespace.declared(name).is_array for name in op.reads):
        # ProgramDesc's `slice` and `assign` take arrays too, where PIR has `slice_array` and `assign_array`.
        entry = find_entry(f"{op.type}_array", is_pir=True) or entry
    if not entry.takes_arrays and any(value.type.is_array for value in reads):
        raise ModelError("it cannot take a tensor array")
    node = Node(namespace, entry.respell(op, namespace.shared.is_pir))
    _bind_results(namespace, node, entry, entry.lower(node))


def _bind_results(namespace: Namespace, node: Node, entry: Entry, results: Results) -> None:
    given = dict(zip(entry.outputs, results if isinstance(results, tuple) else (results,), strict=False))
    inputs = node.record.inputs
    bound = (namespace.bindings.get(name) for slot in (*entry.inputs, *inputs) for name in inputs.get(slot, ()))
    ragged = [binding for binding in bound if isinstance(binding, Binding) and binding.offsets is not None]
    for slot, names in node.record.outputs.items():
        if (result := given.get(slot)) is None or not names:
            # Batch norm names its Mean as its MeanOut too, and that must keep its value.
            for name in names:
                namespace.bindings.setdefault(name, f"the output {slot} of {node.type} is not supported")
            continue
        values = result if isinstance(result, list) else [result]
        if namespace.declared(names[0]).length is not None:
            namespace.bindings[names[0]] = Binding(tuple(values))
        elif len(values) != len(names):
            raise ModelError(f"its output {slot} has {len(values)} tensors, and the file expects {len(names)}")
        else:
            offsets = node.output_offsets.get(slot) or [_inherited_offsets(value, ragged) for value in values]
            for name, value, own in zip(names, values, offsets, strict=True):
                namespace.bind(name, value, own)


def _inherited_offsets(value: Value, ragged: Sequence[Binding]) -> Value | None:
    """The offsets of the first input with the same rows. After broadcasting, their count may be a wider expression."""
    for binding in ragged:
        rows = binding.values[0].shape[:1]
        if value.shape[:1] == rows or frozenset() < symbols_in(rows) <= symbols_in(value.shape[:1]):
            return binding.offsets
    return None
