"""What the CPU's and the GPU's launchers share: reading pictures, and filling the structs of `arguments.h`."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

from oarlock.ops.elementwise import Unary
from oarlock.ops.epilogue import Epilogue
from oarlock.planning.launching import Kernels, View
from oarlock.planning.structs import Header
from oarlock.program.layout import Layout, Order, row_major
from oarlock.program.sizes import Shape, Size, product
from oarlock.program.values import FLOAT32, DType, Value

Fields: TypeAlias = dict[str, Any]

_HEADER = Header(Path(__file__).with_name("arguments.h").read_text("utf-8"))


def channels_last(rank: int) -> Order:
    return (0, *range(2, rank), 1)


def planar(spatial: Sequence[Any], missing: Any) -> tuple[Any, ...]:
    """An item for each of a picture's two axes. A signal is a picture of one row."""
    return (missing, missing, *spatial)[-2:]


def has_adjacent(view: View, axis: int) -> bool:
    return view.shape[axis] == 1 or view.strides[axis] == 1


def read_adjacent(kernels: Kernels, value: Value, order: Order) -> View:
    """The value, with any strides that leave the innermost axis of `order` adjacent."""
    view = kernels.read(value)
    return view if has_adjacent(view, order[-1]) else kernels.read(value, order)


def read_rows(kernels: Kernels, value: Value) -> View:
    return read_adjacent(kernels, value, row_major(value.rank))


def read_picture(kernels: Kernels, value: Value) -> View:
    return read_adjacent(kernels, value, channels_last(value.rank))


def write_picture(kernels: Kernels, value: Value) -> View:
    return kernels.write(value, channels_last(value.rank), "pitched")


def scratch(kernels: Kernels, shape: Shape, dtype: DType, order: Order | None = None) -> View:
    return View(kernels.scratch(product(shape) * dtype.itemsize).buffer, dtype, Layout.dense(shape, order))


def image(view: View) -> Fields:
    row, pixel = planar(view.strides[2:], 0)
    return {"data": view.address, "batch_stride": view.strides[0], "row_stride": row, "pixel_stride": pixel}


def window(size: Shape = (), strides: Shape = (), dilations: Shape = (), pads: Sequence[Size] = ()) -> Fields:
    """Each has an item for each spatial axis, or none. `pads` are the leading ones."""
    items = planar(size, 1) + planar(strides, 1) + planar(dilations, 1) + planar(pads, 0)
    return dict(zip(_HEADER.structs["Window"].fields, items, strict=True))


def function(unary: Unary) -> tuple[int, float, float]:
    """Its enumerator, alpha and beta."""
    alpha, beta = (1 / 6, 0.5) if unary.kind == "hard_swish" else (unary.a, unary.b)
    return _HEADER.enumerator(unary.kind), float(alpha), float(beta)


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


@dataclass(frozen=True)
class Axis:
    """A size, and each of several tensors' stride along it."""

    size: Size
    strides: Shape


def merged_axes(layouts: Sequence[Layout], order: Iterable[int]) -> list[Axis]:
    """The axes in `order`, innermost first, with those joined that all the layouts can walk as one. At least one."""
    axes: list[Axis] = []
    for index in reversed(list(order)):
        axis = Axis(layouts[0].shape[index], tuple(layout.strides[index] for layout in layouts))
        if axis.size == 1:
            continue
        if axes and axis.strides == tuple(stride * axes[-1].size for stride in axes[-1].strides):
            axes[-1] = Axis(axes[-1].size * axis.size, axes[-1].strides)
        else:
            axes.append(axis)
    return axes or [Axis(1, (0,) * len(layouts))]
