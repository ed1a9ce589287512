"""Operators and indexing for the functions of `tensors`, so that long compositions read as formulas."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from types import EllipsisType
from typing import TypeAlias

import numpy as np

from oarlock.formats.lowering import tensors
from oarlock.formats.lowering.node import Node
from oarlock.ops.expectations import shape_condition
from oarlock.program.operator import Operator
from oarlock.program.sizes import Expr, Shape, Size
from oarlock.program.values import Array, DType, Value, constant

Operand: TypeAlias = "Term | Array | Expr | float"
Index: TypeAlias = int | slice | EllipsisType | None


@dataclass(frozen=True)
class Term:
    """A value in the lowering of an op. Numbers, arrays and sizes that meet it take its element type."""

    op: Node
    value: Value

    @staticmethod
    def of(op: Node, slot: str = "X", *shape: Size | None) -> Term:
        """An input. If `shape` is given the input must have it, where None allows any size."""
        term = Term(op, op.input(slot))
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
        outputs = self.op.emit_all(operator, self.value, *(self.like(other).value for other in others))
        return [Term(self.op, output) for output in outputs]

    def expect(self, name: str, *wanted: Size | None) -> Term:
        shape, condition, message = shape_condition(name, self.value.type, wanted)
        return Term(self.op, tensors.require(self.op, self.value, condition, message, shape, self.shape)).reshape(
            *shape
        )

    def like(self, operand: Operand) -> Term:
        if isinstance(operand, np.ndarray):
            with np.errstate(all="ignore"):
                return Term(self.op, constant(operand.astype(self.value.dtype)))
        return (
            operand if isinstance(operand, Term) else Term(self.op, tensors.tensor(self.op, operand, self.value.dtype))
        )

    def vector(self, *sizes: Size) -> Term:
        return Term(self.op, self.op.builder.tensor(sizes, self.value.dtype))

    def filled(self, number: float, *shape: Size) -> Term:
        return self.like(number).expand(*shape)

    def range(self, count: Size) -> Term:
        return Term(self.op, tensors.arange(self.op, count, self.value.dtype))

    def unary(self, kind: str, a: float = 0.0, b: float = 0.0) -> Term:
        return Term(self.op, tensors.unary(self.op, kind, self.value, a, b))

    def binary(self, kind: str, other: Operand) -> Term:
        return Term(self.op, tensors.binary(self.op, kind, self.value, self.like(other).value))

    def where(self, condition: Term, otherwise: Operand) -> Term:
        return Term(self.op, tensors.where(self.op, condition.value, self.value, self.like(otherwise).value))

    def cast(self, dtype: DType) -> Term:
        return Term(self.op, tensors.cast(self.op, self.value, dtype))

    def reshape(self, *shape: Size) -> Term:
        return Term(self.op, tensors.reshape(self.op, self.value, shape))

    def flatten(self) -> Term:
        return self.reshape(self.value.type.count)

    def expand(self, *shape: Size) -> Term:
        return Term(self.op, tensors.expand(self.op, self.value, shape))

    def transpose(self, *axes: int) -> Term:
        return Term(self.op, tensors.transpose(self.op, self.value, axes))

    def move_axis(self, source: int, destination: int) -> Term:
        return Term(self.op, tensors.move_axis(self.op, self.value, source, destination))

    def pad(self, axis: int, before: Size, after: Size) -> Term:
        """With zeros."""
        head, tail = (self.filled(0, *tensors.replaced(self.shape, axis, size)) for size in (before, after))
        return concat([head] * (before != 0) + [self] + [tail] * (after != 0), axis)

    def __getitem__(self, key: Index | tuple[Index, ...]) -> Term:
        """As NumPy's basic indexing, with positive steps."""
        items = key if isinstance(key, tuple) else (key,)
        named = sum(isinstance(item, int | slice) for item in items)
        op, x, axis = self.op, tensors.with_rank(self.value, named), 0
        for item in items:
            if item is None:
                x = tensors.reshape(op, x, (*x.shape[:axis], 1, *x.shape[axis:]))
            elif isinstance(item, int):
                x = tensors.drop(op, tensors.narrow(op, x, axis, item, item + 1 or tensors.END), [axis])
            elif isinstance(item, slice):
                start, end = 0 if item.start is None else item.start, tensors.END if item.stop is None else item.stop
                x = tensors.narrow(op, x, axis, start, end, item.step or 1)
            axis += self.rank - named if item is Ellipsis else 0 if isinstance(item, int) else 1
        return Term(op, x)

    def __add__(self, other: Operand) -> Term:
        return self.binary("add", other)

    def __sub__(self, other: Operand) -> Term:
        return self.binary("sub", other)

    def __mul__(self, other: Operand) -> Term:
        return self.binary("mul", other)

    def __truediv__(self, other: Operand) -> Term:
        return self.binary("div", other)


def concat(terms: Sequence[Term], axis: int) -> Term:
    op = terms[0].op
    return Term(op, tensors.concat(op, [term.value for term in terms], tensors.position(axis, terms[0].rank)))


def stack(terms: Sequence[Term], axis: int) -> Term:
    return concat([term[..., None].move_axis(-1, axis) for term in terms], axis)
