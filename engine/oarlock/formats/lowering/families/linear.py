"""Matrix products, softmax and attention."""

import math
from functools import partial, reduce

from oarlock.formats.lowering import Node, lowers
from oarlock.formats.lowering import tensors as t
from oarlock.ops.linear import Inverse, MatMul
from oarlock.ops.reduction import Softmax
from oarlock.program.sizes import hint, product
from oarlock.program.values import INT64, Value, constant


def multiply(op: Node, x: Value, y: Value) -> Value:
    """NumPy's `matmul`, in which a vector is a row on the left and a column on the right."""
    left, right = t.promote(op, t.with_rank(x, 1), t.with_rank(y, 1))
    result = op.emit(MatMul(), t.widen(op, left, before=x.rank == 1), t.widen(op, right, after=y.rank == 1))
    return t.drop(op, result, [result.rank - 2] * (x.rank == 1) + [result.rank - 1] * (y.rank == 1))


def _operand(op: Node, slot: str, flag: str) -> Value:
    x = op.input(slot)
    return t.move_axis(op, x, -1, -2) if x.rank > 1 and op.flag(flag) else x


@lowers(
    "matmul_v2 bmm", pir="matmul bmm mv", inputs="X Y", renames={"trans_x": "transpose_x", "trans_y": "transpose_y"}
)
@lowers("matmul", renames={"transpose_X": "transpose_x", "transpose_Y": "transpose_y"})
@lowers("mv", renames={"Vec": "Y"})
def matmul(op: Node) -> Value:
    result = multiply(op, _operand(op, "X", "transpose_x"), _operand(op, "Y", "transpose_y"))
    return t.as_declared(op, t.affine(op, result, op.number("alpha", default=1)))


@lowers(pir="linear_v2", inputs="X Y Bias")
def linear(op: Node) -> Value:
    return t.binary(op, "add", multiply(op, op.input(), _operand(op, "Y", "transpose_weight")), op.input("Bias"))


@lowers("mul")
@lowers("fc", renames={"Input": "X", "W": "Y", "in_num_col_dims": "x_num_col_dims"})
def flattened_matmul(op: Node) -> Value:
    x, y = op.input("X"), op.input("Y")
    if op.flag("padding_weights"):
        y = t.narrow(op, t.narrow(op, y, 0, 0, -4), 1, 0, -4)
    rows, columns = (
        x.shape[: op.integer("x_num_col_dims", default=1)],
        y.shape[op.integer("y_num_col_dims", default=1) :],
    )
    x = t.reshape(op, x, (*rows, product(x.shape[len(rows) :])))
    y = t.reshape(op, y, (product(y.shape[: y.rank - len(columns)]), product(columns)))
    result = t.reshape(op, multiply(op, x, y), (*rows, *columns))
    if bias := op.optional("Bias"):
        result = t.binary(op, "add", result, t.ravel(op, bias))
    return t.unary(op, "relu", result) if op.text("activation_type", default="", choices=["", "relu"]) else result


@lowers("addmm", pir="addmm baddbmm", inputs="Input X Y", renames={"Alpha": "alpha", "Beta": "beta"})
def add_matmul(op: Node) -> Value:
    result = t.affine(op, multiply(op, op.input("X"), op.input("Y")), op.number("alpha", default=1))
    return t.binary(op, "add", result, t.affine(op, op.input("Input"), op.number("beta", default=1)))


@lowers("multi_dot", pir="multi_dot")
def multi_dot(op: Node) -> Value:
    return t.as_declared(op, reduce(partial(multiply, op), op.inputs() or [op.input()]))


@lowers("dot", pir="dot", inputs="X Y")
def dot(op: Node) -> Value:
    products = t.with_rank(t.binary(op, "mul", op.input("X"), op.input("Y")), 1)
    # Before 2.5 the summed axis stayed.
    kept = not op.is_pir and any(len(op.namespace.declared(name).shape) == products.rank for name in op.record.writes)
    return t.reduce(op, "sum", products, [products.rank - 1], keep=kept)


@lowers("bilinear_tensor_product", pir="bilinear", inputs="X Y Weight Bias")
def bilinear(op: Node) -> Value:
    halfway = multiply(op, t.with_rank(op.input("X"), 2, 2), t.with_rank(op.input("Weight"), 3, 3))
    sums = t.reduce(op, "sum", t.binary(op, "mul", halfway, t.with_rank(op.input("Y"), 2, 2)), [2], keep=False)
    result, bias = t.transpose(op, sums, [1, 0]), op.optional("Bias")
    return t.binary(op, "add", result, bias) if bias else result


@lowers("cross", pir="cross", inputs="X Y", renames={"dim": "axis"})
def cross(op: Node) -> Value:
    x, y, axis = t.with_rank(op.input("X"), 1), op.input("Y"), op.integer("axis", default=9)
    if axis == 9:  # Paddle's way to ask for the first axis of size 3.
        axis = next((axis for axis, size in enumerate(x.shape) if hint(size) == 3), axis)
    axis = t.position(axis, x.rank)
    x, y = (t.reshape(op, each, t.replaced(x.shape, axis, 3)) for each in (x, y))

    def term(first: list[int], second: list[int]) -> Value:
        return t.binary(op, "mul", t.gather(op, x, constant(first), axis), t.gather(op, y, constant(second), axis))

    return t.binary(op, "sub", term([1, 2, 0], [2, 0, 1]), term([2, 0, 1], [1, 2, 0]))


@lowers("kron", pir="kron", inputs="X Y")
def kronecker(op: Node) -> Value:
    rank = max(op.input("X").rank, op.input("Y").rank)
    x, y = (t.widen(op, op.input(slot), before=rank - op.input(slot).rank) for slot in ("X", "Y"))
    outer = t.reshape(op, x, [each for size in x.shape for each in (size, 1)])
    inner = t.reshape(op, y, [each for size in y.shape for each in (1, size)])
    return t.reshape(op, t.binary(op, "mul", outer, inner), [a * b for a, b in zip(x.shape, y.shape, strict=True)])


@lowers("inverse", pir="inverse", inputs="Input", outputs="Output")
def inverse(op: Node) -> Value:
    return op.emit(Inverse(), op.input("Input"))


def _softmax_axis(op: Node, x: Value) -> int:
    return t.position(op.integer("axis", default=-1), x.rank)


@lowers("softmax", pir="softmax")
def softmax(op: Node) -> Value:
    x = t.floating(op, op.input())
    return t.reshape(op, op.emit(Softmax(_softmax_axis(op, x)), x if x.rank else t.ravel(op, x)), x.shape)


@lowers("log_softmax", pir="log_softmax")
def log_softmax(op: Node) -> Value:
    return _log_softmax(op, op.input())


def _log_softmax(op: Node, x: Value) -> Value:
    axes = [_softmax_axis(op, x)]
    shifted = t.binary(op, "sub", x, t.reduce(op, "max", x, axes))
    return t.binary(op, "sub", shifted, t.unary(op, "log", t.reduce(op, "sum", t.unary(op, "exp", shifted), axes)))


@lowers("softmax_with_cross_entropy", pir="cross_entropy_with_softmax", inputs="Logits Label", outputs="Softmax Loss")
def softmax_with_cross_entropy(op: Node) -> tuple[Value, Value]:
    x, label = t.with_rank(op.input("Logits"), 1), op.input("Label")
    axis, is_logits = _softmax_axis(op, x), op.flag("use_softmax", default=True)
    logarithms = _log_softmax(op, x) if is_logits else t.unary(op, "log", x)
    if op.flag("soft_label"):
        terms = t.binary(op, "mul", logarithms, label)
    else:
        label = t.reshape(op, t.cast(op, label, INT64), t.replaced(x.shape, axis, 1))
        chosen = t.binary(op, "equal", label, t.arange(op, x.shape[axis], after=x.rank - 1 - axis))
        counted = t.binary(op, "not_equal", label, op.integer("ignore_index", default=-100))
        terms = t.where(op, t.binary(op, "and", chosen, counted), logarithms, 0)
    return op.emit(Softmax(axis), x) if is_logits else x, t.affine(op, t.reduce(op, "sum", terms, [axis]), -1)


@lowers("add_position_encoding", pir="add_position_encoding")
def add_position_encoding(op: Node) -> Value:
    x = t.floating(op, t.with_rank(op.input(), 3, 3))
    half = x.shape[2] // 2
    exponents = t.binary(op, "div", t.arange(op, half, x.dtype), t.binary(op, "max", half - 1, 1))
    rates = t.unary(op, "exp", t.affine(op, exponents, -math.log(10000)))
    angles = t.binary(op, "mul", t.arange(op, x.shape[1], x.dtype, after=1), rates)
    waves = t.concat(op, [t.unary(op, "sin", angles), t.unary(op, "cos", angles)], 1)
    return t.binary(op, "add", t.affine(op, x, op.number("alpha")), t.affine(op, waves, op.number("beta")))
