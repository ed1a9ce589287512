"""Values and their types."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from oarlock.errors import TooLargeError
from oarlock.program.sizes import Shape, Size, product

Array: TypeAlias = NDArray[Any]
DType: TypeAlias = np.dtype[Any]

BOOL, INT32, INT64, FLOAT32 = (np.dtype(name) for name in ("bool", "int32", "int64", "float32"))
MAX_RANK = 9
MAX_EXTENT = 1 << 32
"""For tensors that take no memory, being empty or broadcast: their non-zero sizes multiply to less than this."""


@dataclass(frozen=True)
class Type:
    """A tensor's element type and shape. For a tensor array (`is_array`), the shape only gives its tensors' rank."""

    dtype: DType
    shape: Shape
    is_array: bool = False

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def count(self) -> Size:
        return product(self.shape)

    def __str__(self) -> str:
        return f"{'array of ' * self.is_array}{self.dtype}{describe_shape(self.shape)}"


@dataclass(frozen=True, eq=False)
class Value:
    """An op's output, a block's parameter, or a constant if it has `data`. It never changes.

    `contents` is an array of sizes, for a small tensor of whole numbers that InferShape can compute by itself.
    """

    type: Type
    name: str = ""
    data: Array | None = field(default=None, repr=False)
    contents: Array | None = field(default=None, repr=False)

    @property
    def dtype(self) -> DType:
        return self.type.dtype

    @property
    def shape(self) -> Shape:
        return self.type.shape

    @property
    def rank(self) -> int:
        return len(self.type.shape)


def constant(data: object, dtype: DType | None = None, name: str = "") -> Value:
    """A value that is the same for every request. It belongs to no block and may be used in any."""
    array = np.asarray(data, dtype)
    return Value(Type(array.dtype, array.shape), name, data=array)


def bound_empty(what: str, shape: Sequence[int]) -> None:
    if math.prod(filter(None, shape)) >= MAX_EXTENT:
        raise TooLargeError(f"{what} of shape {list(shape)} is too large, although it is empty")


def describe_shape(shape: Sequence[Size]) -> str:
    return f"[{', '.join(str(size) if isinstance(size, int) else '?' for size in shape)}]"
