"""The table of Paddle ops that Oarlock can lower. Each module beside this one adds its family's entries."""

import importlib
import pkgutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias, TypeVar

from oarlock.formats.records import PaddleOp, Slots
from oarlock.program.values import Value

if TYPE_CHECKING:
    from oarlock.formats.lowering.node import Node

Produced: TypeAlias = Value | list[Value] | None
"""What goes in one output slot: a tensor, a list of tensors, or nothing."""
Results: TypeAlias = Produced | tuple[Produced, ...]
"""The first output slot's result, or a tuple in the order of the entry's `outputs`."""
Lowering: TypeAlias = Callable[["Node"], Results]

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


_ENTRIES: dict[tuple[bool, str], Entry] = {}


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
            if _ENTRIES.setdefault(key, entry) is not entry:
                raise AssertionError(f"{key[1]} has two lowering entries")
        return function

    return register


@cache
def entries() -> Mapping[tuple[bool, str], Entry]:
    """By whether the format is PIR, and the op's name."""
    for module in pkgutil.iter_modules([str(Path(__file__).parent)]):
        importlib.import_module(f"{__package__}.{module.name}")
    return _ENTRIES


def find_entry(type_: str, is_pir: bool) -> Entry | None:
    """An in-place PIR op, whose name ends in an underscore, shares the entry of the plain one."""
    return entries().get((is_pir, type_)) or (entries().get((True, type_.removesuffix("_"))) if is_pir else None)


def _name_slots(slots: Slots, names: tuple[str, ...]) -> Slots:
    named = {str(position): name for position, name in enumerate(names)}
    return {named.get(slot, slot): variables for slot, variables in slots.items()}
