"""Matrix products."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from oarlock.errors import InputError, ModelError
from oarlock.ops.elementwise import common_dtype
from oarlock.ops.epilogue import Weighted
from oarlock.program.operator import Operator, Rows
from oarlock.program.rules import Rules
from oarlock.program.sizes import Size
from oarlock.program.values import Array, Type


@dataclass(frozen=True)
class MatMul(Weighted):
    """[..., M, K] times [..., K, N], with the leading axes broadcast. A transposed operand is a Transpose."""

    channel_axis = -1

    def infer(self, rules: Rules, *inputs: Type) -> Type:
        x, y = inputs[:2]
        if min(x.rank, y.rank) < 2:
            raise ModelError(f"a matrix product needs matrices, not {x} and {y}")
        rules.same(x.shape[-1], y.shape[-2], "shapes {} and {} cannot be multiplied", x.shape, y.shape)
        return Type(common_dtype(x, y), (*rules.broadcast(x.shape[:-2], y.shape[:-2]), x.shape[-2], y.shape[-1]))

    def reference(self, *inputs: Array) -> Array:
        return self.epilogue.apply(np.matmul(inputs[0], inputs[1]), -1, inputs[-1])

    def keeps_rows_apart(self, rows: Rows) -> bool:
        return rows.aligned and rows.axis < rows.output.rank - (1 if rows.axes[1] is None else 2)

    def scale_outputs(self, weights: Array, factors: Array) -> Array:
        scaled: Array = weights * factors
        return scaled

    def flops(self, inputs: Sequence[Type], outputs: Sequence[Type]) -> Size:
        return 2 * outputs[0].count * inputs[0].shape[-1]


@dataclass(frozen=True)
class Inverse(Operator):
    """Of each square matrix in the last two axes."""

    def infer(self, rules: Rules, *inputs: Type) -> Type:
        (x,) = inputs
        if x.rank < 2 or x.dtype not in (np.float32, np.float64):
            raise ModelError(f"an inverse needs matrices of float32 or float64, not {x}")
        rules.same(x.shape[-2], x.shape[-1], "shape {} is not square", x.shape)
        return x

    def reference(self, *inputs: Array) -> Array:
        try:
            return np.linalg.inv(inputs[0])
        except np.linalg.LinAlgError:
            raise InputError("a matrix is singular, and so has no inverse") from None
