"""The value that each of Paddle's variables holds while a block is being lowered."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Container
from dataclasses import dataclass, field
from typing import TypeAlias

from oarlock.errors import ModelError
from oarlock.formats.dtypes import numpy_dtype
from oarlock.formats.records import PaddleBlock, Variable
from oarlock.ops.arrays import NewArray
from oarlock.program.builder import Builder
from oarlock.program.values import Value


@dataclass(frozen=True)
class Binding:
    """One tensor, or any number in a PIR list. A ragged tensor has offsets too."""

    values: tuple[Value, ...]
    offsets: Value | None = None


Bound: TypeAlias = Binding | str
"""A string says why the variable has no value, which matters only if it is read."""


@dataclass
class Shared:
    """What all the scopes of a program have in common.

    `live` holds the variables that any op reads, and `used` those that a supported op reads. `budget` is how many more
    ops may be lowered: a loop's body is lowered several times, and nesting multiplies that.
    """

    is_pir: bool
    is_translated: bool
    live: Container[str]
    used: set[str]
    budget: int
    unsupported: set[Value] = field(default_factory=set)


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
