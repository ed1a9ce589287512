"""Scaled dot-product attention as one operator, so that a kernel need never hold all of the scores."""

from collections.abc import Sequence
from dataclasses import dataclass

from oarlock.ops.linear import MatMul
from oarlock.ops.reduction import Softmax
from oarlock.program.operator import Operator
from oarlock.program.rules import Rules
from oarlock.program.sizes import Shape, Size, product
from oarlock.program.values import Array, Type

MAX_BIASES = 2


@dataclass(frozen=True)
class Attention(Operator):
    """softmax(scale * queries @ keys + biases) @ values.

    Inputs: queries [..., M, D], keys [..., D, N], values [..., N, E], and up to MAX_BIASES tensors that broadcast with
    the scores, such as a mask or relative positions. Biases may hold -inf, so they stay FP32.
    """

    low_inputs = slice(3)

    scale: float = 1.0

    def scores(self, inputs: Sequence[Type]) -> Shape:
        """[..., M, N], with all the leading axes of the output."""
        return (*self.infer(Rules(), *inputs).shape[:-1], inputs[2].shape[-2])

    def infer(self, rules: Rules, *inputs: Type) -> Type:
        queries, keys, values, *biases = inputs
        shape = rules.broadcast(MatMul().infer(rules, queries, keys).shape, *(bias.shape for bias in biases))
        return MatMul().infer(rules, Type(queries.dtype, shape), values)

    def reference(self, *inputs: Array) -> Array:
        queries, keys, values, *biases = inputs
        result: Array = Softmax(-1).reference(sum(biases, queries @ keys * self.scale)) @ values
        return result

    def flops(self, inputs: Sequence[Type], outputs: Sequence[Type]) -> Size:
        return 2 * product(self.scores(inputs)) * (inputs[0].shape[-1] + inputs[2].shape[-1])
