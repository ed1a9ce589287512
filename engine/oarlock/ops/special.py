"""Elementwise functions too rare in models to deserve kernels."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from oarlock.errors import ModelError
from oarlock.ops.elementwise import common_dtype
from oarlock.program.operator import Operator
from oarlock.program.rules import Rules
from oarlock.program.values import Array, Type


def _round_away(x: Array) -> Array:
    whole = np.trunc(x)
    return np.where(np.abs(x - whole) >= 0.5, whole + np.sign(x), whole)


OF_FLOATS: dict[str, Callable[..., Array]] = {
    "tan": np.tan,
    "asin": np.arcsin,
    "acos": np.arccos,
    "atan": np.arctan,
    "sinh": np.sinh,
    "cosh": np.cosh,
    "asinh": np.arcsinh,
    "acosh": np.arccosh,
    "atanh": np.arctanh,
    "log2": np.log2,
    "log10": np.log10,
    "log1p": np.log1p,
    "expm1": np.expm1,
    "trunc": np.trunc,
    "round_even": np.rint,
    "round_away": _round_away,
    "atan2": np.arctan2,
    "copysign": np.copysign,
}
OF_INTEGERS: dict[str, Callable[..., Array]] = {
    "bitwise_and": np.bitwise_and,
    "bitwise_or": np.bitwise_or,
    "bitwise_xor": np.bitwise_xor,
    "bitwise_left_shift": np.left_shift,
    "bitwise_right_shift": np.right_shift,
    "logical_right_shift": lambda x, y: x.view(f"u{x.itemsize}") >> y.view(f"u{y.itemsize}"),
}


@dataclass(frozen=True)
class Special(Operator):
    """One of OF_FLOATS or OF_INTEGERS, on as many tensors of one type as it takes."""

    layout = "follows_inputs"

    kind: str

    def infer(self, rules: Rules, *inputs: Type) -> Type:
        dtype = common_dtype(*inputs)
        if dtype.kind not in ("f" if self.kind in OF_FLOATS else "iu"):
            raise ModelError(f"{self.kind} is not defined for {dtype}")
        return Type(dtype, rules.broadcast(*(each.shape for each in inputs)))

    def reference(self, *inputs: Array) -> Array:
        return (OF_FLOATS.get(self.kind) or OF_INTEGERS[self.kind])(*inputs)
