"""Fills the nested structs that many kernels' arguments have in common."""

from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias

from oarlock.backends.cpu.library import enumerator, has_enumerator
from oarlock.ops.elementwise import Unary
from oarlock.ops.epilogue import Epilogue
from oarlock.planning.launching import Kernels, Launchers, View
from oarlock.program.graph import Op
from oarlock.program.layout import Order, row_major
from oarlock.program.sizes import Shape, Size
from oarlock.program.values import FLOAT32, Value

Fields: TypeAlias = dict[str, Any]

LAUNCHERS = Launchers()


def all_float32(op: Op) -> bool:
    return all(value.dtype == FLOAT32 for value in op.inputs + op.outputs)


def known_types(op: Op) -> bool:
    return all(has_enumerator(value.dtype.name) for value in op.inputs + op.outputs)


def channels_last(rank: int) -> Order:
    return (0, *range(2, rank), 1)


def planar(spatial: Sequence[Any], missing: Any) -> tuple[Any, Any]:
    """Something for each of one or two spatial axes, as for a picture. A signal is a picture of one row."""
    return (missing, spatial[0]) if len(spatial) == 1 else (spatial[0], spatial[1])


def has_adjacent(view: View, axis: int) -> bool:
    return view.shape[axis] == 1 or view.strides[axis] == 1


def read_adjacent(kernels: Kernels, value: Value, order: Order, shape: Shape | None = None) -> View:
    """The value, broadcast to `shape`, with any strides that leave the innermost axis of `order` adjacent."""
    view = kernels.read(value)
    if not has_adjacent(view, order[-1]):
        view = kernels.read(value, order)
    return view if shape is None else view.with_layout(view.layout.broadcast(shape))


def read_picture(kernels: Kernels, value: Value) -> View:
    return read_adjacent(kernels, value, channels_last(value.rank))


def write_picture(kernels: Kernels, value: Value) -> View:
    return kernels.write(value, channels_last(value.rank), "pitched")


def read_rows(kernels: Kernels, value: Value) -> View:
    return read_adjacent(kernels, value, row_major(value.rank))


def image(view: View) -> Fields:
    row_stride, pixel_stride = planar(view.strides[2:], 0)
    return {
        "data": view.address,
        "batch_stride": view.strides[0],
        "row_stride": row_stride,
        "pixel_stride": pixel_stride,
    }


def picture_sizes(source: Shape, target: Shape) -> Fields:
    names = ("input_height", "input_width", "output_height", "output_width")
    return {"batch": target[0], **dict(zip(names, planar(source[2:], 1) + planar(target[2:], 1), strict=True))}


def window(size: Sequence[int], strides: Sequence[int], dilations: Sequence[int], pads: Sequence[Size]) -> Fields:
    names = ("height", "width", "stride_y", "stride_x", "dilation_y", "dilation_x", "pad_top", "pad_left")
    return dict(zip(names, planar(size, 1) + planar(strides, 1) + planar(dilations, 1) + planar(pads, 0), strict=True))


def gate(kernels: Kernels, value: Value, batch: Size) -> Fields:
    view = read_adjacent(kernels, value, channels_last(value.rank), (batch, *value.shape[1:]))
    return {"data": view.address, "batch_stride": view.strides[0]}


def function(unary: Unary) -> tuple[int, float, float]:
    a, b = (1 / 6, 0.5) if unary.kind == "hard_swish" else (unary.a, unary.b)
    return enumerator(unary.kind), float(a), float(b)


def epilogue(kernels: Kernels, given: Epilogue, residual: Fields | None = None) -> Fields:
    vectors = {"bias": given.bias, "scale": given.scale, "shift": given.shift}
    fields: Fields = {
        name: kernels.constant(data.astype(FLOAT32)) for name, data in vectors.items() if data is not None
    }
    if given.activation:
        fields["activation"], fields["alpha"], fields["beta"] = function(given.activation)
    if given.residual:
        fields[f"residual_{given.residual}"] = residual
    return fields


def walk(views: Sequence[View], axes: Iterable[int]) -> tuple[Fields, list[Fields]]:
    """A Shape of these axes of the first view, and a Strided for each view.

    Axes that can be merged whatever the sizes are merged here, which leaves InferShape fewer words to fill.
    """
    sizes: list[Size] = []
    steps: list[list[Size]] = []
    for axis in axes:
        size, step = views[0].shape[axis], [view.strides[axis] for view in views]
        if size == 1:
            continue
        if steps and steps[-1] == [stride * size for stride in step]:
            size *= sizes.pop()
            steps.pop()
        sizes.append(size)
        steps.append(step)
    tensors = [
        {"data": view.address, "type": element_type(view), "strides": [step[index] for step in steps]}
        for index, view in enumerate(views)
    ]
    return {"rank": len(sizes), "sizes": sizes}, tensors


def element_type(view: View) -> int:
    """A type that the kernels do not know can still be copied, as integers of its size."""
    return enumerator(view.dtype.name if has_enumerator(view.dtype.name) else f"int{8 * view.dtype.itemsize}")
