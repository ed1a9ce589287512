"""Elementwise arithmetic, comparisons, logic and casts."""

import numpy as np
import paddle

from tests.cases.language import bools, case, floats, given, ints, op, weight

N, W = (2, 1), (5, 19)
SPECIAL = given([np.nan, np.inf, -np.inf, 0.0, -1.5, 2.0], dtype="float32")


def each(*names):
    return lambda *inputs: [getattr(paddle, name)(*inputs) for name in names]


arithmetic = each("add", "subtract", "multiply", "divide", "maximum", "minimum")
comparisons = each("equal", "not_equal", "less_than", "less_equal", "greater_than", "greater_equal")
case("broadcast", arithmetic, x=floats(N, 3, (1, 4), W), y=floats((3, 1), (4, 1), W, low=0.5))
case("zero_dimensional", lambda x, y: [arithmetic(x, y), arithmetic(y, y)], x=floats(W), y=floats(low=0.5))
case("empty", lambda x, y: [x + y, paddle.exp(x), x > y], x=floats((0, 2), 3), y=floats(3), only=3)
case("channels", lambda x: (x * weight(1, 3, 1, 1) + weight(3, 1, 1)) * weight(1) - weight(5), x=floats(N, 3, W, 5))
case("doubles", arithmetic, x=floats(N, 3, dtype="float64"), y=floats(3, low=0.5, dtype="float64"))
for dtype in ("int32", "int64"):
    case(
        f"whole_{dtype}",
        lambda x, y: [each("add", "subtract", "multiply", "maximum", "minimum", "remainder")(x, y), x**y, x.abs()],
        x=ints(N, W, low=-9, dtype=dtype),
        y=ints(W, low=1, high=4, dtype=dtype),
    )
SIGNED = {"x": given([7, -7, 7, -7, 6, 0, 2**40 + 1]), "y": given([2, 2, -2, -2, -3, 5, 3])}
case("whole_division", each("floor_divide", "remainder", "divide"), **SIGNED)
case("float_remainder", each("remainder", "floor_divide"), x=floats(9, low=-9, high=9), y=floats(9, low=1), only=3)
case("float_modulo", lambda x, y: [x % y, x % -y], x=floats(9, low=-9, high=9), y=floats(9, low=1))
case("powers", lambda x, y: [x**y, x**2, x**-0.5, x**3, x**1.7, y**2, 2**y], x=floats(N, W, low=0.25), y=floats(W))
case("whole_power", lambda x: x**3, x=ints(5, low=-4))
case("power_tensor", lambda x, y: op("pow", {"X": x, "FactorTensor": y}), x=floats(5, low=0.5), y=floats(1), only=2)
case("other_binary", each("atan2", "fmax", "fmin", "heaviside"), x=SPECIAL, y=floats(6))
case("sign_copy", each("copysign"), x=floats(7), y=floats(2, 7), only=3)
case("promotion", lambda x, y: [x + y, y * x, x > y], x=floats(N, 3), y=floats(3, dtype="float64"))
case(
    "legacy_axis",
    lambda x, y, z: [
        *(op(f"elementwise_{name}", {"X": x, "Y": y}, axis=1) for name in ("add", "sub", "mul", "div", "max", "min")),
        op("elementwise_sub", {"X": y, "Y": x}, axis=1),
        op("elementwise_mul", {"X": x, "Y": z}, axis=0),
        op("minus", {"X": x, "Y": x * 3}),
    ],
    x=floats(2, 3, 4, W),
    y=floats(3, 4, low=0.5),
    z=floats(2),
    only=2,
)
case("compare_floats", comparisons, x=floats(N, W), y=floats(W))
case("compare_whole", comparisons, x=ints(N, W, high=3), y=ints(W, high=3))
case("compare_special", lambda x: [comparisons(x, x * 1), each("isnan", "isinf", "isfinite")(x)], x=SPECIAL)
case(
    "compare_all",
    lambda x, y: [paddle.isclose(x, y, 0.5, 0.3), paddle.allclose(x, y), paddle.equal_all(x, x * 1)],
    x=floats(W),
    y=floats(W),
)
logic = each("logical_and", "logical_or", "logical_xor")
bitwise = each("bitwise_and", "bitwise_or", "bitwise_xor")
case("logic", lambda x, y: [logic(x, y), bitwise(x, y), ~x, paddle.logical_not(x), x == y], x=bools(N, W), y=bools(W))
case("logic_of_numbers", lambda x, y: [logic(x, y), paddle.logical_not(x)], x=ints(N, W, high=3), y=ints(W, high=3))
case("bitwise", lambda x, y: [bitwise(x, y), ~x], x=ints(N, W, low=-99, high=99), y=ints(W, low=-99, high=99))
case("shifts", each("bitwise_left_shift", "bitwise_right_shift"), x=ints(9, low=-99, high=99), y=ints(9), only=3)
case(
    "scale",
    lambda x, n, s: [
        paddle.scale(x, 1.5, -0.25),
        paddle.scale(x, -3.0, 2.0, bias_after_scale=False),
        paddle.scale(x, s, 1.0),
        paddle.scale(n, 3.0, -2.0),
        paddle.scale(n, 2.5, 1.5),
        n / 4,
        1 - x,
    ],
    x=floats(N, W),
    n=ints(W, low=-9),
    s=floats(1),
)
case(
    "clip",
    lambda x, n, low: [x.clip(-0.5, 1), x.clip(min=0), x.clip(max=0.3), x.clip(low, 1.5), n.clip(-2, 3), n.clip(min=0)],
    x=floats(N, W),
    n=ints(W, low=-9),
    low=floats(1, high=0),
)
case(
    "cast",
    lambda x, n, b: [
        [x.astype(dtype) for dtype in ("int32", "int64", "bool", "float64", "int8", "int16")],
        [n.astype(dtype) for dtype in ("float32", "float16", "int32", "bool", "uint8")],
        [b.astype(dtype) for dtype in ("float32", "int64")],
    ],
    x=floats(N, W, low=-9, high=9),
    n=ints(W, high=300),
    b=bools(W),
)
case(
    "where",
    lambda c, x, y: [paddle.where(c, x, y), paddle.where(c, x, x * 2)],
    c=bools(N, W),
    x=floats(N, W),
    y=floats(W),
)
case("masked_fill", lambda x, mask: paddle.masked_fill(x, mask, -1e4), x=floats(N, 3, W), mask=bools(3, W))
case("add_n", lambda x, y: [paddle.add_n([x, y, x]), paddle.add_n([x])], x=floats(N, W), y=floats(N, W))
case("lerp", paddle.lerp, x=floats(N, W), y=floats(W), w=floats(N, 1))
case("increment", lambda x: paddle.increment(x * 2, 3.0), x=ints(1))
case("trigonometry", each("sin", "cos", "tan", "asin", "acos", "atan"), x=floats(N, W, low=-1, high=1))
case("hyperbolic", lambda x: [each("sinh", "cosh", "asinh")(x), (x + 4).acosh(), (x / 3).atanh()], x=floats(N, W))
case("logarithms", each("log", "log2", "log10", "log1p", "sqrt", "rsqrt", "reciprocal"), x=floats(N, W, low=0.01))
case("exponentials", each("exp", "expm1", "erf", "square", "abs", "sign", "neg"), x=floats(N, W, low=-4, high=4))
case("logit", lambda x: [paddle.logit(x, 0.2), paddle.logit(x)], x=floats(N, W, low=0.01, high=0.99))
HALVES = given([-2.5, -1.5, -0.5, -0.3, 0, 0.49999997, 0.5, 1.5, 2.5, 2.7, 8388609], dtype="float32")
case("rounding", each("floor", "ceil", "round", "trunc"), x=HALVES)
case("rounding_places", lambda x: [paddle.round(x, 1), paddle.round(x * 100, -1)], x=floats(9), only=3)
case("logarithm_of_whole", each("log", "exp"), x=ints(5, low=1))
case(
    "truncated_quotient",
    lambda x, n, d: [
        paddle.div(x, d.astype("float32"), rounding_mode="trunc"),
        paddle.div(n, d, rounding_mode="trunc"),
    ],
    x=floats(9, low=-9, high=9),
    n=ints(2, 9, low=-9),
    d=ints(9, low=1, high=4),
    only=3,
)
