"""Tensor arrays: lists of tensors that loops fill. They live on the host, outside the arenas."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from oarlock.errors import InputError, ModelError
from oarlock.ops.movement import check_axes
from oarlock.program.operator import Dynamic
from oarlock.program.rules import Rules
from oarlock.program.values import INT32, INT64, Array, DType, Type


@dataclass(frozen=True)
class TensorArray:
    """An immutable list. Appending shares `_items` with the shorter array, so that a loop stays linear in its steps."""

    _items: list[Array]
    length: int = 0

    @property
    def items(self) -> list[Array]:
        return self._items[: self.length]

    def read(self, index: int) -> Array:
        if not -self.length <= index < self.length:
            raise InputError(f"index {index} is out of range for an array of {self.length} tensors")
        return self._items[index % self.length]

    def written(self, index: int, tensor: Array) -> TensorArray:
        if not 0 <= index <= self.length:
            raise InputError(f"index {index} is out of range for an array of {self.length} tensors")
        items = self._items if index == len(self._items) else self.items
        items[index : index + 1] = [tensor]
        return TensorArray(items, len(items))


def array_type(dtype: DType, rank: int) -> Type:
    return Type(dtype, (0,) * rank, is_array=True)


def _check_array(type_: Type) -> Type:
    if not type_.is_array:
        raise ModelError(f"a tensor array is expected, not {type_}")
    return type_


def _check_index(rules: Rules, index: Type) -> None:
    if index.is_array or index.dtype.kind != "i":
        raise ModelError(f"an array's index must be an integer, not {index}")
    rules.same(index.count, 1, "an array's index must be one number, not of shape {}", index.shape)


@dataclass(frozen=True)
class NewArray(Dynamic):
    """An array of its inputs. An empty one has a nominal type, which the first write replaces."""

    dtype: DType
    rank: int = 1

    def infer(self, rules: Rules, *inputs: Type) -> Type:
        return array_type(inputs[0].dtype, inputs[0].rank) if inputs else array_type(self.dtype, self.rank)

    def reference(self, *inputs: Array) -> Any:
        return TensorArray([tensor.copy() for tensor in inputs], len(inputs))


@dataclass(frozen=True)
class ArrayWrite(Dynamic):
    """Inputs: the array, an index of at most its length, and a tensor. The output is the changed array."""

    def infer(self, rules: Rules, *inputs: Type) -> Type:
        _check_array(inputs[0])
        _check_index(rules, inputs[1])
        if inputs[2].is_array:
            raise ModelError("a tensor array cannot hold another")
        return array_type(inputs[2].dtype, inputs[2].rank)

    def reference(self, *inputs: Any) -> Any:
        array, index, tensor = inputs
        return array.written(index.item(), tensor.copy())


@dataclass(frozen=True)
class ArrayRead(Dynamic):
    """Inputs: the array and an index."""

    def infer(self, rules: Rules, *inputs: Type) -> Type:
        array = _check_array(inputs[0])
        _check_index(rules, inputs[1])
        return Type(array.dtype, tuple(rules.unknown(hint=8) for _ in array.shape))

    def reference(self, *inputs: Any) -> Array:
        tensor: Array = inputs[0].read(inputs[1].item())
        return tensor


@dataclass(frozen=True)
class ArraySlice(Dynamic):
    """Inputs: the array, a start and an end, which mean what they do in Python. With `invert`, the others are kept."""

    invert: bool = False

    def infer(self, rules: Rules, *inputs: Type) -> Type:
        for bound in inputs[1:]:
            _check_index(rules, bound)
        return _check_array(inputs[0])

    def reference(self, *inputs: Any) -> Any:
        items, span = inputs[0].items, slice(inputs[1].item(), inputs[2].item())
        if self.invert:
            del items[span]
        else:
            items = items[span]
        return TensorArray(items, len(items))


@dataclass(frozen=True)
class ArrayLength(Dynamic):
    """The output has no axes."""

    def infer(self, rules: Rules, *inputs: Type) -> Type:
        _check_array(inputs[0])
        return Type(INT64, ())

    def reference(self, *inputs: Any) -> Array:
        return np.array(inputs[0].length)


@dataclass(frozen=True)
class ArrayJoin(Dynamic):
    """Concatenates or stacks the tensors. The second output holds each one's size along the axis."""

    axis: int
    stack: bool

    def infer(self, rules: Rules, *inputs: Type) -> Sequence[Type]:
        array = _check_array(inputs[0])
        joined = Type(array.dtype, tuple(rules.unknown(hint=8) for _ in range(array.rank + self.stack)))
        check_axes([self.axis], replace(joined, is_array=False))
        return joined, Type(INT32, (rules.unknown(hint=8),))

    def reference(self, *inputs: Any) -> Sequence[Array]:
        tensors = inputs[0].items
        if not tensors:
            raise InputError("the tensor array is empty")
        try:
            parts = [np.expand_dims(tensor, self.axis) for tensor in tensors] if self.stack else tensors
            return np.concatenate(parts, self.axis), np.array([part.shape[self.axis] for part in parts])
        except ValueError:
            shapes = sorted({tensor.shape for tensor in tensors})[:4]
            raise InputError(f"tensors of shapes {shapes} cannot be joined along axis {self.axis}") from None
