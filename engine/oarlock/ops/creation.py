"""Tensors made from nothing but sizes."""

from dataclasses import dataclass

import numpy as np

from oarlock.program.operator import Operator
from oarlock.program.rules import Rules
from oarlock.program.sizes import Size
from oarlock.program.values import Array, DType, Type


@dataclass(frozen=True)
class Range(Operator):
    """0, 1, ... up to `count`. Another start or step is arithmetic on the result."""

    count: Size
    dtype: DType

    def infer(self, rules: Rules, *inputs: Type) -> Type:
        return Type(self.dtype, (self.count,))

    def reference(self, *inputs: Array) -> Array:
        return np.arange(np.array(self.count)).astype(self.dtype)
