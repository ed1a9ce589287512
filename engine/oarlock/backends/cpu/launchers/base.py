"""The table of the CPU's launchers, and the nested structs that only its kernels take."""

from collections.abc import Iterable, Sequence

from oarlock.backends import fields
from oarlock.backends.cpu.library import enumerator, has_enumerator
from oarlock.backends.fields import Fields
from oarlock.planning.launching import Kernels, Launchers, View
from oarlock.program.graph import Op
from oarlock.program.sizes import Shape, Size
from oarlock.program.values import FLOAT32, Value

LAUNCHERS = Launchers()


def all_float32(op: Op) -> bool:
    return all(value.dtype == FLOAT32 for value in op.inputs + op.outputs)


def known_types(op: Op) -> bool:
    return all(has_enumerator(value.dtype.name) for value in op.inputs + op.outputs)


def picture_sizes(source: Shape, target: Shape) -> Fields:
    names = ("input_height", "input_width", "output_height", "output_width")
    sizes = fields.planar(source[2:], 1) + fields.planar(target[2:], 1)
    return {"batch": target[0], **dict(zip(names, sizes, strict=True))}


def gate(kernels: Kernels, value: Value, batch: Size) -> Fields:
    view = fields.read_picture(kernels, value).broadcast((batch, *value.shape[1:]))
    return {"data": view.address, "batch_stride": view.strides[0]}


def walk(views: Sequence[View], order: Iterable[int]) -> tuple[Fields, list[Fields]]:
    """A Shape of these axes of the first view, outermost first, and a Strided for each view."""
    axes = fields.merged_axes([view.layout for view in views], order)[::-1]
    tensors = [
        {"data": view.address, "type": element_type(view), "strides": [axis.strides[index] for axis in axes]}
        for index, view in enumerate(views)
    ]
    return {"rank": len(axes), "sizes": [axis.size for axis in axes]}, tensors


def element_type(view: View) -> int:
    """A type that the kernels do not know can still be copied, as integers of its size."""
    return enumerator(view.dtype.name if has_enumerator(view.dtype.name) else f"int{8 * view.dtype.itemsize}")
