"""Pooling, and its reverse."""

from typing import Literal

from oarlock.errors import ModelError
from oarlock.formats.lowering import Node, Results, lowers
from oarlock.formats.lowering.formula import Term
from oarlock.formats.lowering.pictures import channels_first, in_own_layout, padding, positive
from oarlock.ops.pooling import AdaptivePool, MaxIndices, Pool, Unpool
from oarlock.ops.reduction import Reduce
from oarlock.program.values import Value

_INDEXED = "max_pool2d_with_index max_pool3d_with_index"


@lowers("pool2d pool3d", pir="pool2d pool3d", inputs="X ksize", renames={"kernel_size": "ksize"})
def pool(op: Node) -> Value:
    is_max = op.text("pooling_type", choices=("max", "avg")) == "max"
    return in_own_layout(op, _pooled(op, _input(op), "max" if is_max else "average")[0])


@lowers(pir="lp_pool2d", renames={"kernel_size": "ksize"})
def power_pool(op: Node) -> Value:
    x, power = _input(op), op.number("norm_type")
    if not power:
        raise ModelError("its norm_type cannot be 0")
    rows, columns = positive(op, "ksize", 2)
    strides = positive(op, "strides", 2, 1)
    pads = padding(op, x.shape[2:], (rows, columns), strides)
    # Zeros make every window whole, so that its sum is its mean times its size.
    for axis, (before, after) in enumerate(pads):
        x = x.pad(axis + 2, before, after + (strides[axis] - 1) * op.flag("ceil_mode"))
    means = x.binary("pow", power).apply(Pool("average", (rows, columns), strides, ((0, 0), (0, 0))))
    return in_own_layout(op, (means * (rows * columns)).binary("pow", 1 / power))


@lowers(_INDEXED, pir=_INDEXED, outputs="Out Mask", renames={"kernel_size": "ksize"})
def max_pool_with_index(op: Node) -> Results:
    x = _input(op)
    largest, windows = _pooled(op, x, "max")
    if not op.is_used("Mask"):
        return largest.value
    geometry = (windows.window, windows.strides, tuple(before for before, _ in windows.pads)) if windows else ()
    return largest.value, x.apply(MaxIndices(largest.shape[2:], *geometry)).value


@lowers("unpool unpool3d", pir="unpool unpool3d", inputs="X Indices output_size")
def unpool(op: Node) -> Value:
    return _input(op).apply(Unpool(op.sizes("output_size")), Term.of(op, "Indices")).value


@lowers("maxout", pir="maxout")
def maxout(op: Node) -> Value:
    axis, (groups,) = op.integer("axis", default=1), positive(op, "groups", 1)
    x = Term.of(op).move_axis(axis, -1)
    grouped = x.reshape(*x.shape[:-1], x.shape[-1] // groups, groups)
    return grouped.apply(Reduce("max", (x.rank,)))[..., 0].move_axis(-1, axis).value


def _input(op: Node) -> Term:
    return channels_first(op, rank=5 if "3d" in op.type else 4)


def _pooled(op: Node, x: Term, kind: Literal["max", "average"]) -> tuple[Term, Pool | None]:
    """The result, and the operator if its windows slide."""
    axes = x.rank - 2
    if _is_global(op, x):
        return x.apply(Reduce("max" if kind == "max" else "mean", tuple(range(2, x.rank)))), None
    if op.flag("adaptive"):
        return x.apply(AdaptivePool(kind, op.sizes("ksize"))), None
    window, strides = positive(op, "ksize", axes), positive(op, "strides", axes, 1)
    pads = padding(op, x.shape[2:], window, strides)
    windows = Pool(kind, window, strides, pads, op.flag("ceil_mode"), op.flag("exclusive", default=True))
    return x.apply(windows), windows


def _is_global(op: Node, x: Term) -> bool:
    """Exports also spell it as one adaptive bin, or as a window of the picture's own size."""
    if op.flag("global_pooling"):
        return True
    if op.flag("adaptive"):
        return op.sizes("ksize") == (1,) * (x.rank - 2)
    is_padded = op.text("padding_algorithm", default="EXPLICIT") == "SAME" or any(op.integers("paddings", default=()))
    return op.sizes("ksize") == x.shape[2:] and not is_padded
