"""The table of Paddle ops that Oarlock can lower. The modules in `families` fill it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import TypeAlias, TypeVar

from oarlock.formats.lowering.node import Node
from oarlock.formats.records import PaddleOp, Slots
from oarlock.program.values import Value

Produced: TypeAlias = Value | list[Value] | None
"""What goes in one output slot: a tensor, a list of tensors, or nothing."""
Results: TypeAlias = Produced | tuple[Produced, ...]
"""The first output slot's result, or a tuple in the order of the entry's `outputs`."""
Lowering: TypeAlias = Callable[[Node], Results]

_Function = TypeVar("_Function", bound=Lowering)


@dataclass(frozen=True)
class Entry:
    lower: Lowering
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    renames: Mapping[str, str]
    defaults: Mapping[str, object]
    takes_arrays: bool

    def respell(self, op: PaddleOp, is_pir: bool) -> PaddleOp:
        """The op with the names that the entry's function uses for its slots and attributes."""
        attributes = {**self.defaults, **{self.renames.get(name, name): item for name, item in op.attributes.items()}}
        inputs = _name_slots(op.inputs, self.inputs) if is_pir else op.inputs
        outputs = _name_slots(op.outputs, self.outputs) if is_pir else op.outputs
        inputs = {self.renames.get(slot, slot): names for slot, names in inputs.items()}
        return replace(op, inputs=inputs, outputs=outputs, attributes=attributes)


ENTRIES: dict[tuple[bool, str], Entry] = {}
"""By whether the format is PIR, and the op's name."""


def lowers(
    names: str = "",
    *,
    pir: str = "",
    inputs: str = "X",
    outputs: str = "Out",
    renames: Mapping[str, str] | None = None,
    defaults: Mapping[str, object] | None = None,
    arrays: bool = False,
) -> Callable[[_Function], _Function]:
    """Register a function for ProgramDesc's ops `names` and PIR's ops `pir`. Stack it where spellings differ.

    `inputs` and `outputs` give slot names to PIR's operands and results, in order. Use ProgramDesc's names, and for
    an operand that is an attribute there, the attribute's name. `renames` maps the file's name for an attribute or an
    input slot to the function's, and `defaults` adds attributes that the file does not have. With `arrays`, the
    inputs may be tensor arrays.
    """

    def register(function: _Function) -> _Function:
        entry = Entry(function, tuple(inputs.split()), tuple(outputs.split()), renames or {}, defaults or {}, arrays)
        for key in [*((False, name) for name in names.split()), *((True, name) for name in pir.split())]:
            if ENTRIES.setdefault(key, entry) is not entry:
                raise AssertionError(f"{key[1]} has two lowering entries")
        return function

    return register


def find_entry(type_: str, is_pir: bool) -> Entry | None:
    """An in-place PIR op, whose name ends in an underscore, shares the entry of the plain one."""
    return ENTRIES.get((is_pir, type_)) or (ENTRIES.get((True, type_.removesuffix("_"))) if is_pir else None)


def _name_slots(slots: Slots, names: tuple[str, ...]) -> Slots:
    named = {str(position): name for position, name in enumerate(names)}
    return {named.get(slot, slot): variables for slot, variables in slots.items()}
