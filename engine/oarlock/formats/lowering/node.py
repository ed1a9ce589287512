"""One Paddle op, as a lowering entry sees it."""

import math
import reprlib
from collections.abc import Collection
from typing import Any, NoReturn

from oarlock.errors import ModelError
from oarlock.formats.dtypes import dtype_name, numpy_dtype
from oarlock.formats.lowering.namespace import Namespace
from oarlock.formats.records import PaddleOp
from oarlock.ops.movement import Reshape
from oarlock.program.sizes import Expr, Shape, Size
from oarlock.program.values import DType, Value


class Node:
    """Whatever is missing or of the wrong kind raises ModelError, which marks the op as unsupported.

    Paddle lets many settings be an attribute, a tensor or a list of tensors. The methods that take `name, *slots`
    use the first of the `slots` that is filled, else a tensor in the attribute's place, else the attribute, else
    the `default`.
    """

    def __init__(self, namespace: Namespace, op: PaddleOp) -> None:
        self.namespace, self.record = namespace, op
        self.type = op.type.removesuffix("_")
        self.is_pir = namespace.shared.is_pir
        self.attributes = op.attributes
        self.builder = namespace.builder
        self.emit, self.emit_all = namespace.builder.emit, namespace.builder.emit_all
        self.output_offsets: dict[str, tuple[Value | None, ...]] = {}

    def has(self, name: str) -> bool:
        """Whether an input slot is filled, or an attribute is present."""
        return name in self.record.inputs or name in self.attributes

    def inputs(self, slot: str = "X") -> list[Value]:
        return [value for name in self.record.inputs.get(slot, ()) for value in self.namespace.binding(name).values]

    def optional(self, slot: str) -> Value | None:
        return self.input(slot) if self.inputs(slot) else None

    def input(self, slot: str = "X") -> Value:
        if len(values := self.inputs(slot)) != 1:
            raise ModelError(f"its input {slot} must be one tensor, not {len(values)}")
        return values[0]

    def output_count(self, slot: str = "Out") -> int:
        """How many tensors the file expects in an output slot: 0 if it leaves the slot out."""
        lengths = (self.namespace.declared(name).length for name in self.record.outputs.get(slot, ()))
        return sum(1 if length is None else length for length in lengths)

    def is_used(self, slot: str) -> bool:
        """Whether anything reads an output, so that an optional one need be built only then."""
        return not self.namespace.shared.used.isdisjoint(self.record.outputs.get(slot, ()))

    def optional_offsets(self, slot: str = "X") -> Value | None:
        names = self.record.inputs.get(slot)
        return self.namespace.binding(names[0]).offsets if names else None

    def offsets(self, slot: str = "X") -> Value:
        """Where each sequence of a ragged (LoD) input starts, and the last one ends: an INT64 vector."""
        if (offsets := self.optional_offsets(slot)) is None:
            raise ModelError(f"its input {slot} must be a ragged (LoD) tensor")
        return offsets

    def set_offsets(self, slot: str, *offsets: Value | None) -> None:
        """One for each tensor in the slot. By default an output has the offsets of the first ragged input."""
        self.output_offsets[slot] = offsets

    def sizes(self, name: str, *slots: str, default: Shape | None = None) -> Shape:
        """Whole numbers that may depend on the request."""
        if slot := next(filter(self.inputs, (*slots, name)), None):
            return tuple(size for tensor in self._of_known_length(slot) for size in self.builder.sizes(tensor))
        return tuple(item if isinstance(item, Expr) else self._whole(name, item) for item in self._items(name, default))

    def size(self, name: str, *slots: str, default: Size | None = None) -> Size:
        if len(tensors := self._tensors(name, slots)) == 1:
            sizes = self.builder.sizes(self._with_length(tensors[0], 1))
        else:
            sizes = self.sizes(name, *slots, default=None if default is None else (default,))
        return sizes[0] if len(sizes) == 1 else self._refuse(name, "one number")

    def integers(self, name: str, *slots: str, default: tuple[int, ...] | None = None) -> tuple[int, ...]:
        return tuple(self._whole(name, item) for item in self._constants(name, slots, default))

    def integer(self, name: str, *slots: str, default: int | None = None) -> int:
        return self._whole(name, self.number(name, *slots, default=default))

    def numbers(self, name: str, *slots: str, default: tuple[float, ...] | None = None) -> tuple[float, ...]:
        """Integers stay integers, so that large ones keep their value."""
        items = self._constants(name, slots, default)
        return items if all(isinstance(item, int | float) for item in items) else self._refuse(name, "numbers")

    def number(self, name: str, *slots: str, default: float | None = None) -> float:
        numbers = self.numbers(name, *slots, default=None if default is None else (default,))
        return numbers[0] if len(numbers) == 1 else self._refuse(name, "one number")

    def scalar(self, name: str, *slots: str, default: float | None = None) -> float | Value:
        """A number if it is known at load, or else the tensor that will hold it."""
        tensors = self._tensors(name, slots)
        if len(tensors) == 1 and tensors[0].data is None:
            return tensors[0]
        return self.number(name, *slots, default=default)

    def flag(self, name: str, *slots: str, default: bool = False) -> bool:
        return bool(self.number(name, *slots, default=default))

    def text(self, name: str, *, default: str | None = None, choices: Collection[str] | None = None) -> str:
        """An empty string counts as absent."""
        text = self.attributes.get(name) or default
        if not isinstance(text, str) or (choices is not None and text not in choices):
            self._refuse(name, "text" if choices is None else f"one of {', '.join(choices)}")
        return str(text)

    def dtype(self, name: str = "dtype", *, default: DType | None = None) -> DType:
        """Paddle writes -1 or "undefined" to mean the default."""
        spelling = self.attributes.get(name, -1)
        if spelling in (-1, "", "undefined", "Undefined", "Undefined(ALL_DTYPE)"):
            return self._refuse(name, "an element type") if default is None else default
        return numpy_dtype(dtype_name(spelling) if isinstance(spelling, int) else str(spelling))

    def _tensors(self, name: str, slots: tuple[str, ...]) -> list[Value]:
        return next(filter(None, map(self.inputs, (*slots, name))), [])

    def _of_known_length(self, slot: str) -> list[Value]:
        """Each tensor of a list holds one size. A lone one, even in a PIR list, holds as many as the file declares."""
        tensors, declared = self.inputs(slot), self.namespace.declared(self.record.inputs[slot][0])
        is_list = len(tensors) > 1 or slot.endswith("List")
        length = 1 if is_list or min(declared.shape, default=1) < 0 else math.prod(declared.shape)
        return [self._with_length(tensor, length) for tensor in tensors]

    def _with_length(self, tensor: Value, length: int) -> Value:
        """If the tensor's size is open, as an input's is, the reshape checks it on each request."""
        return tensor if isinstance(tensor.type.count, int) else self.emit(Reshape((length,)), tensor)

    def _constants(self, name: str, slots: tuple[str, ...], default: tuple[Any, ...] | None) -> tuple[Any, ...]:
        if not (tensors := self._tensors(name, slots)):
            return self._items(name, default)
        arrays = [tensor.data for tensor in tensors if tensor.data is not None]
        if len(arrays) < len(tensors):
            raise ModelError(f"its {name} is computed at run time, and must be a constant")
        return tuple(item for array in arrays for item in array.ravel().tolist())

    def _items(self, name: str, default: tuple[Any, ...] | None) -> tuple[Any, ...]:
        # An empty list of tensors in PIR is an operand, but leaves no tensor.
        absent = () if default is None and name in self.record.inputs else default
        if (value := self.attributes.get(name, absent)) is None:
            raise ModelError(f"it lacks the attribute {name}")
        return value if isinstance(value, tuple) else (value,)

    def _whole(self, name: str, item: Any) -> int:
        if isinstance(item, float) and item.is_integer():
            item = int(item)
        return int(item) if isinstance(item, int) and abs(item) <= 2**63 else self._refuse(name, "whole numbers")

    def _refuse(self, name: str, expected: str) -> NoReturn:
        found = f", not {reprlib.repr(self.attributes[name])}" if name in self.attributes else ""
        raise ModelError(f"its {name} must be {expected}{found}")
