"""NumPy's vocabulary on a program's values. Each function emits core operators, or none if it would change nothing."""

from collections.abc import Sequence
from typing import Literal, TypeAlias

import numpy as np

from oarlock.errors import ModelError
from oarlock.formats.lowering.node import Node
from oarlock.ops.creation import Range
from oarlock.ops.elementwise import Binary, Cast, Unary, Where
from oarlock.ops.indexing import Gather
from oarlock.ops.movement import Checked, Concat, Expand, Reshape, Slice, Squeeze, Transpose
from oarlock.ops.reduction import Reduce
from oarlock.program.rules import Detail, Rules
from oarlock.program.sizes import Expr, Shape, Size, hint, is_declared
from oarlock.program.values import BOOL, FLOAT32, INT64, DType, Value, constant

Operand: TypeAlias = Value | float | Expr
Reduction: TypeAlias = Literal["sum", "mean", "prod", "max", "min"]

END = 2**63 - 1
"""As a slice's bound, the end of any axis."""


def position(axis: int, rank: int) -> int:
    """An axis counted from the front. Paddle lets a scalar pass for a vector here."""
    if not -max(rank, 1) <= axis < max(rank, 1):
        raise ModelError(f"a tensor with {rank} axes has no axis {axis}")
    return axis % max(rank, 1)


def with_rank(x: Value, least: int, most: int | None = None) -> Value:
    if x.rank < least or (most is not None and x.rank > most):
        raise ModelError(f"an input of {x.type} has too {'few' if x.rank < least else 'many'} axes")
    return x


def replaced(shape: Shape, axis: int, *sizes: Size) -> Shape:
    return (*shape[:axis], *sizes, *shape[axis + 1 :])


def declared_sizes(what: str, sizes: Shape) -> tuple[int, ...]:
    """For sizes that must be known at load. An input's are symbols, so the caller must require these numbers."""
    if not all(map(is_declared, sizes)):
        raise ModelError(f"{what} must have a fixed size")
    return tuple(map(hint, sizes))


def broadcast_shape(*values: Value) -> Shape:
    """Adds no guards: the op that broadcasts to this shape checks the sizes."""
    return Rules().broadcast(*(value.shape for value in values))


def as_declared(op: Node, x: Value, slot: str = "Out") -> Value:
    """Before 2.5 Paddle had no scalars, and what follows in such a program was written for a vector of one."""
    names = op.record.outputs.get(slot)
    is_vector = names and not op.is_pir and op.namespace.declared(names[0]).shape == (1,)
    return reshape(op, x, (1,)) if x.rank == 0 and is_vector else x


def require(op: Node, x: Value, condition: Size, message: str, *details: Detail) -> Value:
    return x if condition == 1 else op.emit(Checked(condition, message, details), x)


def tensor(op: Node, x: Operand, dtype: DType) -> Value:
    """Numbers are converted as in C, and stop at the ends of an integer type's range."""
    if isinstance(x, Value):
        return cast(op, x, dtype)
    if isinstance(x, Expr):
        return op.builder.tensor([x], dtype, ())
    if dtype.kind in "iu":
        x = int(min(max(x, np.iinfo(dtype).min), np.iinfo(dtype).max)) if x == x else 0
    with np.errstate(over="ignore"):
        return constant(x, dtype)


def cast(op: Node, x: Value, dtype: DType) -> Value:
    return x if x.dtype == dtype else op.emit(Cast(dtype), x)


def floating(op: Node, x: Value) -> Value:
    return x if x.dtype.kind == "f" else cast(op, x, FLOAT32)


def promote(op: Node, *operands: Operand) -> list[Value]:
    """All in the type of the widest tensor, where any float is wider than any integer."""
    dtypes = (x.dtype for x in operands if isinstance(x, Value))
    dtype = max(dtypes, key=lambda dtype: ("buif".index(dtype.kind), dtype.itemsize), default=INT64)
    return [tensor(op, x, dtype) for x in operands]


def unary(op: Node, kind: str, x: Value, a: float = 0.0, b: float = 0.0) -> Value:
    return op.emit(Unary(kind, a, b), floating(op, x))


def binary(op: Node, kind: str, x: Operand, y: Operand) -> Value:
    return op.emit(Binary(kind), *promote(op, x, y))


def affine(op: Node, x: Value, factor: Operand, term: Operand = 0) -> Value:
    """x * factor + term, in the type of x."""
    if factor == 1 and term == 0:
        return x
    if isinstance(factor, int | float) and isinstance(term, int | float) and x.dtype.kind == "f":
        # Whole numbers keep a size that was cast to a float within InferShape's reach.
        is_size = x.contents is not None and float(factor).is_integer() and float(term).is_integer()
        if not is_size:
            return unary(op, "affine", x, factor, term)
    if factor != 1:
        x = binary(op, "mul", x, tensor(op, factor, x.dtype))
    return x if term == 0 else binary(op, "add", x, tensor(op, term, x.dtype))


def where(op: Node, condition: Value, x: Operand, y: Operand) -> Value:
    return op.emit(Where(), cast(op, condition, BOOL), *promote(op, x, y))


def reshape(op: Node, x: Value, shape: Sequence[Size]) -> Value:
    return x if x.shape == tuple(shape) else op.emit(Reshape(tuple(shape)), x)


def ravel(op: Node, x: Value) -> Value:
    return reshape(op, x, (x.type.count,))


def widen(op: Node, x: Value, before: int = 0, after: int = 0) -> Value:
    """With so many more axes of size 1."""
    return reshape(op, x, (*[1] * before, *x.shape, *[1] * after))


def drop(op: Node, x: Value, axes: Sequence[int]) -> Value:
    """Without these axes, which must have size 1."""
    return op.emit(Squeeze(tuple(axes)), x) if axes else x


def transpose(op: Node, x: Value, axes: Sequence[int]) -> Value:
    return x if list(axes) == list(range(x.rank)) else op.emit(Transpose(tuple(axes)), x)


def move_axis(op: Node, x: Value, source: int, destination: int) -> Value:
    axes = list(range(with_rank(x, 1).rank))
    axes.insert(position(destination, x.rank), axes.pop(position(source, x.rank)))
    return transpose(op, x, axes)


def expand(op: Node, x: Value, shape: Sequence[Size]) -> Value:
    return x if x.shape == tuple(shape) else op.emit(Expand(tuple(shape)), x)


def fill(op: Node, shape: Sequence[Size], value: Operand, dtype: DType) -> Value:
    return expand(op, reshape(op, tensor(op, value, dtype), ()), shape)


def narrow(op: Node, x: Value, axis: int, start: Size = 0, end: Size = END, step: int = 1) -> Value:
    return x if (start, end, step) == (0, END, 1) else op.emit(Slice(axis, start, end, step), x)


def flip(op: Node, x: Value, axis: int) -> Value:
    return narrow(op, x, axis, END, -END, -1)


def concat(op: Node, parts: Sequence[Value], axis: int) -> Value:
    return parts[0] if len(parts) == 1 else op.emit(Concat(axis), *promote(op, *parts))


def arange(op: Node, count: Size, dtype: DType = INT64, after: int = 0) -> Value:
    """0 up to `count`, followed by so many axes of size 1."""
    return widen(op, op.emit(Range(count, dtype)), after=after)


def gather(op: Node, x: Value, indices: Value, axis: int = 0) -> Value:
    return op.emit(Gather(axis), x, indices)


def reduce(op: Node, kind: Reduction, x: Value, axes: Sequence[int], *, keep: bool = True) -> Value:
    if not axes or not x.rank:
        return x
    reduced = op.emit(Reduce(kind, tuple(sorted(axes))), x)
    return reduced if keep else drop(op, reduced, sorted(axes))
