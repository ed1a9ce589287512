"""Gathers and scatters. Indexing along several axes becomes indexing along one, by flat position."""

from collections.abc import Sequence
from typing import Literal

from oarlock.errors import ModelError
from oarlock.formats.lowering import Node, lowers
from oarlock.formats.lowering import tensors as t
from oarlock.ops.indexing import Backtrace, NonZero, Scatter
from oarlock.program.sizes import at_least, equal, hint, product
from oarlock.program.values import BOOL, FLOAT32, INT32, INT64, MAX_RANK, Value

Combination = Literal["set", "add", "mul", "max", "min"]


def _flat(op: Node, x: Value, coordinates: Sequence[Value]) -> tuple[Value, Value]:
    """x with the leading axes that the coordinates index merged into one, and the positions along that."""
    if len(coordinates) > x.rank:
        raise ModelError(f"{x.type} cannot be indexed along {len(coordinates)} axes")
    if len(coordinates) == 1:
        return x, coordinates[0]
    positions = t.tensor(op, 0, INT64)
    for axis, coordinate in enumerate(coordinates):
        # Looking a coordinate up among the valid ones checks it, and counts a negative one from the end.
        valid = t.affine(op, t.arange(op, x.shape[axis]), product(x.shape[axis + 1 : len(coordinates)]))
        offsets = t.gather(op, valid, coordinate)
        positions = t.binary(op, "add", positions, offsets) if axis else offsets
    return t.reshape(op, x, (product(x.shape[: len(coordinates)]), *x.shape[len(coordinates) :])), positions


def pick(op: Node, x: Value, coordinates: Sequence[Value]) -> Value:
    """NumPy's x[*coordinates]."""
    return t.gather(op, *_flat(op, x, coordinates))


def place(op: Node, x: Value, coordinates: Sequence[Value], values: Value, kind: Combination = "set") -> Value:
    """A copy of x after NumPy's x[*coordinates] = values, or with each value combined with what is there."""
    rows, positions = _flat(op, x, coordinates)
    shape = (*positions.shape, *rows.shape[1:])
    values = t.expand(op, t.cast(op, values, x.dtype), (*[1] * (values.rank - len(shape)), *shape))
    values = t.reshape(op, values, (positions.type.count, *rows.shape[1:]))
    return t.reshape(op, op.emit(Scatter(kind), rows, t.ravel(op, positions), values), x.shape)


def _columns(op: Node, index: Value) -> list[Value]:
    """The coordinates that lie along an index's last axis. Their number must be that which the file declares."""
    count, last = hint(t.with_rank(index, 1).shape[-1]), index.rank - 1
    if count > MAX_RANK:
        raise ModelError(f"an index cannot have {count} coordinates")
    index = t.reshape(op, index, (*index.shape[:-1], count))
    return [t.drop(op, t.narrow(op, index, last, column, column + 1), [last]) for column in range(count)]


def _vector(op: Node, index: Value) -> Value:
    """Paddle takes a column of indices for a vector."""
    return t.drop(op, index, [1]) if index.rank == 2 else index


def _axis(op: Node, x: Value, *slots: str) -> int:
    return t.position(op.integer("axis", *slots, default=0), t.with_rank(x, 1).rank)


@lowers("gather index_select", pir="gather index_select", inputs="X Index axis", renames={"dim": "axis"})
def gather(op: Node) -> Value:
    x = op.input()
    return t.gather(op, x, _vector(op, op.input("Index")), _axis(op, x, "Axis"))


@lowers("gather_nd", pir="gather_nd", inputs="X Index")
def gather_nd(op: Node) -> Value:
    return t.as_declared(op, pick(op, *_addressed(op)))


def _addressed(op: Node) -> tuple[Value, list[Value]]:
    """X and its coordinates. An index with none addresses the whole of X, as the only row of a new axis."""
    x, index = op.input(), op.input("Index")
    if coordinates := _columns(op, index):
        return x, coordinates
    x = t.require(op, x, equal(index.shape[-1], 0), "the index must have no coordinates, not {}", index.shape[-1])
    return t.widen(op, x, before=1), [t.fill(op, index.shape[:-1], 0, INT64)]


def _along_axis(op: Node, x: Value, index: Value, axis: int) -> list[Value]:
    """The coordinates that `index` gives along one axis, and its own position along the others."""
    t.with_rank(index, x.rank, x.rank)
    return [index if i == axis else t.arange(op, size, after=x.rank - 1 - i) for i, size in enumerate(index.shape)]


@lowers("take_along_axis", pir="take_along_axis", inputs="Input Index", outputs="Result", renames={"Axis": "axis"})
@lowers("index_sample", pir="index_sample", inputs="Input Index", renames={"X": "Input"}, defaults={"axis": 1})
def take_along_axis(op: Node) -> Value:
    x = op.input("Input")
    return pick(op, x, _along_axis(op, x, op.input("Index"), _axis(op, x)))


@lowers("lookup_table_v2 lookup_table", pir="embedding", inputs="Ids W")
def embedding(op: Node) -> Value:
    ids, padding = op.input("Ids"), op.integer("padding_idx", default=-1)
    if op.type == "lookup_table":
        ids = t.drop(op, ids, [ids.rank - 1])
    # A narrow type may not hold the padding's index.
    ids = ids if ids.dtype in (INT32, INT64) else t.cast(op, ids, INT64)
    rows = t.gather(op, t.with_rank(op.input("W"), 2, 2), ids)
    return rows if padding == -1 else t.where(op, t.widen(op, t.binary(op, "equal", ids, padding), after=1), 0, rows)


@lowers("one_hot_v2 one_hot", pir="one_hot", inputs="X depth")
def one_hot(op: Node) -> Value:
    x, classes = op.input(), t.arange(op, op.size("depth", "depth_tensor"))
    if op.type == "one_hot" and not op.is_pir:
        x = t.drop(op, x, [x.rank - 1])
    if not op.flag("allow_out_of_range"):
        x = t.gather(op, classes, x)
    return t.cast(op, t.binary(op, "equal", t.widen(op, x, after=1), classes), op.dtype(default=FLOAT32))


@lowers("multiplex", pir="multiplex", inputs="X Ids")
def multiplex(op: Node) -> Value:
    candidates = t.concat(op, [t.widen(op, x, before=1) for x in op.inputs() or [op.input()]], 0)
    choices = t.ravel(op, op.input("Ids"))
    return pick(op, candidates, [choices, t.arange(op, choices.shape[0])])


@lowers("where_index", pir="nonzero", inputs="Condition")
def nonzero(op: Node) -> Value:
    return op.emit(NonZero(), op.input("Condition"))


@lowers("masked_select", pir="masked_select", inputs="X Mask", outputs="Y")
def masked_select(op: Node) -> Value:
    shape = t.broadcast_shape(op.input("X"), op.input("Mask"))
    x, mask = (t.ravel(op, t.expand(op, op.input(slot), shape)) for slot in ("X", "Mask"))
    return pick(op, x, _columns(op, op.emit(NonZero(), mask)))


@lowers("scatter", pir="scatter", inputs="X Ids Updates")
def scatter(op: Node) -> Value:
    x, index, updates = op.input(), _vector(op, op.input("Ids")), op.input("Updates")
    if index.rank and updates.rank:
        # Paddle ignores surplus rows.
        enough = at_least(updates.shape[0], index.shape[0])
        updates = t.require(op, updates, enough, "{} rows are too few for {} indices", updates.shape[0], index.shape[0])
        updates = t.narrow(op, updates, 0, 0, index.shape[0])
    if op.flag("overwrite", default=True):
        return place(op, x, [index], updates)
    return place(op, place(op, x, [index], t.tensor(op, 0, x.dtype)), [index], updates, "add")


@lowers("scatter_nd_add", pir="scatter_nd_add", inputs="X Index Updates")
def scatter_nd_add(op: Node) -> Value:
    return t.reshape(op, place(op, *_addressed(op), op.input("Updates"), "add"), op.input().shape)


@lowers("index_add", pir="index_add", inputs="X Index AddValue")
def index_add(op: Node) -> Value:
    axis = _axis(op, op.input())
    x, values = (t.move_axis(op, op.input(slot), axis, 0) for slot in ("X", "AddValue"))
    return t.move_axis(op, place(op, x, [op.input("Index")], values, "add"), 0, axis)


@lowers("index_put", pir="index_put", inputs="x indices value", outputs="out")
def index_put(op: Node) -> Value:
    x, coordinates = op.input("x"), []
    for index in op.inputs("indices"):
        coordinates += _columns(op, op.emit(NonZero(), index)) if index.dtype == BOOL else [index]
    return place(op, x, coordinates, op.input("value"), "add" if op.flag("accumulate") else "set")


_COMBINATIONS: dict[str, Combination] = {
    "assign": "set",
    "add": "add",
    "mean": "add",
    "mul": "mul",
    "multiply": "mul",
    "amax": "max",
    "amin": "min",
}


@lowers(
    "put_along_axis",
    pir="put_along_axis",
    inputs="Input Index Value",
    outputs="Result",
    renames={"Axis": "axis", "Reduce": "reduce", "Include_self": "include_self"},
)
def put_along_axis(op: Node) -> Value:
    x, index, values = op.input("Input"), op.input("Index"), op.input("Value")
    how = op.text("reduce", default="assign", choices=_COMBINATIONS)
    kind, at = _COMBINATIONS[how], _along_axis(op, x, index, _axis(op, x))
    for axis, size in enumerate(index.shape if values.rank == index.rank else ()):
        values = t.narrow(op, values, axis, 0, size)
    counts = t.fill(op, x.shape, 1, x.dtype)
    if not op.flag("include_self", default=True):
        # A minimum or maximum may start from any of its values.
        neutral = values if kind in ("max", "min") else t.tensor(op, kind == "mul", x.dtype)
        x, counts = place(op, x, at, neutral), place(op, counts, at, t.tensor(op, 0, x.dtype))
    result = place(op, x, at, values, kind)
    if how == "mean":
        return t.binary(op, "div", result, place(op, counts, at, t.tensor(op, 1, x.dtype), "add"))
    return result


@lowers("gather_tree", pir="gather_tree", inputs="Ids Parents")
def gather_tree(op: Node) -> Value:
    return op.emit(Backtrace(), op.input("Ids"), op.input("Parents"))
