"""Ops that pick or place elements by index."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from oarlock.errors import InputError, ModelError
from oarlock.ops.elementwise import common_dtype
from oarlock.ops.expectations import expect_integers, expect_shape
from oarlock.ops.movement import check_axes
from oarlock.program.operator import FIRST, Operator, Rows, Update
from oarlock.program.rules import Rules
from oarlock.program.sizes import Expr, Shape, Size, hint
from oarlock.program.values import INT64, Array, Type


def check_indices(indices: Array, size: int) -> None:
    outside = (indices < -size) | (indices >= size)
    if outside.any():
        raise InputError(f"index {indices[outside].flat[0]} is out of range for an axis of size {size}")


@dataclass(frozen=True)
class Gather(Operator):
    """NumPy's `take`. Inputs: the tensor, and indices of any shape; negative ones count from the end."""

    low_inputs = FIRST

    axis: int

    def infer(self, rules: Rules, *inputs: Type) -> Type:
        x, indices = inputs
        check_axes([self.axis], x)
        if indices.dtype.kind != "i":
            raise ModelError(f"indices must be integers, not {indices.dtype}")
        return Type(x.dtype, (*x.shape[: self.axis], *indices.shape, *x.shape[self.axis + 1 :]))

    def reference(self, *inputs: Array) -> Array:
        x, indices = inputs
        check_indices(indices, x.shape[self.axis])
        return np.asarray(x.take(indices, self.axis), x.dtype)

    def on_sizes(self, inputs: Sequence[Type], contents: Sequence[Array]) -> Array | None:
        x, indices = contents
        if any(isinstance(index, Expr) or abs(index + 0.5) > x.shape[self.axis] for index in indices.flat):
            return None
        return self.reference(x, indices.astype(np.int64))

    def keeps_rows_apart(self, rows: Rows) -> bool:
        return None in rows.axes and rows.axes[0] != self.axis


@dataclass(frozen=True)
class SetSlice(Update):
    """Writes its second input into the first, from `starts` on and `steps` apart. The slice must lie inside."""

    starts: Shape
    steps: Shape

    def infer(self, rules: Rules, *inputs: Type) -> Type:
        return Type(common_dtype(*inputs), inputs[0].shape)

    def update(self, target: Array, *inputs: Array) -> None:
        (values,) = inputs
        if values.size:
            onwards = tuple(slice(start, None, step) for start, step in zip(self.starts, self.steps, strict=True))
            # A leading axis keeps even a scalar a view.
            target[None][(slice(1), *onwards)][tuple(map(slice, (1, *values.shape)))] = values


@dataclass(frozen=True)
class SetAt(Update):
    """The reverse of a Gather of one index. Inputs: the tensor, the index, and values that lack the axis."""

    axis: int

    def infer(self, rules: Rules, *inputs: Type) -> Type:
        x, index, values = inputs
        check_axes([self.axis], x)
        if index.dtype.kind != "i" or index.rank:
            raise ModelError(f"the index must be one integer, not {index}")
        expect_shape(rules, "the values", values, *x.shape[: self.axis], *x.shape[self.axis + 1 :])
        return Type(common_dtype(x, values), x.shape)

    def update(self, target: Array, *inputs: Array) -> None:
        index, values = inputs
        check_indices(index, target.shape[self.axis])
        np.moveaxis(target, self.axis, 0)[index.item()] = values


_COMBINE = {"add": np.add, "mul": np.multiply, "max": np.maximum, "min": np.minimum}


@dataclass(frozen=True)
class Scatter(Update):
    """Inputs: a tensor, a vector of indices into its first axis, a row for each. Of equal indices, the last wins."""

    kind: Literal["set", "add", "mul", "max", "min"] = "set"

    def infer(self, rules: Rules, *inputs: Type) -> Type:
        x, indices, rows = inputs
        check_axes([0], x)
        expect_shape(rules, "the updates", rows, expect_integers(rules, "the indices", indices), *x.shape[1:])
        return Type(common_dtype(x, rows), x.shape)

    def update(self, target: Array, *inputs: Array) -> None:
        indices, rows = inputs
        check_indices(indices, len(target))
        if self.kind == "set":
            target[indices] = rows
        else:
            _COMBINE[self.kind].at(target, indices, rows)


@dataclass(frozen=True)
class NonZero(Operator):
    """The coordinates of the elements that are not zero, one to a row."""

    def infer(self, rules: Rules, *inputs: Type) -> Type:
        return Type(INT64, (rules.unknown(max(hint(inputs[0].count) // 2, 1)), inputs[0].rank))

    def reference(self, *inputs: Array) -> Array:
        return np.argwhere(inputs[0])


@dataclass(frozen=True)
class RepeatIndices(Operator):
    """Each index of a vector of counts, as many times as it says. `total` must be their sum."""

    total: Size

    def infer(self, rules: Rules, *inputs: Type) -> Type:
        expect_integers(rules, "the repeats", inputs[0])
        return Type(INT64, (self.total,))

    def reference(self, *inputs: Array) -> Array:
        (counts,) = inputs
        if ((counts < 0) | (counts > self.total)).any() or sum(counts.tolist()) != self.total:
            raise InputError("a number of repeats is negative or too large")
        return np.repeat(np.arange(len(counts)), counts)


@dataclass(frozen=True)
class Backtrace(Operator):
    """The full sequences of a beam search. Inputs: each step's tokens and parent beams, as [steps, batch, beams]."""

    def infer(self, rules: Rules, *inputs: Type) -> Type:
        tokens, parents = inputs
        expect_shape(rules, "the parents", parents, *expect_shape(rules, "the tokens", tokens, None, None, None))
        if parents.dtype.kind != "i":
            raise ModelError(f"the parents must be integers, not {parents.dtype}")
        return tokens

    def reference(self, *inputs: Array) -> Array:
        tokens, parents = inputs
        check_indices(parents, parents.shape[2])
        sequences = np.empty_like(tokens)
        beams = np.broadcast_to(np.arange(tokens.shape[2]), tokens.shape[1:])
        for step in reversed(range(len(tokens))):
            sequences[step] = np.take_along_axis(tokens[step], beams, 1)
            beams = np.take_along_axis(parents[step], beams, 1)
        return sequences
