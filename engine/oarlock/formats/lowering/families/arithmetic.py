"""Elementwise arithmetic, comparisons, logic and casts."""

import math
from functools import partial, reduce

from oarlock.errors import ModelError
from oarlock.formats.lowering import Node, lowers
from oarlock.formats.lowering import tensors as t
from oarlock.ops.special import Special
from oarlock.program.sizes import all_of, equal, minimum, select
from oarlock.program.values import BOOL, Value


def _operands(op: Node) -> list[Value]:
    """ProgramDesc's `axis` says where the axes of the shorter operand start among those of the longer."""
    operands = t.promote(op, op.input("X"), op.input("Y"))
    shorter, longer = sorted(operands, key=lambda operand: operand.rank)
    axis = op.integer("axis", default=-1)
    if axis < 0 or shorter.rank in (0, longer.rank):
        return operands
    spare = longer.rank - t.position(axis, longer.rank) - shorter.rank
    # Paddle 1 let trailing axes of size 1 hang over the end.
    aligned = t.widen(op, shorter, after=spare) if spare >= 0 else t.reshape(op, shorter, shorter.shape[:spare])
    return [aligned if operand is shorter else operand for operand in operands]


def _binary(kind: str, op: Node) -> Value:
    x, y = _operands(op)
    if x.dtype == BOOL and kind in ("sub", "div", "floordiv", "mod", "pow"):
        raise ModelError("its inputs must be numbers, not booleans")
    return t.binary(op, kind, x, y)


for _kind, _names, _pir in [
    ("add", "elementwise_add", "add"),
    ("sub", "elementwise_sub minus", "subtract"),
    ("mul", "elementwise_mul", "multiply"),
    ("div", "elementwise_div", "divide"),
    ("mod", "elementwise_mod", "remainder"),
    ("min", "elementwise_min", "minimum"),
    ("max", "elementwise_max", "maximum"),
    ("pow", "elementwise_pow", "elementwise_pow"),
    ("floordiv", "elementwise_floordiv", "floor_divide"),
    ("equal", "equal", "equal"),
    ("not_equal", "not_equal", "not_equal"),
    ("less", "less_than", "less_than"),
    ("less_equal", "less_equal", "less_equal"),
    ("greater", "greater_than", "greater_than"),
    ("greater_equal", "greater_equal", "greater_equal"),
]:
    lowers(_names, pir=_pir, inputs="X Y")(partial(_binary, _kind))


@lowers(pir="trunc_divide", inputs="X Y")
def truncated_quotient(op: Node) -> Value:
    quotient = _binary("div", op)
    return op.emit(Special("trunc"), quotient) if quotient.dtype.kind == "f" else quotient


@lowers("elementwise_fmax elementwise_fmin", pir="fmax fmin", inputs="X Y")
def extreme_number(op: Node) -> Value:
    x, y = _operands(op)
    either = t.binary(op, op.type[-3:], x, y)
    return t.where(op, _is_nan(op, x), y, t.where(op, _is_nan(op, y), x, either))


@lowers("elementwise_heaviside", pir="heaviside", inputs="X Y")
def heaviside(op: Node) -> Value:
    x, y = _operands(op)
    return t.where(op, t.binary(op, "equal", x, 0), y, t.binary(op, "greater", x, 0))


@lowers("atan2", pir="atan2 copysign", inputs="X Y", renames={"X1": "X", "X2": "Y"})
def special_binary(op: Node) -> Value:
    return op.emit(Special(op.type), *(t.floating(op, operand) for operand in _operands(op)))


_LOGIC = "logical_and logical_or logical_xor"
_BITWISE = "bitwise_and bitwise_or bitwise_xor"


@lowers(_LOGIC, pir=_LOGIC, inputs="X Y")
def logic(op: Node) -> Value:
    return t.binary(op, op.type.split("_")[1], t.cast(op, op.input("X"), BOOL), t.cast(op, op.input("Y"), BOOL))


@lowers("logical_not", pir="logical_not")
def logical_not(op: Node) -> Value:
    return t.binary(op, "equal", op.input(), 0)


@lowers(_BITWISE, pir=_BITWISE, inputs="X Y")
def bitwise(op: Node) -> Value:
    x, y = _operands(op)
    return logic(op) if x.dtype == BOOL else op.emit(Special(op.type), x, y)


@lowers("bitwise_not", pir="bitwise_not")
def bitwise_not(op: Node) -> Value:
    x = op.input()
    return logical_not(op) if x.dtype == BOOL else t.binary(op, "sub", -1 if x.dtype.kind == "i" else math.inf, x)


@lowers(pir="bitwise_left_shift bitwise_right_shift", inputs="X Y")
def shift(op: Node) -> Value:
    is_logical = op.type == "bitwise_right_shift" and not op.flag("is_arithmetic", default=True)
    return op.emit(Special("logical_right_shift" if is_logical else op.type), *_operands(op))


def _is_nan(op: Node, x: Value) -> Value:
    return t.binary(op, "not_equal", x, x)


@lowers("isnan_v2", pir="isnan")
def is_nan(op: Node) -> Value:
    return _is_nan(op, op.input())


@lowers("isinf_v2 isfinite_v2", pir="isinf isfinite")
def is_finite(op: Node) -> Value:
    return t.binary(op, "less" if "finite" in op.type else "equal", t.unary(op, "abs", op.input()), math.inf)


@lowers("isfinite isinf isnan")
def legacy_is_finite(op: Node) -> Value:
    """Paddle 1 gives one answer for the whole tensor."""
    each = t.ravel(op, is_nan(op) if op.type == "isnan" else is_finite(op))
    return t.reduce(op, "min" if op.type == "isfinite" else "max", each, [0])


@lowers("isclose allclose", pir="isclose allclose", inputs="Input Other Rtol Atol")
def is_close(op: Node) -> Value:
    def tolerance(name: str) -> float | Value:
        if op.has(name.title()) or not isinstance(op.attributes.get(name), str):
            return op.scalar(name, name.title())
        return number_in(op.text(name))

    x, y = t.promote(op, t.floating(op, op.input("Input")), op.input("Other"))
    gap = t.unary(op, "abs", t.binary(op, "sub", x, y))
    allowed = t.affine(op, t.unary(op, "abs", y), tolerance("rtol"), tolerance("atol"))
    near = t.binary(op, "and", t.binary(op, "less_equal", gap, allowed), t.binary(op, "less", gap, math.inf))
    close = t.binary(op, "or", near, t.binary(op, "equal", x, y))
    if op.flag("equal_nan"):
        close = t.binary(op, "or", close, t.binary(op, "and", _is_nan(op, x), _is_nan(op, y)))
    return close if op.type == "isclose" else t.as_declared(op, t.reduce(op, "min", close, range(x.rank), keep=False))


def number_in(text: str) -> float:
    """Paddle writes some numbers as text, to keep their precision."""
    try:
        return int(text) if text.lstrip("-").isdecimal() and len(text) < 21 else float(text)
    except ValueError:
        raise ModelError(f"{text[:40]!r} is not a number") from None


@lowers("equal_all", pir="equal_all", inputs="X Y")
def equal_all(op: Node) -> Value:
    x, y = op.input("X"), op.input("Y")
    same_shape = all_of(int(x.rank == y.rank), *map(equal, x.shape, y.shape))
    count = select(same_shape, minimum(x.type.count, y.type.count), 0)
    matches = t.binary(op, "equal", *(t.narrow(op, t.ravel(op, each), 0, 0, count) for each in (x, y)))
    return t.as_declared(op, t.binary(op, "and", t.reduce(op, "min", matches, [0], keep=False), same_shape))


def _setting(op: Node, name: str, slot: str, default: float | None = None) -> float | Value:
    value = op.scalar(name, slot, default=default)
    return t.reshape(op, value, ()) if isinstance(value, Value) else value


@lowers("scale", pir="scale", inputs="X scale")
def scale(op: Node) -> Value:
    x, factor, bias = op.input(), _setting(op, "scale", "ScaleTensor", 1), op.number("bias", default=0)
    if op.flag("bias_after_scale", default=True):
        return t.affine(op, x, factor, bias)
    return t.affine(op, t.affine(op, x, 1, bias), factor)


@lowers("increment", pir="increment", renames={"value": "step"})
def increment(op: Node) -> Value:
    return t.affine(op, op.input(), 1, op.number("step", default=1))


@lowers("clip", pir="clip", inputs="X min max")
def clip(op: Node) -> Value:
    x, low, high = op.input(), _setting(op, "min", "Min"), _setting(op, "max", "Max")
    if x.dtype.kind == "f" and not isinstance(low, Value) and not isinstance(high, Value):
        return t.unary(op, "clip", x, low, high)
    return t.binary(op, "min", t.binary(op, "max", x, t.tensor(op, low, x.dtype)), t.tensor(op, high, x.dtype))


@lowers("pow", pir="pow", renames={"y": "factor"})
def pow_(op: Node) -> Value:
    return power(op, op.input(), _setting(op, "factor", "FactorTensor", 1))


def power(op: Node, x: Value, exponent: float | Value) -> Value:
    if exponent in (1, 2, 3):
        return reduce(partial(t.binary, op, "mul"), [x] * (1, 2, 3).index(exponent), x)
    if exponent == 0.5 and x.dtype.kind == "f":
        return t.unary(op, "sqrt", x)
    return t.binary(op, "pow", x, t.tensor(op, exponent, x.dtype))


@lowers("square", pir="square")
def square(op: Node) -> Value:
    return power(op, op.input(), 2)


@lowers("cast", pir="cast", renames={"out_dtype": "dtype"})
def cast(op: Node) -> Value:
    return t.cast(op, op.input(), op.dtype())


@lowers("where", pir="where", inputs="Condition X Y")
def where(op: Node) -> Value:
    return t.where(op, op.input("Condition"), op.input("X"), op.input("Y"))


@lowers(pir="masked_fill", inputs="X Mask Value")
def masked_fill(op: Node) -> Value:
    return t.where(op, op.input("Mask"), t.cast(op, op.input("Value"), op.input().dtype), op.input())


@lowers("sum", pir="add_n")
def add_n(op: Node) -> Value:
    return reduce(partial(t.binary, op, "add"), op.inputs() or [op.input()])


@lowers("lerp", pir="lerp", inputs="X Y Weight")
def lerp(op: Node) -> Value:
    x, y = op.input("X"), op.input("Y")
    return t.binary(op, "add", x, t.binary(op, "mul", op.input("Weight"), t.binary(op, "sub", y, x)))


_COMMON = "exp log sqrt sin cos erf"
_RARE = "tan asin acos atan sinh cosh asinh acosh atanh log2 log10 log1p expm1"


@lowers(_COMMON, pir=_COMMON)
def common_function(op: Node) -> Value:
    return t.unary(op, op.type, op.input())


@lowers(_RARE, pir=_RARE)
def rare_function(op: Node) -> Value:
    return op.emit(Special(op.type), t.floating(op, op.input()))


@lowers("reciprocal rsqrt", pir="reciprocal rsqrt")
def reciprocal(op: Node) -> Value:
    x = t.floating(op, op.input())
    return t.binary(op, "div", 1, t.unary(op, "sqrt", x) if op.type == "rsqrt" else x)


@lowers("abs", pir="abs")
def absolute(op: Node) -> Value:
    x = op.input()
    if x.dtype.kind == "i":
        return t.binary(op, "max", x, t.affine(op, x, -1))
    return t.unary(op, "abs", x) if x.dtype.kind == "f" else x


@lowers("sign", pir="sign")
def sign(op: Node) -> Value:
    x = op.input()
    return t.where(op, t.binary(op, "greater", x, 0), 1, t.where(op, t.binary(op, "less", x, 0), -1, x))


@lowers("logit", pir="logit")
def logit(op: Node) -> Value:
    margin = op.number("eps", default=1e-6)
    x = t.unary(op, "clip", op.input(), margin, 1 - margin) if margin else op.input()
    return t.unary(op, "log", t.binary(op, "div", x, t.affine(op, x, -1, 1)))


@lowers("floor ceil trunc round", pir="floor ceil trunc round")
def rounding(op: Node) -> Value:
    x, decimals = op.input(), op.integer("decimals", default=0)
    if abs(decimals) > 38:
        raise ModelError(f"it cannot round to {decimals} decimals")
    if (x.dtype.kind != "f" or x.contents is not None) and decimals >= 0:
        return x
    if op.type != "round":
        return op.emit(Special("trunc"), x) if op.type == "trunc" else t.unary(op, op.type, x)
    halves = Special("round_even" if op.is_pir else "round_away")
    rounded = op.emit(halves, t.affine(op, t.floating(op, x), 10.0**decimals))
    return t.cast(op, t.binary(op, "div", rounded, 10.0**decimals) if decimals else rounded, x.dtype)
