"""Ops that combine the elements along some axes."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from oarlock.ops.movement import check_axes
from oarlock.program.operator import ALL, Operator, Rows
from oarlock.program.rules import Rules
from oarlock.program.sizes import at_least
from oarlock.program.values import INT32, Array, Type, Value

_COMBINE = {"sum": np.add, "mean": np.add, "prod": np.multiply, "max": np.maximum, "min": np.minimum}


@dataclass(frozen=True)
class Reduce(Operator):
    """The reduced axes stay, with size 1, and so does the type: `all` and `any` are `min` and `max` of booleans."""

    layout = "follows_inputs"
    separate_axes = ALL

    kind: Literal["sum", "mean", "prod", "max", "min"]
    axes: tuple[int, ...]

    def infer(self, rules: Rules, *inputs: Type) -> Type:
        (x,) = inputs
        check_axes(self.axes, x)
        if self.kind in ("max", "min") and x.dtype.kind != "b":
            for axis in self.axes:
                rules.require(at_least(x.shape[axis], 1), f"shape {{}} is empty, and so has no {self.kind}", x.shape)
        return Type(x.dtype, tuple(1 if axis in self.axes else size for axis, size in enumerate(x.shape)))

    def reference(self, *inputs: Array) -> Array:
        (x,) = inputs
        combine = _COMBINE[self.kind]
        if x.dtype.kind == "b":
            combine = np.logical_and if self.kind in ("min", "prod") else np.logical_or
        wide = np.float64 if x.dtype.kind == "f" and combine is np.add else None
        total: Array = combine.reduce(x, self.axes, dtype=wide, keepdims=True)
        return total / math.prod(x.shape[axis] for axis in self.axes) if self.kind == "mean" else total

    def on_sizes(self, inputs: Sequence[Type], contents: Sequence[Array]) -> Array | None:
        if self.kind not in ("sum", "prod") or inputs[0].dtype.kind == "b":
            return None
        return np.asarray(_COMBINE[self.kind].reduce(contents[0], self.axes, keepdims=True), object)

    def may_be_low(self, inputs: Sequence[Value]) -> Sequence[Value]:
        return () if self.kind in ("sum", "prod") else inputs


@dataclass(frozen=True)
class Softmax(Operator):
    layout = "follows_inputs"
    low_inputs = ALL

    axis: int

    def infer(self, rules: Rules, *inputs: Type) -> Type:
        check_axes([self.axis], inputs[0])
        return inputs[0]

    def reference(self, *inputs: Array) -> Array:
        (x,) = inputs
        powers = np.exp(x - x.max(self.axis, keepdims=True, initial=-np.inf))
        result: Array = powers / powers.sum(self.axis, keepdims=True)
        return result

    def keeps_rows_apart(self, rows: Rows) -> bool:
        return rows.aligned and rows.axis != self.axis


@dataclass(frozen=True)
class Likeliest(Operator):
    """The index of the first greatest element along an axis, and its softmax. The axis stays, with size 1.

    With a NaN along the axis the softmax is NaN, and the index is 0.
    """

    layout = "follows_inputs"
    separate_axes = ALL

    axis: int

    def infer(self, rules: Rules, *inputs: Type) -> Sequence[Type]:
        greatest = Reduce("max", (self.axis,)).infer(rules, *inputs)
        return Type(INT32, greatest.shape), greatest

    def reference(self, *inputs: Array) -> Sequence[Array]:
        (x,) = inputs
        greatest = x.max(self.axis, keepdims=True)
        indices = (x == greatest).argmax(self.axis, keepdims=True)
        return indices, 1 / np.exp(x - greatest).sum(self.axis, keepdims=True)


@dataclass(frozen=True)
class Accumulate(Operator):
    """Running totals along an axis, each including its own element."""

    kind: Literal["sum", "prod", "max", "min", "logsumexp"]
    axis: int

    def infer(self, rules: Rules, *inputs: Type) -> Type:
        check_axes([self.axis], inputs[0])
        return inputs[0]

    def reference(self, *inputs: Array) -> Array:
        totals: Array = (_COMBINE.get(self.kind) or np.logaddexp).accumulate(inputs[0], self.axis)
        return totals
