"""What the launchers share: their table, and the structs that describe tensors."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, TypeAlias

import numpy as np

from oarlock.backends.cuda.compiler import header, signatures
from oarlock.planning.launching import Kernels, Launchers, View
from oarlock.program.graph import Op
from oarlock.program.layout import Layout, Order
from oarlock.program.operator import Operator
from oarlock.program.sizes import Shape, Size, ceildiv, product
from oarlock.program.values import FLOAT32, DType, Value

Fields: TypeAlias = Mapping[str, Any]
FLOAT16 = np.dtype("float16")
REALS = {FLOAT32: "float", FLOAT16: "half"}


class Chip(Protocol):
    multiprocessors: int

    def function(self, name: str, real: str) -> int: ...


@dataclass(frozen=True)
class Target:
    """A segment being planned, and the chip that it is for."""

    chip: Chip
    kernels: Kernels

    def launch(self, name: str, fields: Fields, threads: Size, dtype: DType = FLOAT32) -> None:
        """Start at least so many threads. `dtype` is that of the pictures, for a kernel that is compiled for each."""
        self.launch_blocks(name, self.function(name, dtype), fields, ceildiv(threads, signatures()[name].threads))

    def function(self, name: str, dtype: DType) -> int:
        return self.chip.function(name, REALS[dtype])

    def launch_blocks(self, name: str, function: Size, fields: Fields, blocks: Size) -> None:
        """`function` may choose among kernels with the signature of `name`."""
        signature = signatures()[name]
        self.kernels.launch(function, header().structs[signature.arguments], fields, [blocks], [signature.threads])

    def scratch(self, shape: Shape, dtype: DType) -> View:
        return View(self.kernels.scratch(product(shape) * dtype.itemsize).buffer, dtype, Layout.dense(shape))

    def read_picture(self, value: Value) -> View:
        """A 1-D or 2-D input with its channels adjacent, as a 2-D one."""
        view = self.kernels.read(value)
        if view.strides[1] != 1 and view.shape[1] != 1:
            view = self.kernels.read(value, channels_last(value.rank), "pitched")
        return flat_as_picture(view)

    def write_picture(self, value: Value) -> View:
        return flat_as_picture(self.kernels.write(value, channels_last(value.rank), "pitched"))


Launcher: TypeAlias = Callable[[Target, Op, Any], None]
"""It also gets the op's operator."""

_TABLE: list[tuple[tuple[type[Operator], ...], Callable[[Op], bool], Launcher]] = []


def launches(*operators: type[Operator], when: Callable[[Op], bool]) -> Callable[[Launcher], Launcher]:
    def add(launcher: Launcher) -> Launcher:
        _TABLE.append((operators, when, launcher))
        return launcher

    return add


def bind_launchers(chip: Chip) -> Launchers:
    def bound(launcher: Launcher) -> Callable[[Kernels, Op], None]:
        return lambda kernels, op: launcher(Target(chip, kernels), op, op.operator)

    launchers = Launchers()
    for operators, when, launcher in _TABLE:
        launchers.register(*operators, when=when)(bound(launcher))
    return launchers


def is_real(op: Op) -> bool:
    return all(value.dtype in REALS for value in (*op.inputs, *op.outputs))


def is_picture(op: Op) -> bool:
    return is_real(op) and op.output.rank in (3, 4)


def enumerator(name: str) -> int | None:
    """The value of `kHardSwish` for "hard_swish"."""
    return header().constants.get("k" + name.title().replace("_", ""))


def channels_last(rank: int) -> Order:
    return (0, *range(2, rank), 1)


def flat_as_picture(view: View) -> View:
    """[batch, channels, length] is a picture one pixel high."""
    if len(view.shape) == 4:
        return view
    (batch, channels, length), (across_batch, across_channels, step) = view.shape, view.strides
    layout = Layout((batch, channels, 1, length), (across_batch, across_channels, 0, step), view.layout.offset)
    return view.with_layout(layout)


def image(view: View) -> Fields:
    batch, _, row, pixel = (0 if size == 1 else stride for size, stride in zip(view.shape, view.strides, strict=True))
    return {"data": view.address, "batch_stride": batch, "row_stride": row, "pixel_stride": pixel}


def extent(shape: Shape) -> Fields:
    return dict(zip(("batch", "channels", "height", "width"), shape, strict=True))


def pictures(source: View, output: View) -> Fields:
    sides = {"input": source, "output": output}
    return {side: image(view) for side, view in sides.items()} | {
        f"{side}_extent": extent(view.shape) for side, view in sides.items()
    }


def quads(shape: Shape) -> Size:
    """How many threads a picture takes, at four channels each."""
    return product((shape[0], ceildiv(shape[1], 4), *shape[2:]))


def window(size: Shape = (), strides: Shape = (), dilations: Shape = (), pads: Sequence[Size] = ()) -> Fields:
    """Each has an item for each spatial axis, or none. `pads` are the leading ones."""
    pairs = [(1, 1, *size)[-2:], (1, 1, *strides)[-2:], (1, 1, *dilations)[-2:], (0, 0, *pads)[-2:]]
    return dict(zip(header().structs["Window"].fields, (item for pair in pairs for item in pair), strict=True))


def operand(view: View, strides: Shape | None = None) -> Fields:
    strides = view.strides if strides is None else strides
    return {"data": view.address, "type": enumerator(view.dtype.name), "strides": strides}


@dataclass(frozen=True)
class Axis:
    """A size, and each of several tensors' stride along it."""

    size: Size
    strides: Shape


def merged_axes(layouts: Sequence[Layout], order: Sequence[int]) -> list[Axis]:
    """The axes in `order`, innermost first, with those joined that all the layouts can walk as one. At least one."""
    axes: list[Axis] = []
    for index in reversed(order):
        axis = Axis(layouts[0].shape[index], tuple(layout.strides[index] for layout in layouts))
        if axis.size == 1:
            continue
        if axes and axis.strides == tuple(stride * axes[-1].size for stride in axes[-1].strides):
            axes[-1] = Axis(axes[-1].size * axis.size, axes[-1].strides)
        else:
            axes.append(axis)
    return axes or [Axis(1, (0,) * len(layouts))]


def space(axes: Sequence[Axis], views: Sequence[View]) -> tuple[Fields, list[Fields]]:
    """The Space of these axes, and each view as an Operand in it."""
    operands = [operand(view, tuple(axis.strides[index] for axis in axes)) for index, view in enumerate(views)]
    return {"rank": len(axes), "sizes": [axis.size for axis in axes]}, operands
