"""Activations."""

import paddle
import paddle.nn.functional as F

from tests.cases.language import case, floats, given, op, weight

WIDE = floats((2, 1), 3, (5, 2), (7, 19), low=-8, high=8)
EXTREME = given([-1e4, -100, -20.5, -1e-6, 0, 1e-6, 20.5, 100, 1e4], dtype="float32")


def defaults(x):
    names = "relu relu6 sigmoid tanh silu swish hardswish hardsigmoid gelu mish elu selu celu softplus softsign"
    names += " log_sigmoid leaky_relu hardtanh hardshrink softshrink tanhshrink thresholded_relu"
    return [getattr(F, name)(x) for name in names.split()]


case("defaults", defaults, x=floats((2, 1), (7, 19), low=-8, high=8))
case("extremes", defaults, x=EXTREME)
case(
    "attributes",
    lambda x: [
        F.leaky_relu(x, 0.3),
        F.leaky_relu(x, 1.5),
        F.hardsigmoid(x, 0.3, 0.4),
        F.gelu(x, approximate=True),
        F.elu(x, 0.7),
        F.celu(x, 1.7),
        F.selu(x, 1.3, 0.6),
        F.softplus(x, 2.0, 3.0),
        F.hardtanh(x, -0.5, 2.0),
        F.hardshrink(x, 1.5),
        F.softshrink(x, 1.5),
        F.thresholded_relu(x, 2.5),
        paddle.stanh(x, 0.5, 1.5),
    ],
    x=floats((2, 1), (7, 19), low=-8, high=8),
)
case("rrelu", lambda x: F.rrelu(x, 0.1, 0.4, training=False), x=floats(9), only=3)
case("threshold_value", lambda x: F.thresholded_relu(x, 0.5, -3.0), x=floats(9), only=3)
case("swiglu", lambda x: [paddle.incubate.nn.functional.swiglu(x, y) for y in (None, x * 2)], x=floats(3, 8), only=3)
case("prelu", lambda x: [F.prelu(x, weight(1)), F.prelu(x, weight(3, high=2))], x=WIDE)
case("prelu_last", lambda x: F.prelu(x, weight(3), data_format="NHWC"), x=floats((2, 1), (4, 2), 2, 3))
case("prelu_rows", lambda x: F.prelu(x, weight(3)), x=floats((2, 1), 3))
case(
    "prelu_element",
    lambda x: op("prelu", {"X": x, "Alpha": weight(1, 3, 4)}, mode="element"),
    x=floats(2, 3, 4),
    only=2,
)
case("maxout", lambda x: [F.maxout(x, 2, axis=1), F.maxout(x, 3, axis=3)], x=floats((2, 1), 4, (2, 3), 6))
case(
    "legacy",
    lambda x: [op("soft_relu", {"X": x}, threshold=3.0), op("mish", {"X": x}, threshold=2.0)],
    x=floats(19, low=-8, high=8),
    only=2,
)
