"""Functions of one, two or three tensors, element by element, with NumPy's broadcasting."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from oarlock.errors import InputError, ModelError
from oarlock.program import sizes
from oarlock.program.operator import ALL, Operator
from oarlock.program.rules import Rules
from oarlock.program.sizes import Size
from oarlock.program.values import BOOL, Array, DType, Type, Value

_PIECEWISE = frozenset(["relu", "clip", "leaky_relu", "hard_sigmoid", "hard_swish"])
ACTIVATIONS = _PIECEWISE | {"sigmoid", "swish", "gelu", "gelu_tanh", "tanh", "mish"}
"""The kinds of Unary that every backend can apply in an epilogue."""
_LARGEST_LOW_FACTOR = 16


def sigmoid(x: Array) -> Array:
    result: Array = 1 / (1 + np.exp(-x))
    return result


def erf(x: Array) -> Array:
    if x.dtype == np.float64:
        exact: Array = np.vectorize(math.erf, otypes=[np.float64])(x)
        return exact
    # Abramowitz and Stegun 7.1.26, within 1.5e-7.
    magnitude = np.abs(x, dtype=np.float64)
    series = np.polyval(
        [1.061405429, -1.453152027, 1.421413741, -0.284496736, 0.254829592, 0], 1 / (1 + 0.3275911 * magnitude)
    )
    result: Array = np.copysign(1 - series * np.exp(-magnitude * magnitude), x).astype(x.dtype)
    return result


UNARY: dict[str, Callable[[Array, float, float], Array]] = {
    "affine": lambda x, a, b: x * a + b,
    "relu": lambda x, a, b: np.maximum(x, 0),
    "clip": lambda x, a, b: np.minimum(np.maximum(x, a), b),
    "leaky_relu": lambda x, a, b: np.where(x < 0, x * a, x),
    "hard_sigmoid": lambda x, a, b: np.clip(x * a + b, 0, 1),
    "hard_swish": lambda x, a, b: x * np.clip(x + 3, 0, 6) / 6,
    "sigmoid": lambda x, a, b: sigmoid(x),
    "swish": lambda x, a, b: x * sigmoid(x),
    "gelu": lambda x, a, b: 0.5 * x * (1 + erf(x * math.sqrt(0.5))),
    "gelu_tanh": lambda x, a, b: 0.5 * x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x))),
    "mish": lambda x, a, b: x * np.tanh(np.logaddexp(x, 0)),
    "tanh": lambda x, a, b: np.tanh(x),
    "erf": lambda x, a, b: erf(x),
    "exp": lambda x, a, b: np.exp(x),
    "log": lambda x, a, b: np.log(x),
    "sqrt": lambda x, a, b: np.sqrt(x),
    "abs": lambda x, a, b: np.abs(x),
    "floor": lambda x, a, b: np.floor(x),
    "ceil": lambda x, a, b: np.ceil(x),
    "sin": lambda x, a, b: np.sin(x),
    "cos": lambda x, a, b: np.cos(x),
}


class Elementwise(Operator):
    layout = "follows_inputs"
    separate_axes = ALL


@dataclass(frozen=True)
class Unary(Elementwise):
    """One of UNARY, with up to two parameters. It keeps the type; integer arithmetic belongs to Binary."""

    kind: str
    a: float = 0.0
    b: float = 0.0

    def infer(self, rules: Rules, *inputs: Type) -> Type:
        return inputs[0]

    def reference(self, *inputs: Array) -> Array:
        return UNARY[self.kind](inputs[0], float(self.a), float(self.b))

    def may_be_low(self, inputs: Sequence[Value]) -> Sequence[Value]:
        is_mild = self.kind == "affine" and max(abs(self.a), abs(self.b)) <= _LARGEST_LOW_FACTOR
        return inputs if is_mild or self.kind in ACTIVATIONS else ()


def _divide(x: Array, y: Array) -> Array:
    """Integers are divided as in C, towards zero."""
    result: Array = x / y if x.dtype.kind == "f" else (x - np.fmod(x, y)) // y
    return result


def _power(x: Array, y: Array) -> Array:
    result: Array = np.power(x, y) if x.dtype.kind == "f" else np.rint(np.power(x.astype(np.float64), y))
    return result


ARITHMETIC: dict[str, Callable[[Array, Array], Array]] = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": _divide,
    "floordiv": np.floor_divide,
    "mod": np.mod,
    "pow": _power,
    "min": np.minimum,
    "max": np.maximum,
}
PREDICATES: dict[str, Callable[[Array, Array], Array]] = {
    "equal": np.equal,
    "not_equal": np.not_equal,
    "less": np.less,
    "less_equal": np.less_equal,
    "greater": np.greater,
    "greater_equal": np.greater_equal,
    "and": np.logical_and,
    "or": np.logical_or,
    "xor": np.logical_xor,
}
_ON_SIZES: dict[str, Callable[[Size, Size], Size]] = {
    "add": lambda a, b: a + b,
    "sub": lambda a, b: a - b,
    "mul": lambda a, b: a * b,
    "div": lambda a, b: sizes.select(sizes.less(a * b, 0), -sizes.floordiv(-a, b), sizes.floordiv(a, b)),
    "floordiv": sizes.floordiv,
    "mod": lambda a, b: a - sizes.floordiv(a, b) * b,
    "min": sizes.minimum,
    "max": sizes.maximum,
    "equal": sizes.equal,
    "not_equal": lambda a, b: 1 - sizes.equal(a, b),
    "less": sizes.less,
    "less_equal": lambda a, b: sizes.at_least(b, a),
    "greater": lambda a, b: sizes.less(b, a),
    "greater_equal": sizes.at_least,
    "and": sizes.all_of,
    "or": sizes.any_of,
}
_DIVISIONS = ("div", "floordiv", "mod")


@dataclass(frozen=True)
class Binary(Elementwise):
    """One of ARITHMETIC or PREDICATES, on two tensors of one type."""

    kind: str

    def infer(self, rules: Rules, *inputs: Type) -> Type:
        x, y = inputs
        return Type(BOOL if self.kind in PREDICATES else common_dtype(x, y), rules.broadcast(x.shape, y.shape))

    def reference(self, *inputs: Array) -> Array:
        x, y = inputs
        if self.kind in _DIVISIONS and y.dtype.kind != "f" and x.size and not y.all():
            raise InputError("an integer is divided by zero")
        return (PREDICATES.get(self.kind) or ARITHMETIC[self.kind])(x, y)

    def on_sizes(self, inputs: Sequence[Type], contents: Sequence[Array]) -> Array | None:
        if self.kind not in _ON_SIZES or (self.kind == "div" and inputs[0].dtype.kind == "f"):
            return None
        return np.asarray(np.frompyfunc(_ON_SIZES[self.kind], 2, 1)(*contents), object)

    def may_be_low(self, inputs: Sequence[Value]) -> Sequence[Value]:
        is_safe_product = self.kind == "mul" and inputs[0] is not inputs[1]  # A square could overflow.
        return inputs if is_safe_product or self.kind in ("add", "sub", "min", "max") else ()


@dataclass(frozen=True)
class Where(Elementwise):
    """Inputs: a boolean condition, the values where it holds, and those where it does not."""

    def infer(self, rules: Rules, *inputs: Type) -> Type:
        return Type(common_dtype(*inputs[1:]), rules.broadcast(*(each.shape for each in inputs)))

    def reference(self, *inputs: Array) -> Array:
        condition, x, y = inputs
        return np.where(condition, x, y)

    def on_sizes(self, inputs: Sequence[Type], contents: Sequence[Array]) -> Array | None:
        return np.asarray(np.frompyfunc(sizes.select, 3, 1)(*contents), object)


@dataclass(frozen=True)
class Cast(Elementwise):
    dtype: DType

    def infer(self, rules: Rules, *inputs: Type) -> Type:
        return Type(self.dtype, inputs[0].shape)

    def reference(self, *inputs: Array) -> Array:
        return inputs[0].astype(self.dtype)

    def on_sizes(self, inputs: Sequence[Type], contents: Sequence[Array]) -> Array | None:
        if self.dtype == BOOL:
            return np.asarray(np.frompyfunc(_ON_SIZES["not_equal"], 2, 1)(contents[0], 0), object)
        return contents[0] if self.dtype.itemsize >= 4 else None


def common_dtype(*types: Type) -> DType:
    if len({each.dtype for each in types}) > 1:
        raise ModelError(f"the inputs must be of one type, not {' and '.join(str(each.dtype) for each in types)}")
    return types[0].dtype
