"""Reading and writing slices."""

from functools import partial, reduce

from oarlock.errors import ModelError
from oarlock.formats.lowering import Node, lowers
from oarlock.formats.lowering import tensors as t
from oarlock.formats.lowering.families.creation import literal
from oarlock.formats.lowering.families.shapes import is_marker
from oarlock.ops.indexing import SetAt, SetSlice
from oarlock.ops.movement import span
from oarlock.program.builder import known_sizes
from oarlock.program.sizes import Size, all_of, at_least, equal, less, select
from oarlock.program.values import Value


def _bounds(op: Node, x: Value, dropped: list[int]) -> dict[int, tuple[Size, Size, Size]]:
    """Start, end and step for each sliced axis, with the meaning that they have in Python."""
    axes = _axes(op, "axes", x)
    starts, ends = (op.sizes(name.lower(), f"{name}Tensor", f"{name}TensorList") for name in ("Starts", "Ends"))
    steps = op.sizes("steps", "StepsTensor", "StepsTensorList", default=()) or (1,) * len(axes)
    if not len(set(axes)) == len(axes) == len(starts) == len(ends) == len(steps) or 0 in steps:
        raise ModelError("it needs a start, an end and a step other than 0 for each of its axes")
    bounds = {}
    for axis, start, end, step in zip(axes, starts, ends, steps, strict=True):
        if axis in dropped:
            # Paddle writes the index i as the slice from i to i + 1, even when i is -1.
            end, step = select(equal(start, -1), x.shape[axis], start + 1), 1
        elif not op.is_pir or op.namespace.shared.is_translated:
            # Paddle 2 writes the open end of x[::-1] as -1, and translation leaves it so.
            end = select(all_of(less(step, 0), is_marker(end, -1)), -x.shape[axis] - 1, end)
        bounds[axis] = (start, end, step)
    return bounds


def _axes(op: Node, name: str, x: Value) -> list[int]:
    return [t.position(axis, t.with_rank(x, 1).rank) for axis in op.integers(name, default=())]


@lowers("slice", pir="slice", inputs="Input starts ends")
@lowers(
    "strided_slice",
    pir="strided_slice",
    inputs="Input starts ends steps",
    renames={"strides": "steps", "StridesTensor": "StepsTensor", "StridesTensorList": "StepsTensorList"},
)
def slice_(op: Node) -> Value:
    x = op.input("Input")
    dropped = _axes(op, "decrease_axis", x)
    if index := _computed_index(op, x, dropped):
        return t.as_declared(op, t.gather(op, x, index, dropped[0]))
    for axis, (start, end, step) in _bounds(op, x, dropped).items():
        if axis in dropped:
            x = _require_index(op, x, axis, start)
        if isinstance(step, int):
            x = t.narrow(op, x, axis, start, end, step)
        else:
            first, count = span(x.shape[axis], start, end, step)
            x = t.require(op, x, 1 - equal(step, 0), "a slice's step cannot be 0")
            x = t.gather(op, x, t.affine(op, t.arange(op, count), step, first), axis)
    return t.as_declared(op, t.drop(op, x, sorted(dropped)))


def _computed_index(op: Node, x: Value, dropped: list[int]) -> Value | None:
    """The i of x[i], if it comes from data. A kernel can read it, where a slice would end the segment to learn it."""
    starts = op.inputs("StartsTensor") or op.inputs("StartsTensorList") or op.inputs("starts")
    if len(starts) == len(dropped) == 1 and _axes(op, "axes", x) == dropped and known_sizes(starts[0]) is None:
        return t.reshape(op, starts[0], ())
    return None


def _require_index(op: Node, x: Value, axis: int, index: Size) -> Value:
    inside = all_of(less(index, x.shape[axis]), at_least(index, -x.shape[axis]))
    return t.require(op, x, inside, "index {} is out of range for axis {} of shape {}", index, axis, x.shape)


@lowers("set_value", pir="set_value", inputs="Input starts ends steps")
@lowers(pir="set_value_with_tensor", inputs="Input ValueTensor starts ends steps")
def set_value(op: Node) -> Value:
    x = op.input("Input")
    dropped = _axes(op, "decrease_axes", x)
    values = t.cast(op, op.optional("ValueTensor") or literal(op, x.dtype), x.dtype)
    starts: list[Size] = [0] * x.rank
    steps: list[Size] = [1] * x.rank
    shape = list(x.shape)
    if index := _computed_index(op, x, dropped):
        shape[dropped[0]] = 1
    for axis, (start, end, step) in ({} if index else _bounds(op, x, dropped)).items():
        starts[axis], shape[axis] = span(x.shape[axis], start, end, step)
        steps[axis] = step
        values = t.require(op, values, 1 - equal(step, 0), "a slice's step cannot be 0")
        if axis in dropped:
            x, shape[axis] = _require_index(op, x, axis, start), 1
    # The values broadcast to the shape that reading the slice would give.
    added = op.integers("none_axes", default=())
    seen: list[Size] = []
    for axis, size in enumerate(shape):
        seen += [1] * added.count(axis) + [size] * (axis not in dropped)
    seen += [1] * sum(axis >= x.rank for axis in added)
    values = t.expand(op, values, [1] * (values.rank - len(seen)) + seen)
    if index:
        del shape[dropped[0]]
        return op.emit(SetAt(dropped[0]), x, index, t.reshape(op, values, shape))
    return op.emit(SetSlice(tuple(starts), tuple(steps)), x, t.reshape(op, values, shape))


@lowers("crop_tensor crop", pir="crop", inputs="X shape offsets")
def crop(op: Node) -> Value:
    x, model = op.input(), op.optional("Y")
    shape = model.shape if model else op.sizes("shape", "ShapeTensor", "Shape")
    offsets = op.sizes("offsets", "OffsetsTensor", "Offsets", default=()) or (0,) * x.rank
    if not len(shape) == len(offsets) == x.rank:
        raise ModelError(f"it needs a size and an offset for each axis of {x.type}")
    for axis, (wanted, offset) in enumerate(zip(shape, offsets, strict=True)):
        end = select(is_marker(wanted, -1), x.shape[axis], offset + wanted)
        inside = all_of(at_least(offset, 0), at_least(end, offset), at_least(x.shape[axis], end))
        x = t.require(op, x, inside, "{} to {} is outside axis {} of shape {}", offset, end, axis, x.shape)
        x = t.narrow(op, x, axis, offset, end)
    return x


@lowers("partial_concat partial_sum", pir="partial_concat partial_sum")
def partial_columns(op: Node) -> Value:
    start, length = op.integer("start_index", default=0), op.integer("length", default=-1)
    parts = [
        t.narrow(op, t.narrow(op, x, 1, start), 1, 0, t.END if length < 0 else length)
        for x in op.inputs() or [op.input()]
    ]
    return t.concat(op, parts, 1) if op.type == "partial_concat" else reduce(partial(t.binary, op, "add"), parts)
