"""Reductions, norms and running totals."""

import math
from functools import partial

from oarlock.errors import ModelError
from oarlock.formats.lowering import Node, lowers
from oarlock.formats.lowering import tensors as t
from oarlock.formats.lowering.families.arithmetic import power
from oarlock.ops.reduction import Accumulate
from oarlock.program.sizes import product
from oarlock.program.values import BOOL, INT32, INT64, Value

_SPELLINGS = {"dim": "axis", "keep_dim": "keepdim", "keepdims": "keepdim", "out_dtype": "dtype"}


def _axes(op: Node, x: Value) -> list[int]:
    axes = () if op.flag("reduce_all") or op.flag("asvector") else op.integers("axis", default=())
    return sorted({t.position(axis, x.rank) for axis in axes}) if axes and x.rank else list(range(x.rank))


def _finish(op: Node, reduced: Value, axes: list[int]) -> Value:
    return t.as_declared(op, reduced if op.flag("keepdim") else t.drop(op, reduced, axes))


def _reduce(kind: t.Reduction, op: Node) -> Value:
    x = op.input()
    if kind != "mean" and op.type.endswith(("all", "any")):
        x = t.cast(op, x, BOOL)
    elif kind == "sum":
        # Paddle has widened sums of int32 only since 2.4, and the file says which it expects.
        is_narrow = any(op.namespace.declared(name).dtype == "int32" for name in op.record.writes)
        x = t.cast(op, x, op.dtype(default=INT64 if x.dtype in (BOOL, INT32) and not is_narrow else x.dtype))
    return _finish(op, t.reduce(op, kind, x, _axes(op, x)), _axes(op, x))


_KINDS: list[tuple[t.Reduction, str, str]] = [
    ("sum", "reduce_sum", "sum"),
    ("mean", "reduce_mean mean", "mean mean_all"),
    ("prod", "reduce_prod", "prod"),
    ("max", "reduce_max reduce_amax reduce_any", "max amax any"),
    ("min", "reduce_min reduce_amin reduce_all", "min amin all"),
]
for _kind, _names, _pir in _KINDS:
    lowers(_names, pir=_pir, inputs="X axis", renames=_SPELLINGS)(partial(_reduce, _kind))


@lowers("logsumexp", pir="logsumexp")
def log_sum_exp(op: Node) -> Value:
    x = t.floating(op, op.input())
    axes = _axes(op, x)
    largest = t.reduce(op, "max", x, axes)
    shift = t.where(op, t.binary(op, "less", t.unary(op, "abs", largest), math.inf), largest, 0)
    total = t.reduce(op, "sum", t.unary(op, "exp", t.binary(op, "sub", x, shift)), axes)
    return _finish(op, t.binary(op, "add", t.unary(op, "log", total), shift), axes)


def _norm(op: Node, x: Value, order: float, axes: list[int]) -> Value:
    if order == 0:
        return t.reduce(op, "sum", t.cast(op, t.binary(op, "not_equal", x, 0), x.dtype), axes)
    magnitudes = x if order == 2 else t.unary(op, "abs", x)
    if math.isinf(order):
        return t.reduce(op, "max" if order > 0 else "min", magnitudes, axes)
    return power(op, t.reduce(op, "sum", power(op, magnitudes, order), axes), 1 / order)


@lowers("p_norm frobenius_norm", pir="p_norm frobenius_norm", inputs="X axis", renames=_SPELLINGS)
def p_norm(op: Node) -> Value:
    x = op.input()
    return _finish(op, _norm(op, x, op.number("porder", default=2), _axes(op, x)), _axes(op, x))


@lowers("dist", pir="dist", inputs="X Y")
def distance(op: Node) -> Value:
    gaps = t.binary(op, "sub", op.input("X"), op.input("Y"))
    return _finish(op, _norm(op, gaps, op.number("p", default=2), _axes(op, gaps)), _axes(op, gaps))


@lowers("norm", pir="norm", outputs="Out Norm")
def l2_normalize(op: Node) -> tuple[Value, Value]:
    x = op.input()
    squares = t.reduce(op, "sum", power(op, x, 2), _axes(op, x))
    norm = t.unary(op, "sqrt", t.affine(op, squares, 1, op.number("epsilon", default=1e-10)))
    return t.binary(op, "div", x, norm), norm


@lowers("data_norm", outputs="Y")
def data_norm(op: Node) -> Value:
    if op.integer("slot_dim", default=-1) > 0:
        raise ModelError("its slot_dim is not supported")
    count = op.input("BatchSize")
    centred = t.binary(op, "sub", t.with_rank(op.input(), 2, 2), t.binary(op, "div", op.input("BatchSum"), count))
    y = t.binary(op, "mul", centred, power(op, t.binary(op, "div", count, op.input("BatchSquareSum")), 0.5))
    if op.flag("enable_scale_and_shift"):
        return t.affine(op, y, op.input("scale_w"), op.input("bias"))
    return y


@lowers("cos_sim")
def cosine_similarity(op: Node) -> Value:
    rows = (t.with_rank(op.input(slot), 1) for slot in ("X", "Y"))
    x, y = (t.reshape(op, each, (each.shape[0], product(each.shape[1:]))) for each in rows)
    lengths = t.binary(op, "mul", _norm(op, x, 2, [1]), _norm(op, y, 2, [1]))
    return t.binary(op, "div", t.reduce(op, "sum", t.binary(op, "mul", x, y), [1]), lengths)


def _along(op: Node) -> tuple[Value, int]:
    """The input, flattened if the op says so or if it is a scalar, and the axis to work along."""
    x = op.input()
    if op.flag("flatten") or not x.rank:
        return t.ravel(op, x), 0
    return x, t.position(op.integer("axis", default=-1), x.rank)


@lowers("arg_max arg_min", pir="argmax argmin", inputs="X axis", renames=_SPELLINGS)
def arg_extreme(op: Node) -> Value:
    """The first index of the extreme. Made of reductions, so that it runs in kernels."""
    x, axis = _along(op)
    kind: t.Reduction = "max" if op.type.endswith("max") else "min"
    beaten = t.binary(op, "less" if kind == "max" else "greater", x, t.reduce(op, kind, x, [axis]))
    places = t.where(op, beaten, math.inf, t.arange(op, x.shape[axis], INT32, after=x.rank - 1 - axis))
    first = t.cast(op, t.reduce(op, "min", places, [axis]), op.dtype(default=INT64))
    if op.flag("keepdim") and x is not op.input():
        return t.reshape(op, first, [1] * op.input().rank)
    return _finish(op, first, [axis])


@lowers("cumsum cumprod logcumsumexp", pir="cumsum cumprod logcumsumexp", inputs="X axis", renames=_SPELLINGS)
def running_total(op: Node) -> Value:
    x, axis = _along(op)
    scan, nothing = {
        "cumsum": (Accumulate("sum", axis), 0.0),
        "cumprod": (Accumulate("prod", axis), 1.0),
        "logcumsumexp": (Accumulate("logsumexp", axis), -math.inf),
    }[op.type]
    totals = t.flip(op, x, axis) if op.flag("reverse") else x
    if op.flag("exclusive"):
        padded = t.concat(op, [t.fill(op, t.replaced(x.shape, axis, 1), nothing, x.dtype), totals], axis)
        totals = t.narrow(op, padded, axis, 0, -1)
    totals = op.emit(scan, t.floating(op, totals) if op.type == "logcumsumexp" else totals)
    totals = t.flip(op, totals, axis) if op.flag("reverse") else totals
    return t.reshape(op, totals, x.shape if op.flag("flatten") else op.input().shape)


@lowers("cummax cummin", pir="cummax cummin", outputs="out indices", renames={"x": "X"})
def running_extreme(op: Node) -> tuple[Value, Value]:
    x, axis = _along(op)
    extremes = op.emit(Accumulate("max" if op.type == "cummax" else "min", axis), x)
    places = t.arange(op, x.shape[axis], op.dtype(default=INT64), after=x.rank - 1 - axis)
    latest = op.emit(Accumulate("max", axis), t.where(op, t.binary(op, "equal", x, extremes), places, 0))
    return t.reshape(op, extremes, op.input().shape), t.reshape(op, latest, op.input().shape)
