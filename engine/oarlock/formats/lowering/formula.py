"""Lets an entry that composes core operators be written as NumPy would be: `(x[..., :2] * 2 - 1).value`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from types import EllipsisType
from typing import TypeAlias

import numpy as np

from oarlock.errors import ModelError
from oarlock.formats.lowering.node import Node
from oarlock.ops.creation import Range
from oarlock.ops.elementwise import Binary, Cast, Unary, Where
from oarlock.ops.expectations import Shaped
from oarlock.ops.movement import Concat, Expand, Reshape, Slice, Squeeze, Transpose
from oarlock.program.builder import Builder
from oarlock.program.operator import Operator
from oarlock.program.sizes import Expr, Shape, Size
from oarlock.program.values import Array, DType, Value, constant

Operand: TypeAlias = "Term | Array | Expr | float"
Index: TypeAlias = int | slice | EllipsisType | None


@dataclass(frozen=True)
class Term:
    """A value, and the builder that emits what is done to it. Numbers, arrays and sizes take the term's type."""

    builder: Builder
    value: Value

    @staticmethod
    def of(op: Node, slot: str = "X", *shape: Size | None) -> Term:
        """An input. If `shape` is given the input must have it, where None allows any size."""
        term = Term(op.builder, op.input(slot))
        return term.expect(f"its input {slot}", *shape) if shape else term

    @property
    def shape(self) -> Shape:
        return self.value.shape

    @property
    def rank(self) -> int:
        return self.value.rank

    def apply(self, operator: Operator, *others: Operand) -> Term:
        (only,) = self.apply_all(operator, *others)
        return only

    def apply_all(self, operator: Operator, *others: Operand) -> list[Term]:
        outputs = self.builder.emit_all(operator, self.value, *(self.like(other).value for other in others))
        return [Term(self.builder, output) for output in outputs]

    def expect(self, name: str, *shape: Size | None) -> Term:
        is_certain = len(shape) == self.rank and all(a in (None, b) for a, b in zip(shape, self.shape, strict=True))
        return self if is_certain else self.apply(Shaped(name, shape))

    def like(self, operand: Operand) -> Term:
        if isinstance(operand, Term):
            return operand
        if isinstance(operand, Expr):
            return Term(self.builder, self.builder.tensor([operand], self.value.dtype, ()))
        with np.errstate(all="ignore"):
            return Term(self.builder, constant(np.asarray(operand).astype(self.value.dtype)))

    def vector(self, *sizes: Size) -> Term:
        return Term(self.builder, self.builder.tensor(sizes, self.value.dtype))

    def filled(self, number: float, *shape: Size) -> Term:
        return self.like(number).expand(*shape)

    def range(self, count: Size) -> Term:
        return Term(self.builder, self.builder.emit(Range(count, self.value.dtype)))

    def unary(self, kind: str, a: float = 0.0, b: float = 0.0) -> Term:
        return self.apply(Unary(kind, a, b))

    def binary(self, kind: str, other: Operand) -> Term:
        return self.apply(Binary(kind), other)

    def where(self, condition: Term, otherwise: Operand) -> Term:
        return condition.apply(Where(), self, self.like(otherwise))

    def cast(self, dtype: DType) -> Term:
        return self if self.value.dtype == dtype else self.apply(Cast(dtype))

    def reshape(self, *shape: Size) -> Term:
        return self if shape == self.shape else self.apply(Reshape(shape))

    def flatten(self) -> Term:
        return self.reshape(self.value.type.count)

    def expand(self, *shape: Size) -> Term:
        return self if shape == self.shape else self.apply(Expand(shape))

    def transpose(self, *axes: int) -> Term:
        return self if axes == tuple(range(self.rank)) else self.apply(Transpose(axes))

    def move_axis(self, source: int, target: int) -> Term:
        if not all(-self.rank <= axis < self.rank for axis in (source, target)):
            raise ModelError(f"{self.value.type} has too few axes")
        axes = list(range(self.rank))
        axes.insert(target % self.rank, axes.pop(source))
        return self.transpose(*axes)

    def pad(self, axis: int, before: Size, after: Size) -> Term:
        """With zeros."""
        head, tail = (self.filled(0, *self.shape[:axis], size, *self.shape[axis + 1 :]) for size in (before, after))
        return concat([head] * (before != 0) + [self] + [tail] * (after != 0), axis)

    def __getitem__(self, key: Index | tuple[Index, ...]) -> Term:
        items = key if isinstance(key, tuple) else (key,)
        skipped = self.rank - sum(isinstance(item, int | slice) for item in items)
        if skipped < 0:
            raise ModelError(f"{self.value.type} has too few axes")
        term, axis = self, 0
        for item in items:
            if item is None:
                term = term.reshape(*term.shape[:axis], 1, *term.shape[axis:])
            elif isinstance(item, int):
                term = term.apply(Slice(axis, item, item + 1 or term.shape[axis])).apply(Squeeze((axis,)))
            elif isinstance(item, slice) and item != slice(None):
                start, end = 0 if item.start is None else item.start, item.stop
                term = term.apply(Slice(axis, start, term.shape[axis] if end is None else end, item.step or 1))
            axis += skipped if item is Ellipsis else 0 if isinstance(item, int) else 1
        return term

    def __add__(self, other: Operand) -> Term:
        return self.binary("add", other)

    def __sub__(self, other: Operand) -> Term:
        return self.binary("sub", other)

    def __mul__(self, other: Operand) -> Term:
        return self.binary("mul", other)

    def __truediv__(self, other: Operand) -> Term:
        return self.binary("div", other)


def concat(terms: Sequence[Term], axis: int) -> Term:
    first, *others = terms
    return first.apply(Concat(axis % max(first.rank, 1)), *others) if others else first


def stack(terms: Sequence[Term], axis: int) -> Term:
    return concat([term[..., None].move_axis(-1, axis) for term in terms], axis)
