"""Matrix products."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from oarlock.errors import ModelError
from oarlock.ops.elementwise import common_dtype
from oarlock.ops.epilogue import Weighted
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

    def scale_outputs(self, weights: Array, factors: Array) -> Array:
        scaled: Array = weights * factors
        return scaled

    def flops(self, inputs: Sequence[Type], outputs: Sequence[Type]) -> Size:
        return 2 * outputs[0].count * inputs[0].shape[-1]
