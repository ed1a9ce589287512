"""Sorting, top-k, and what else depends on the order of elements."""

from typing import Literal

from oarlock.errors import ModelError
from oarlock.formats.lowering import Node, lowers
from oarlock.formats.lowering import tensors as t
from oarlock.ops.indexing import Scatter
from oarlock.ops.ordering import SearchSorted, TopK, Unique
from oarlock.program.sizes import Size, at_least, product
from oarlock.program.values import INT32, INT64, Value


def _ordered(op: Node, count: Size | None, *, largest: bool) -> tuple[Value, ...]:
    """The first `count` elements (None for all) along the op's axis, and their indices."""
    x, axis = op.input(), op.integer("axis", default=-1)
    rows = t.move_axis(op, x, axis, -1) if x.rank else t.ravel(op, x)
    results = op.emit_all(TopK(rows.shape[-1] if count is None else count, largest), rows)
    return tuple(t.move_axis(op, each, -1, axis) if x.rank else t.reshape(op, each, ()) for each in results)


@lowers("top_k_v2 top_k", pir="topk", inputs="X k", outputs="Out Indices")
def top_k(op: Node) -> tuple[Value, ...]:
    return _ordered(op, op.size("k", "K", default=1), largest=op.flag("largest", default=True))


@lowers("argsort", pir="argsort", outputs="Out Indices")
def argsort(op: Node) -> tuple[Value, ...]:
    return _ordered(op, None, largest=op.flag("descending"))


@lowers("kthvalue", pir="kthvalue", outputs="Out Indices")
def kth_value(op: Node) -> tuple[Value, ...]:
    results = _ordered(op, op.size("k"), largest=False)
    if not op.input().rank:
        return results
    axis = t.position(op.integer("axis", default=-1), op.input().rank)
    return tuple(t.drop(op, t.narrow(op, each, axis, -1), [] if op.flag("keepdim") else [axis]) for each in results)


@lowers(pir="median", outputs="Out")
def median(op: Node) -> Value:
    x = op.input()
    axes = sorted({t.position(axis, x.rank) for axis in op.integers("axis") if x.rank}) or list(range(x.rank))
    others = [axis for axis in range(x.rank) if axis not in axes]
    kept, count = [x.shape[axis] for axis in others], product(x.shape[axis] for axis in axes)
    rows = t.reshape(op, t.transpose(op, x, others + axes), (*kept, count))
    ordered, _ = op.emit_all(TopK(count, largest=False), rows)
    lower, upper, last = (
        t.gather(op, ordered, t.tensor(op, i, INT64), len(kept)) for i in ((count - 1) // 2, count // 2, -1)
    )
    if op.text("mode", default="avg", choices=["avg", "min"]) == "avg":
        lower = t.affine(op, t.binary(op, "add", t.floating(op, lower), upper), 0.5)
    middle = t.where(op, t.binary(op, "not_equal", last, last), last, lower)
    return t.reshape(op, middle, [1 if a in axes else n for a, n in enumerate(x.shape)] if op.flag("keepdim") else kept)


def _groups(op: Node, order: Literal["ascending", "appearance", "runs"]) -> tuple[Value, ...]:
    """The distinct elements or slices, then the outputs of Unique."""
    axes = op.integers("axis", default=())
    x = op.input() if axes and op.input().rank else t.ravel(op, op.input())
    axis = t.position(axes[0], x.rank) if axes else 0
    firsts, *others = op.emit_all(Unique(order), t.move_axis(op, x, axis, 0))
    dtype = op.dtype(default=INT64)
    return t.gather(op, x, firsts, axis), *(t.cast(op, each, dtype) for each in (firsts, *others))


@lowers("unique", pir="unique", outputs="Out Indices Index Counts")
@lowers("unique_with_counts", outputs="Out Indices Index Count")
def unique(op: Node) -> tuple[Value, ...]:
    if op.is_pir or op.flag("is_sorted"):
        return _groups(op, "ascending")
    values, firsts, groups, sizes = _groups(op, "appearance")
    return values, firsts, groups if op.input().rank else t.reshape(op, groups, ()), sizes


@lowers("unique_consecutive", pir="unique_consecutive", outputs="Out Index Counts")
def unique_consecutive(op: Node) -> tuple[Value, ...]:
    values, _, groups, sizes = _groups(op, "runs")
    return values, groups, sizes


@lowers("searchsorted", pir="searchsorted", inputs="SortedSequence Values")
def search_sorted(op: Node) -> Value:
    search = SearchSorted("right" if op.flag("right") else "left")
    places = op.emit(search, op.input("SortedSequence"), op.input("Values"))
    return t.cast(op, places, INT32 if op.flag("out_int32") else INT64)


@lowers("bincount", pir="bincount", inputs="X Weights minlength")
def bincount(op: Node) -> Value:
    x = t.with_rank(op.input(), 1, 1)
    if x.dtype.kind != "i":
        raise ModelError(f"its input must be integers, not {x.dtype}")
    weights = op.optional("Weights") or t.fill(op, x.shape, 1, INT64)
    padded = t.concat(op, [t.cast(op, x, INT64), t.fill(op, [1], op.size("minlength", default=0) - 1, INT64)], 0)
    (last,) = op.builder.sizes(t.reduce(op, "max", padded, [0]))
    (least,) = op.builder.sizes(t.reduce(op, "min", t.concat(op, [x, t.fill(op, [1], 0, x.dtype)], 0), [0]))
    x = t.require(op, x, at_least(least, 0), "{} is negative, and so cannot be counted", least)
    return op.emit(Scatter("add"), t.fill(op, [last + 1], 0, weights.dtype), x, weights)
