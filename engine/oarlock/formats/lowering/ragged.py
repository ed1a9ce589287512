"""How entries get from a ragged (LoD) tensor's offsets to the lengths that operators take, and back."""

from oarlock.errors import ModelError
from oarlock.formats.lowering import Node
from oarlock.formats.lowering.formula import Term
from oarlock.ops.ragged import Lengths, Offsets
from oarlock.program.sizes import Size


def lengths_of(op: Node, slot: str = "X", position: int = 0) -> Term:
    """The lengths of the sequences in one of a slot's tensors."""
    binding = op.namespace.binding(op.record.inputs[slot][position]) if position < len(op.inputs(slot)) else None
    if binding is None or binding.offsets is None or not binding.values[0].rank:
        raise ModelError(f"its input {slot} must be a ragged (LoD) tensor")
    return Term(op, op.emit(Lengths(binding.values[0].shape[0]), binding.offsets))


def equal_lengths(op: Node, count: Size, length: Size) -> Term:
    return Term(op, op.builder.tensor([length])).expand(count)


def set_lengths(op: Node, slot: str, *lengths: Term) -> None:
    """Divide each of an output slot's tensors into sequences."""
    op.set_offsets(slot, *(each.apply(Offsets()).value for each in lengths))
