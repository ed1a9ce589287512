"""Activations. The common ones are a single Unary, which a pass can fuse into the op before."""

from oarlock.formats.lowering import Node, lowers
from oarlock.formats.lowering import tensors as t
from oarlock.program.values import Value


@lowers("relu sigmoid tanh", pir="relu sigmoid tanh")
def plain(op: Node) -> Value:
    return t.unary(op, op.type, op.input())


@lowers("swish silu", pir="swish silu")
def swish(op: Node) -> Value:
    x, beta = op.input(), op.number("beta", default=1)
    if beta == 1:
        return t.unary(op, "swish", x)
    return t.binary(op, "mul", x, t.unary(op, "sigmoid", t.affine(op, x, beta)))


@lowers(pir="swiglu", inputs="X Y")
def swiglu(op: Node) -> Value:
    gate, x = t.with_rank(op.input("X"), 1), op.optional("Y")
    if x is None:
        half = gate.shape[-1] // 2
        gate, x = t.narrow(op, gate, gate.rank - 1, 0, half), t.narrow(op, gate, gate.rank - 1, half)
    return t.binary(op, "mul", t.unary(op, "swish", gate), x)


@lowers("gelu", pir="gelu")
def gelu(op: Node) -> Value:
    return t.unary(op, "gelu_tanh" if op.flag("approximate") else "gelu", op.input())


@lowers("relu6", pir="relu6")
def relu6(op: Node) -> Value:
    return t.unary(op, "clip", op.input(), 0, op.number("threshold", default=6))


@lowers("brelu", pir="hardtanh")
def hard_tanh(op: Node) -> Value:
    return t.unary(op, "clip", op.input(), op.number("t_min", default=0), op.number("t_max", default=24))


@lowers("leaky_relu", pir="leaky_relu", renames={"negative_slope": "alpha"})
def leaky_relu(op: Node) -> Value:
    return t.unary(op, "leaky_relu", op.input(), op.number("alpha", default=0.02))


@lowers(pir="rrelu")
def random_relu(op: Node) -> Value:
    return t.unary(op, "leaky_relu", op.input(), (op.number("lower") + op.number("upper")) / 2)


@lowers("hard_sigmoid", pir="hardsigmoid")
def hard_sigmoid(op: Node) -> Value:
    return t.unary(op, "hard_sigmoid", op.input(), op.number("slope", default=0.2), op.number("offset", default=0.5))


@lowers("hard_swish", pir="hardswish")
def hard_swish(op: Node) -> Value:
    x = op.input()
    top, scale, offset = (op.number(name, default=n) for name, n in [("threshold", 6), ("scale", 6), ("offset", 3)])
    if (top, scale, offset) == (6, 6, 3):
        return t.unary(op, "hard_swish", x)
    gate = t.unary(op, "clip", t.affine(op, x, 1, offset), 0, top)
    return t.binary(op, "div", t.binary(op, "mul", x, gate), scale)


def _exponential_unit(op: Node, x: Value, alpha: float, exponent: Value) -> Value:
    return t.where(op, t.binary(op, "greater", x, 0), x, t.affine(op, t.unary(op, "exp", exponent), alpha, -alpha))


@lowers("elu", pir="elu")
def elu(op: Node) -> Value:
    return _exponential_unit(op, op.input(), op.number("alpha", default=1), op.input())


@lowers("celu", pir="celu")
def celu(op: Node) -> Value:
    x, alpha = op.input(), op.number("alpha", default=1)
    return _exponential_unit(op, x, alpha, t.binary(op, "div", x, alpha))


@lowers("selu", pir="selu")
def selu(op: Node) -> Value:
    return t.affine(op, _exponential_unit(op, op.input(), op.number("alpha"), op.input()), op.number("scale"))


def _softplus(op: Node, x: Value, threshold: float) -> Value:
    power = t.unary(op, "exp", x)
    # Far below zero the power is too small to change 1 + power in floating point.
    curve = t.where(op, t.binary(op, "less", x, -8), power, t.unary(op, "log", t.affine(op, power, 1, 1)))
    return t.where(op, t.binary(op, "greater", x, threshold), x, curve)


@lowers("softplus", pir="softplus")
def softplus(op: Node) -> Value:
    beta = op.number("beta", default=1)
    result = _softplus(op, t.affine(op, op.input(), beta), op.number("threshold", default=20))
    return result if beta == 1 else t.binary(op, "div", result, beta)


@lowers("mish", pir="mish", renames={"lambda": "threshold"})
def mish(op: Node) -> Value:
    x, threshold = op.input(), op.number("threshold", default=20)
    # From 10 on, the threshold changes nothing that a float32 can show. Paddle 1 writes -1 for none.
    if threshold <= 0 or threshold >= 10:
        return t.unary(op, "mish", x)
    return t.binary(op, "mul", x, t.unary(op, "tanh", _softplus(op, x, threshold)))


@lowers("soft_relu", pir="soft_relu")
def soft_relu(op: Node) -> Value:
    limit = op.number("threshold", default=40)
    return _softplus(op, t.unary(op, "clip", op.input(), -limit, limit), 20)


@lowers("logsigmoid", pir="logsigmoid")
def log_sigmoid(op: Node) -> Value:
    return t.affine(op, _softplus(op, t.affine(op, op.input(), -1), 20), -1)


@lowers("softsign", pir="softsign")
def softsign(op: Node) -> Value:
    return t.binary(op, "div", op.input(), t.affine(op, t.unary(op, "abs", op.input()), 1, 1))


@lowers("stanh", pir="stanh")
def scaled_tanh(op: Node) -> Value:
    return t.affine(op, t.unary(op, "tanh", t.affine(op, op.input(), op.number("scale_a"))), op.number("scale_b"))


@lowers("tanh_shrink", pir="tanh_shrink")
def tanh_shrink(op: Node) -> Value:
    return t.binary(op, "sub", op.input(), t.unary(op, "tanh", op.input()))


@lowers("hard_shrink", pir="hardshrink")
def hard_shrink(op: Node) -> Value:
    x = op.input()
    return t.where(op, t.binary(op, "greater", t.unary(op, "abs", x), op.number("threshold", default=0.5)), x, 0)


@lowers("softshrink", pir="softshrink", renames={"lambda": "threshold"})
def soft_shrink(op: Node) -> Value:
    x, threshold = op.input(), op.number("threshold", default=0.5)
    return t.binary(op, "sub", x, t.unary(op, "clip", x, -threshold, threshold))


@lowers("thresholded_relu", pir="thresholded_relu")
def thresholded_relu(op: Node) -> Value:
    x = op.input()
    return t.where(op, t.binary(op, "greater", x, op.number("threshold", default=1)), x, op.number("value", default=0))
