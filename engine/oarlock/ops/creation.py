"""Tensors made from nothing but sizes."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from oarlock.ops.movement import plain
from oarlock.program.operator import Dynamic, Operator
from oarlock.program.rules import Rules
from oarlock.program.sizes import Shape, Size
from oarlock.program.values import FLOAT32, Array, DType, Type


@dataclass(frozen=True)
class Range(Operator):
    """0, 1, ... up to `count`. Another start or step is arithmetic on the result."""

    count: Size
    dtype: DType

    def infer(self, rules: Rules, *inputs: Type) -> Type:
        return Type(self.dtype, (self.count,))

    def reference(self, *inputs: Array) -> Array:
        return np.arange(plain([self.count])[0]).astype(self.dtype)


@dataclass(frozen=True)
class Random(Dynamic):
    """Fresh numbers at each run, unless there is a seed: standard normal, or uniform in [0, 1)."""

    kind: Literal["normal", "uniform"]
    shape: Shape
    seed: int | None = None

    def infer(self, rules: Rules, *inputs: Type) -> Type:
        return Type(FLOAT32, self.shape)

    def reference(self, *inputs: Array) -> Array:
        generator = np.random.default_rng(self.seed)
        draw = generator.standard_normal if self.kind == "normal" else generator.random
        return np.asarray(draw(plain(self.shape), np.float32))
