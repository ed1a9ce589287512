"""What a backend's launchers work with. A launcher runs once, at load, and describes an op's kernel launches."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, Protocol, TypeAlias

from oarlock.planning.structs import Struct
from oarlock.program.graph import Op
from oarlock.program.layout import Layout, Order
from oarlock.program.operator import Operator
from oarlock.program.rules import Rules
from oarlock.program.sizes import Shape, Size
from oarlock.program.values import Array, DType, Type, Value
from oarlock.runtime.memory import Region, Space
from oarlock.runtime.stream import Function

Fit: TypeAlias = Literal["dense", "pitched", "any"]
"""Which strides a kernel copes with: those of a dense tensor; those too with gaps between the runs of the innermost
axis, as in a slice of channels (see `Layout.pitch`); or any at all, zero and negative ones included."""


@dataclass(eq=False)
class Buffer:
    """Bytes that a segment uses: part of its arena, unless they are `fixed` at load or hold an `imported` value."""

    space: Space
    size: Size = 0
    fixed: Region | None = None
    imported: Value | None = None
    first_use: float = float("inf")
    last_use: float = -1


@dataclass(frozen=True)
class Address:
    buffer: Buffer
    offset: Size = 0

    def __add__(self, nbytes: Size) -> Address:
        return Address(self.buffer, self.offset + nbytes)


@dataclass(frozen=True)
class View:
    buffer: Buffer
    dtype: DType
    layout: Layout

    @property
    def shape(self) -> Shape:
        return self.layout.shape

    @property
    def strides(self) -> Shape:
        return self.layout.strides

    @property
    def address(self) -> Address:
        return Address(self.buffer, self.layout.offset * self.dtype.itemsize)

    def with_layout(self, layout: Layout) -> View:
        return replace(self, layout=layout)

    def broadcast(self, shape: Shape) -> View:
        return self.with_layout(self.layout.broadcast(shape))

    def fits(self, order: Order, fit: Fit) -> bool:
        return (
            fit == "any" or self.layout.is_dense(order) or (fit == "pitched" and self.layout.pitch(order) is not None)
        )


class Kernels(Protocol):
    """The segment being planned. All addresses are on the side, host or device, where the op runs."""

    status: Address
    """The `status_address` of whichever stream runs the segment."""
    chip: Any
    """The backend's `chip`."""

    def read(self, value: Value, order: Order | None = None, fit: Fit = "dense") -> View:
        """An input with the strides that it has. If those do not fit the order that is given, a copy."""

    def write(self, value: Value, order: Order | None = None, fit: Fit = "dense") -> View:
        """Room for an output. A looser fit lets it be written straight into a concatenation."""

    def update(self, op: Op, order: Order | None = None) -> View:
        """The output of an Update, holding its first input: the same memory if nothing else reads that, or a copy."""

    def order(self, value: Value) -> Order:
        """The order that `write` uses by default."""

    def scratch(self, nbytes: Size) -> Address:
        """Memory that lasts until the op is done."""

    def constant(self, array: Array) -> Address:
        """Store an array, packed weights for example, for as long as the model is loaded."""

    def launch(
        self,
        function: Size,
        struct: Struct,
        fields: Mapping[str, Any],
        grid: Sequence[Size] = (),
        block: Sequence[Size] = (),
        shared_bytes: Size = 0,
    ) -> None:
        """See `Struct.words` for the fields. Axes of the grid and block that are left out are 1."""


Launcher: TypeAlias = Callable[[Kernels, Op, Any], None]
"""Takes the segment, the op and the op's operator."""


class Launchers:
    """A backend's launchers. An op gets the first registered one that accepts it, or else runs its reference."""

    def __init__(self) -> None:
        self._entries: dict[type[Operator], list[tuple[Callable[[Op], bool], Launcher]]] = {}

    def register(
        self, *operators: type[Operator], when: Callable[[Op], bool] = lambda op: True
    ) -> Callable[[Launcher], Launcher]:
        def add(launcher: Launcher) -> Launcher:
            for operator in operators:
                self._entries.setdefault(operator, []).append((when, launcher))
            return launcher

        return add

    def find(self, op: Op) -> Launcher | None:
        return next((launcher for when, launcher in self._entries.get(type(op.operator), ()) if when(op)), None)


@dataclass(frozen=True)
class External(Operator):
    """An op that another engine runs, on dense tensors in the backend's own memory."""

    function: Function
    outputs: tuple[Type, ...]
    work: Size

    def infer(self, rules: Rules, *inputs: Type) -> Sequence[Type]:
        return self.outputs

    def flops(self, inputs: Sequence[Type], outputs: Sequence[Type]) -> Size:
        return self.work
