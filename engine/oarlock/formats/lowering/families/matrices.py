"""Triangles and diagonals."""

from oarlock.errors import ModelError
from oarlock.formats.lowering import Node, lowers
from oarlock.formats.lowering import tensors as t
from oarlock.formats.lowering.families.indexing import pick, place
from oarlock.formats.lowering.families.shapes import is_marker
from oarlock.ops.indexing import NonZero
from oarlock.program.sizes import Size, maximum, minimum, product, select
from oarlock.program.values import FLOAT32, INT64, Value


def band(op: Node, rows: Size, columns: Size, comparison: str, offset: int = 0) -> Value:
    """A boolean matrix: where the column compares so with the row plus the offset."""
    return t.binary(op, comparison, t.arange(op, columns), t.affine(op, t.arange(op, rows, after=1), 1, offset))


@lowers("tril_triu", pir="tril triu")
def triangle(op: Node) -> Value:
    x = t.with_rank(op.input(), 2)
    side = "less_equal" if op.type == "tril" or op.flag("lower") else "greater_equal"
    return t.where(op, band(op, x.shape[-2], x.shape[-1], side, op.integer("diagonal", default=0)), x, 0)


@lowers(
    "tril_indices triu_indices", pir="tril_indices triu_indices", outputs="out", renames={"row": "rows", "col": "cols"}
)
def triangle_indices(op: Node) -> Value:
    side = "less_equal" if op.type == "tril_indices" else "greater_equal"
    inside = band(op, op.size("rows"), op.size("cols"), side, op.integer("offset", default=0))
    return t.cast(op, t.transpose(op, op.emit(NonZero(), inside), [1, 0]), op.dtype(default=INT64))


@lowers("eye", pir="eye", inputs="num_rows num_columns")
def eye(op: Node) -> Value:
    rows, columns = op.size("num_rows"), op.size("num_columns", default=-1)
    return t.cast(op, band(op, rows, select(is_marker(columns, -1), rows, columns), "equal"), op.dtype(default=FLOAT32))


def diagonal_of(op: Node, x: Value, first: int, second: int, offset: int = 0) -> Value:
    """NumPy's `diagonal`: the two axes give way to a last one."""
    x = t.transpose(op, x, _leading(x, first, second))
    return t.move_axis(op, pick(op, x, _diagonal_coordinates(op, x, offset)), 0, -1)


def _leading(x: Value, first: int, second: int) -> list[int]:
    """The order of axes that puts these two in front."""
    first, second = t.position(first, x.rank), t.position(second, t.with_rank(x, 2).rank)
    return [first, second, *(axis for axis in range(x.rank) if axis not in (first, second))]


def _diagonal_coordinates(op: Node, x: Value, offset: int) -> list[Value]:
    row, column = max(-offset, 0), max(offset, 0)
    steps = t.arange(op, maximum(minimum(x.shape[0] - row, x.shape[1] - column), 0))
    return [t.affine(op, steps, 1, row), t.affine(op, steps, 1, column)]


@lowers("fill_diagonal_tensor", pir="fill_diagonal_tensor", inputs="X Y")
def fill_diagonal_tensor(op: Node) -> Value:
    order = _leading(op.input(), op.integer("dim1", default=0), op.integer("dim2", default=1))
    x = t.transpose(op, op.input(), order)
    coordinates = _diagonal_coordinates(op, x, op.integer("offset", default=0))
    values = t.reshape(op, op.input("Y"), (*x.shape[2:], *coordinates[0].shape))
    filled = place(op, x, coordinates, t.move_axis(op, values, -1, 0))
    return t.transpose(op, filled, [order.index(axis) for axis in range(x.rank)])


@lowers("fill_diagonal", pir="fill_diagonal")
def fill_diagonal(op: Node) -> Value:
    """Paddle takes even steps through the flat tensor, and moves each place by `offset` within its row.

    Without `wrap` it stops after the first square.
    """
    x, offset = t.with_rank(op.input(), 2), op.integer("offset", default=0)
    width, stride = maximum(x.shape[1], 1), sum(product(x.shape[axis + 1 :]) for axis in range(x.rank))
    places = t.arange(op, x.type.count)
    starts, columns = (t.affine(op, each, 1, -offset) for each in (places, t.binary(op, "mod", places, width)))
    chosen = t.binary(op, "equal", t.binary(op, "mod", starts, stride), 0)
    end = x.type.count if op.flag("wrap") else width * width
    for comparison, tensor, bound in (("less", starts, end), ("greater_equal", columns, 0), ("less", columns, width)):
        chosen = t.binary(op, "and", chosen, t.binary(op, comparison, tensor, bound))
    return t.where(op, t.reshape(op, chosen, x.shape), op.number("value", default=0), x)


@lowers("diagonal trace", pir="diagonal trace", inputs="Input")
def diagonal(op: Node) -> Value:
    axes = op.integer("axis1", default=0), op.integer("axis2", default=1)
    elements = diagonal_of(op, op.input("Input"), *axes, op.integer("offset", default=0))
    if op.type == "diagonal":
        return elements
    return t.as_declared(op, t.reduce(op, "sum", elements, [elements.rank - 1], keep=False))


def _matrices_from(op: Node, x: Value, offset: int) -> Value:
    """The last axis becomes a diagonal of a square matrix."""
    margin = t.fill(op, (*x.shape[:-1], abs(offset)), 0, x.dtype)
    row = t.concat(op, [margin, x] if offset > 0 else [x, margin], x.rank - 1)
    size = row.shape[-1]
    rows = t.reshape(op, row, (*x.shape[:-1], 1, size))
    return t.where(op, band(op, size, size, "equal", offset), rows, op.number("padding_value", default=0))


@lowers("diag_v2", pir="diag")
@lowers("diag", renames={"Diagonal": "X"})
def diag(op: Node) -> Value:
    x, offset = t.with_rank(op.input(), 0, 2), op.integer("offset", default=0)
    return diagonal_of(op, x, 0, 1, offset) if x.rank == 2 else _matrices_from(op, t.ravel(op, x), offset)


@lowers("diag_embed", pir="diag_embed", inputs="Input")
def diag_embed(op: Node) -> Value:
    matrices = _matrices_from(op, t.with_rank(op.input("Input"), 1), op.integer("offset", default=0))
    rank = matrices.rank
    first, second = t.position(op.integer("dim1", default=-2), rank), t.position(op.integer("dim2", default=-1), rank)
    if first == second:
        raise ModelError("its two axes must differ")
    others = iter(range(rank))
    return t.transpose(
        op, matrices, [rank - 2 if a == first else rank - 1 if a == second else next(others) for a in range(rank)]
    )
