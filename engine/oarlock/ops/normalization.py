"""Normalisation, and the two ops that behave otherwise in training."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from oarlock.errors import ModelError
from oarlock.program.operator import FIRST, Operator
from oarlock.program.rules import Rules
from oarlock.program.values import Array, Type


@dataclass(frozen=True)
class BatchNorm(Operator):
    """Inputs: x with its channels on axis 1, then vectors: scale, bias, and the running mean and variance."""

    layout = "follows_inputs"
    separate_axes = FIRST

    epsilon: float
    training: bool = False
    has_momentum_tensor: bool = False
    is_complete: bool = True
    """Whether the file gave a scale and a bias. This and the momentum change no result; the subgraph teller asks."""

    def infer(self, rules: Rules, *inputs: Type) -> Type:
        x, *vectors = inputs
        if x.rank < 2 or [vector.rank for vector in vectors] != [1] * 4:
            raise ModelError(f"batch norm takes a batch and four vectors, not {', '.join(map(str, inputs))}")
        channels = x.shape[1]
        for vector in vectors:
            channels = rules.same(channels, vector.count, "shape {} does not have {} channels", x.shape, vector.count)
        return Type(x.dtype, (x.shape[0], channels, *x.shape[2:]))

    def reference(self, *inputs: Array) -> Array:
        if self.training:
            raise AssertionError("the test-mode pass has not run")
        x = inputs[0]
        scale, bias, mean, variance = (vector.reshape(-1, *[1] * (x.ndim - 2)) for vector in inputs[1:])
        result: Array = (x - mean) * (scale / np.sqrt(variance + self.epsilon)) + bias
        return result


@dataclass(frozen=True)
class Dropout(Operator):
    """It never runs: the test-mode pass makes it a multiplication by `factor`, which is 1 or 1 - p."""

    factor: float

    def infer(self, rules: Rules, *inputs: Type) -> Type:
        return inputs[0]

    def reference(self, *inputs: Array) -> Array:
        return inputs[0] * self.factor


@dataclass(frozen=True)
class LayerNorm(Operator):
    """Over the last axis. Inputs: x, then vectors of scale and bias."""

    separate_axes, low_inputs = slice(-1), FIRST

    epsilon: float

    def infer(self, rules: Rules, *inputs: Type) -> Type:
        x, *vectors = inputs
        if x.rank < 1 or [vector.rank for vector in vectors] != [1, 1]:
            raise ModelError(f"layer norm takes a tensor and two vectors, not {', '.join(map(str, inputs))}")
        width = x.shape[-1]
        for vector in vectors:
            width = rules.same(width, vector.count, "shape {} does not end in {}", x.shape, vector.count)
        return Type(x.dtype, (*x.shape[:-1], width))

    def reference(self, *inputs: Array) -> Array:
        x, scale, bias = inputs
        centred = x - x.sum(-1, keepdims=True) / x.shape[-1]
        variance = np.square(centred).sum(-1, keepdims=True) / x.shape[-1]
        result: Array = centred / np.sqrt(variance + self.epsilon) * scale + bias
        return result


@dataclass(frozen=True)
class AddLayerNorm(Operator):
    """A residual's add and the layer norm after it. Inputs: those of LayerNorm, and an addend of x's type and shape.

    Outputs: the normalised sum, and the sum.
    """

    epsilon: float

    def infer(self, rules: Rules, *inputs: Type) -> Sequence[Type]:
        return LayerNorm(self.epsilon).infer(rules, *inputs[:3]), inputs[0]

    def reference(self, *inputs: Array) -> Sequence[Array]:
        x, scale, bias, addend = inputs
        total = x + addend
        return LayerNorm(self.epsilon).reference(total, scale, bias), total
