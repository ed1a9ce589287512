"""Ops that pick or place elements by index."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from oarlock.errors import InputError, ModelError
from oarlock.ops.movement import check_axes
from oarlock.program.operator import Operator
from oarlock.program.rules import Rules
from oarlock.program.sizes import Expr
from oarlock.program.values import Array, Type


def check_indices(indices: Array, size: int) -> None:
    outside = (indices < -size) | (indices >= size)
    if outside.any():
        raise InputError(f"index {indices[outside].flat[0]} is out of range for an axis of size {size}")


@dataclass(frozen=True)
class Gather(Operator):
    """NumPy's `take`. Inputs: the tensor, and indices of any shape; negative ones count from the end."""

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
