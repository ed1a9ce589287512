"""A Paddle program as its file describes it, in terms common to both formats.

Variables have names and may be written many times, as in ProgramDesc. PIR's numbered values are given names, and
its positional operands and results stand in slots named "0", "1" and so on.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeAlias

Slots: TypeAlias = Mapping[str, tuple[str, ...]]

MAX_NESTING = 16


@dataclass(frozen=True)
class Variable:
    """What the file declares. `dtype` is Paddle's name for it, and `length` that of a PIR list of tensors.

    A list of one tensor has that tensor's `shape`.
    """

    dtype: str = ""
    shape: tuple[int, ...] = ()
    is_array: bool = False
    is_ragged: bool = False
    length: int | None = None


@dataclass(frozen=True)
class PaddleOp:
    """An attribute is a bool, a number, a string or a tuple of those. One that names tensors is among the inputs.

    `layer` is the path of the Python layer that made the op, if the file has it.
    """

    type: str
    inputs: Slots
    outputs: Slots
    attributes: Mapping[str, object]
    blocks: tuple[PaddleBlock, ...] = ()
    layer: str = ""

    @property
    def main_output(self) -> tuple[str, ...]:
        """The one variable to call the op by, unless it writes none."""
        slots = (self.outputs.get(slot) for slot in ("Out", "Y", "Output", *self.outputs))
        return next(filter(None, slots), ())[:1]

    @property
    def reads(self) -> list[str]:
        return [name for names in self.inputs.values() for name in names]

    @property
    def writes(self) -> list[str]:
        return [name for names in self.outputs.values() for name in names]

    def walk(self) -> Iterator[PaddleOp]:
        """The op itself, and those in its blocks."""
        yield self
        for block in self.blocks:
            yield from block.walk()


@dataclass(frozen=True)
class PaddleBlock:
    """`variables` are its own, and hide outer ones of the same name. Only PIR has `arguments` and `results`."""

    ops: tuple[PaddleOp, ...]
    variables: Mapping[str, Variable]
    arguments: tuple[str, ...] = ()
    results: tuple[str, ...] = ()

    def walk(self) -> Iterator[PaddleOp]:
        for op in self.ops:
            yield from op.walk()


@dataclass(frozen=True)
class PaddleProgram:
    """`inputs`, `outputs` and `labels` map public names to variables. Only a training program has no outputs."""

    path: Path
    is_pir: bool
    body: PaddleBlock
    parameters: Mapping[str, Variable]
    inputs: Mapping[str, str]
    outputs: tuple[tuple[str, str], ...]
    labels: Mapping[str, str] = field(default_factory=dict)
    is_translated: bool = False
    """Whether it is PIR that Paddle 3 made of a ProgramDesc."""
