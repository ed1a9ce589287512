"""Ops that rearrange a tensor's elements, or report its shape."""

from collections.abc import Sequence
from itertools import accumulate, pairwise

from oarlock.errors import ModelError
from oarlock.formats.lowering import Node, lowers
from oarlock.formats.lowering import tensors as t
from oarlock.ops import movement
from oarlock.ops.indexing import RepeatIndices
from oarlock.program.sizes import Shape, Size, all_of, as_symbol, at_least, equal, low, product, select
from oarlock.program.values import BOOL, INT32, INT64, Value


def is_marker(size: Size, marker: int) -> Size:
    """Whether a size is one of Paddle's markers, 0 or -1. A size computed from other sizes is never a marker."""
    comes_from_data = as_symbol(size) is not None and low(size) < 0
    return equal(size, marker) if isinstance(size, int) or comes_from_data else 0


@lowers("assign share_data memcpy", pir="assign share_data memcpy")
def identity(op: Node) -> Value:
    return op.input()


@lowers("shape", pir="shape shape64", inputs="Input")
def shape_of(op: Node) -> Value:
    return op.builder.tensor(op.input("Input").shape, INT64 if op.type == "shape64" else INT32)


@lowers("size", pir="numel", inputs="Input")
def element_count(op: Node) -> Value:
    return t.as_declared(op, t.tensor(op, op.input("Input").type.count, INT64))


@lowers("is_empty", pir="is_empty")
def is_empty(op: Node) -> Value:
    return t.as_declared(op, t.tensor(op, equal(op.input().type.count, 0), BOOL))


@lowers("reshape2 reshape", pir="reshape legacy_reshape", inputs="X shape")
def reshape(op: Node) -> Value:
    x, wanted = op.input(), op.sizes("shape", "ShapeTensor", "Shape")
    if wanted.count(-1) > 1:
        raise ModelError("only one of its sizes may be -1")
    shape = [select(is_marker(size, 0), x.shape[i], size) if i < x.rank else size for i, size in enumerate(wanted)]
    is_open = [is_marker(size, -1) if size == -1 or -1 not in wanted else 0 for size in wanted]
    if all(flag == 0 for flag in is_open):
        return t.reshape(op, x, shape)
    rest = x.type.count // product(map(select, is_open, [1] * len(shape), shape))
    return t.reshape(op, x, [select(flag, rest, size) for flag, size in zip(is_open, shape, strict=True)])


@lowers("flatten_contiguous_range", pir="flatten")
def flatten(op: Node) -> Value:
    x = op.input()
    first, last = (t.position(op.integer(name, default=1), x.rank) for name in ("start_axis", "stop_axis"))
    return t.reshape(op, x, (*x.shape[:first], product(x.shape[first : last + 1]), *x.shape[last + 1 :]))


@lowers("flatten2 flatten")
def flatten_to_matrix(op: Node) -> Value:
    x, axis = op.input(), op.integer("axis", default=1)
    return t.reshape(op, x, (product(x.shape[:axis]), product(x.shape[axis:])))


@lowers("squeeze2 squeeze", pir="squeeze", inputs="X axes")
def squeeze(op: Node) -> Value:
    x = op.input()
    axes = [t.position(axis, x.rank) for axis in op.integers("axes", default=())]
    return t.as_declared(op, movement.squeeze(op.builder, x, axes or None) if x.rank else x)


@lowers("unsqueeze2 unsqueeze", pir="unsqueeze", inputs="X axes")
def unsqueeze(op: Node) -> Value:
    shape = list(op.input().shape)
    for axis in op.integers("axes", "AxesTensorList", "AxesTensor"):
        shape.insert(t.position(axis, len(shape) + 1), 1)
    return t.reshape(op, op.input(), shape)


@lowers("transpose2 transpose", pir="transpose", renames={"perm": "axis"})
def transpose(op: Node) -> Value:
    x = op.input()
    return t.transpose(op, x, [t.position(axis, x.rank) for axis in op.integers("axis")])


@lowers("concat", pir="concat", inputs="X axis")
def concat(op: Node) -> Value:
    parts = [part if part.rank else t.ravel(op, part) for part in op.inputs() or [op.input()]]
    # Paddle passes over an empty tensor, whatever its shape.
    parts = [part for part in parts if part.type.count != 0] or parts
    return t.concat(op, parts, t.position(op.integer("axis", "AxisTensor", default=0), parts[0].rank))


@lowers("stack", pir="stack", outputs="Y")
def stack(op: Node) -> Value:
    parts = op.inputs() or [op.input()]
    axis = t.position(op.integer("axis", default=0), parts[0].rank + 1)
    if all(part.type.count == 1 for part in parts):
        # Programs from the years when Paddle was introducing scalars mix them with vectors of one.
        parts = [t.reshape(op, part, parts[0].shape) for part in parts]
    return t.concat(op, [t.reshape(op, part, (*part.shape[:axis], 1, *part.shape[axis:])) for part in parts], axis)


@lowers("split", pir="split", inputs="X sections axis")
@lowers(pir="split_with_num", inputs="X axis")
def split(op: Node) -> list[Value]:
    x = t.with_rank(op.input(), 1)
    axis = t.position(op.integer("axis", "AxisTensor", default=0), x.rank)
    size, sections = x.shape[axis], op.sizes("sections", "SectionsTensorList", default=())
    if not sections:
        count = max(op.output_count(), 1)
        return _pieces(op, x, axis, [size // count] * count)
    rest = size - sum(select(is_marker(section, -1), 0, section) for section in sections)
    return _pieces(op, x, axis, [select(is_marker(section, -1), rest, section) for section in sections])


@lowers("unstack", pir="unstack", outputs="Y")
@lowers("unbind", pir="unbind")
def unstack(op: Node) -> list[Value]:
    x = t.with_rank(op.input(), 1)
    axis = t.position(op.integer("axis", default=0), x.rank)
    return [t.drop(op, piece, [axis]) for piece in _pieces(op, x, axis, [1] * op.output_count(_first_output(op)))]


def _first_output(op: Node) -> str:
    return next(iter(op.record.outputs), "Out")


def _pieces(op: Node, x: Value, axis: int, sizes: Sequence[Size]) -> list[Value]:
    fits = all_of(equal(sum(sizes), x.shape[axis]), *(at_least(size, 0) for size in sizes))
    x = t.require(op, x, fits, "axis {} of shape {} cannot be split into {}", axis, x.shape, tuple(sizes))
    bounds = pairwise(accumulate(sizes, initial=0))
    pieces = (t.narrow(op, x, axis, start, end) for start, end in bounds)
    # The reshape replaces each slice's clamped size with the plain one.
    return [t.reshape(op, piece, t.replaced(x.shape, axis, size)) for piece, size in zip(pieces, sizes, strict=True)]


@lowers("expand_v2", pir="expand", inputs="X shape")
def expand(op: Node) -> Value:
    x, wanted = op.input(), op.sizes("shape", "Shape", "expand_shapes_tensor")
    own = (*[1] * (len(wanted) - x.rank), *x.shape)
    return t.expand(op, x, [select(is_marker(size, -1), own[axis], size) for axis, size in enumerate(wanted)])


@lowers("expand_as_v2", pir="expand_as", inputs="X Y")
def expand_as(op: Node) -> Value:
    model = op.optional("Y")
    return t.expand(op, op.input(), model.shape if model else op.sizes("target_shape"))


@lowers("broadcast_tensors", pir="broadcast_tensors")
def broadcast_tensors(op: Node) -> list[Value]:
    shape = t.broadcast_shape(*op.inputs() or [op.input()])
    return [t.expand(op, x, shape) for x in op.inputs()]


@lowers("meshgrid", pir="meshgrid")
def meshgrid(op: Node) -> list[Value]:
    vectors = [t.ravel(op, x) for x in op.inputs()]
    shape = [vector.shape[0] for vector in vectors]
    return [t.expand(op, t.widen(op, vector, after=len(shape) - 1 - i), shape) for i, vector in enumerate(vectors)]


@lowers("tile", pir="tile", inputs="X repeat_times")
def tile(op: Node) -> Value:
    return _tile(op, op.input(), op.sizes("repeat_times", "RepeatTimes", "repeat_times_tensor"))


@lowers("expand")
def legacy_tile(op: Node) -> Value:
    return _tile(op, op.input(), op.sizes("expand_times", "ExpandTimes", "expand_times_tensor"))


@lowers("expand_as")
def legacy_tile_as(op: Node) -> Value:
    x, model = op.input(), op.input("target_tensor")
    repeats = tuple(wanted // size for wanted, size in zip(model.shape, x.shape, strict=False))
    return t.reshape(op, _tile(op, x, repeats), model.shape)


def _tile(op: Node, x: Value, repeats: Shape) -> Value:
    x = t.widen(op, x, before=len(repeats) - x.rank)
    for axis, count in enumerate(repeats, x.rank - len(repeats)):
        x = _repeat(op, x, axis, count, interleaved=False)
    return x


def _repeat(op: Node, x: Value, axis: int, count: Size, *, interleaved: bool) -> Value:
    if count == 1:
        return x
    size, step = x.shape[axis], -1 if interleaved else 1
    apart = t.reshape(op, x, t.replaced(x.shape, axis, *(1, size)[::step]))
    repeated = t.expand(op, apart, t.replaced(x.shape, axis, *(count, size)[::step]))
    return t.reshape(op, repeated, t.replaced(x.shape, axis, size * count))


@lowers("repeat_interleave", pir="repeat_interleave", renames={"Repeats": "repeats", "dim": "axis"})
@lowers(pir="repeat_interleave_with_tensor_index", inputs="X RepeatsTensor")
def repeat_interleave(op: Node) -> Value:
    x, repeats = t.with_rank(op.input(), 1), op.optional("RepeatsTensor")
    axis = t.position(op.integer("axis", default=0), x.rank)
    if repeats is None:
        return _repeat(op, x, axis, op.size("repeats"), interleaved=True)
    repeats = t.expand(op, t.cast(op, repeats, INT64), [x.shape[axis]])
    (total,) = op.builder.sizes(t.reduce(op, "sum", repeats, [0]))
    return t.gather(op, x, op.emit(RepeatIndices(total), repeats), axis)


@lowers("flip reverse", pir="flip reverse", inputs="X axis")
def flip(op: Node) -> Value:
    x = op.input()
    for axis in op.integers("axis") if x.rank else ():
        x = t.flip(op, x, t.position(axis, x.rank))
    return x


@lowers("roll", pir="roll", inputs="X shifts", renames={"dims": "axis"})
def roll(op: Node) -> Value:
    x, shifts, axes = op.input(), op.sizes("shifts", "ShiftsTensor"), op.integers("axis", default=())
    if len(shifts) != max(len(axes), 1):
        raise ModelError(f"it has {len(shifts)} shifts for {len(axes)} axes")
    rolled = x if axes and x.rank else t.ravel(op, x)
    for shift, given in zip(shifts, axes or [0], strict=True):
        axis, shape = t.position(given, rolled.rank), rolled.shape
        cut = -shift % shape[axis] if shape[axis] != 0 else 0
        halves = [t.narrow(op, rolled, axis, cut), t.narrow(op, rolled, axis, 0, cut)]
        rolled = t.reshape(op, t.concat(op, halves, axis), shape)
    return t.reshape(op, rolled, x.shape)
