"""Matrix products, and the tiled kernel that they share with convolutions."""

import numpy as np

from oarlock.backends.cuda.launchers.base import LAUNCHERS, REALS, divisor, extent, is_real, launch_function
from oarlock.backends.cuda.launchers.elementwise import copy
from oarlock.backends.fields import Axis, Fields, epilogue, merged_axes, scratch, window
from oarlock.ops.linear import MatMul
from oarlock.planning.launching import Kernels, View
from oarlock.program.graph import Op
from oarlock.program.layout import row_major
from oarlock.program.sizes import Size, all_of, any_of, at_least, ceildiv, less, product, select
from oarlock.program.values import Array, DType

_COLUMN_MULTIPLE = 8  # Of packed weights, so that each row starts on 16 bytes.


def is_product(op: Op) -> bool:
    """The inputs have one type. The output may be of the other, which spares a cast."""
    return is_real(op) and len({value.dtype for value in op.inputs}) == 1


def tap_depth(channels: Size, dtype: DType) -> Size:
    """The channels of one tap, padded to whole chunks of 16 bytes."""
    chunk = 16 // dtype.itemsize
    return ceildiv(channels, chunk) * chunk


def launch_product(kernels: Kernels, op: Op, fields: Fields, groups: int, spans: Size, rows_each: Size) -> None:
    """Choose a tile by arithmetic on the sizes, which InferShape then does for each request.

    The largest tile that still gives every multiprocessor work wins. The smallest one sums in another order than the
    rest, so it is chosen by the rows of one item of the batch, `rows_each`, which other requests cannot change.
    """
    columns, span, processors, dtype = (
        fields["columns"],
        fields["span"],
        kernels.chip.multiprocessors,
        op.inputs[0].dtype,
    )

    def blocks(height: int, width: int, rows: Size = span, count: Size = spans) -> Size:
        return product((count, groups, ceildiv(rows, height), ceildiv(columns, width)))

    def tile(height: int, width: int) -> list[Size]:
        function = kernels.chip.function(f"product_{height}x{width}", REALS[dtype])
        return [function, ceildiv(span, height), ceildiv(columns, width)]

    choices = [
        ((32, 32), all_of(less(blocks(64, 64, rows_each, 1), processors), at_least(fields["depth"], 32))),
        ((128, 32), any_of(less(columns, 33), all_of(less(64, columns), less(columns, 97)))),
        ((128, 64), all_of(at_least(blocks(128, 64), 2 * processors), less(64, span))),
    ]
    chosen = tile(64, 64)
    for shape, suits in reversed(choices):
        chosen = [select(suits, this, other) for this, other in zip(tile(*shape), chosen, strict=True)]
    function, row_tiles, column_tiles = chosen
    common = {
        "tap_depth": divisor(tap_depth(fields["input_extent"]["channels"], dtype)),
        "taps_across": divisor(fields["window"]["width"]),
        "column_tiles": divisor(column_tiles),
        "groups": divisor(groups),
        "row_tiles": None if spans == 1 else divisor(row_tiles),
        "spread": window(),
        "converts": int(op.output.dtype != dtype),
    }
    launch_function(kernels, "product_64x64", function, common | fields, spans * row_tiles * groups * column_tiles)


def padded(array: Array, multiple: int) -> Array:
    """With zeros after each row."""
    return np.pad(array, [(0, 0)] * (array.ndim - 1) + [(0, -array.shape[-1] % multiple)])


def packed(kernels: Kernels, weights: Array) -> Fields:
    """Constant matrices, given as [group][depth][column]."""
    _, depth, columns = (rows := padded(weights, _COLUMN_MULTIPLE)).shape
    matrices = {"data": kernels.constant(rows), "pixel_stride": depth * columns}
    return {"matrices": matrices, "depth": depth, "depth_stride": columns, "column_stride": 1, "columns": columns}


@LAUNCHERS.register(MatMul, when=is_product)
def matrix_product(kernels: Kernels, op: Op, operator: MatMul) -> None:
    """The rows are the pixels of a batch of pictures, so three merged axes can number them."""
    x, y, *residual = op.inputs
    (*batch, height, columns), depth, plain = op.output.shape, y.shape[-2], row_major(op.output.rank)
    is_shared = all(size == 1 for size in y.shape[:-2])
    views = [kernels.read(x).broadcast((*batch, height, x.shape[-1]))]
    views += [kernels.read(value, plain, "pitched") for value in residual]
    views.append(kernels.write(op.output, plain, "pitched"))
    if is_shared and y.data is not None:
        matrices = packed(kernels, y.data.reshape(1, *y.data.shape[-2:]))
        axes = _row_axes(kernels, views, plain[:-1], 3)
    else:
        right = kernels.read(y).broadcast((*batch, depth, columns))
        if is_shared:
            axes, steps = _row_axes(kernels, views, plain[:-1], 3), {}
        else:
            views.append(right)
            axes = _row_axes(kernels, views, plain[:-2], 2)
            right = views.pop()
            steps = {"row_stride": axes[0].strides[-1], "batch_stride": axes[1].strides[-1]}
            axes.insert(0, Axis(height, tuple(view.strides[-2] for view in views)))
        strides = {"depth_stride": right.strides[-2], "column_stride": right.strides[-1], "columns": columns}
        matrices = {"matrices": {"data": right.address, **steps}, "depth": depth, **strides}

    (across, down, count), names = (axis.size for axis in axes), ("pixel_stride", "row_stride", "batch_stride")
    source, *added, output = (
        {"data": view.address, **{name: axis.strides[index] for name, axis in zip(names, axes, strict=True)}}
        for index, view in enumerate(views)
    )
    fields = {
        **matrices,
        "input": source,
        "input_extent": extent((count, depth, down, across)),
        "channel_stride": views[0].strides[-1],
        "window": window(),
        "positions_down": divisor(down),
        "positions_across": divisor(across),
        "span": across * down * count if is_shared else across,
        "output": output,
        "output_extent": extent((count, columns, down, across)),
        "epilogue": epilogue(kernels, operator.epilogue, added[0] if added else None),
    }
    rows_each = product(op.output.shape[1:-1])
    launch_product(kernels, op, fields, 1, 1 if is_shared else down * count, rows_each)


def _row_axes(kernels: Kernels, views: list[View], order: tuple[int, ...], count: int) -> list[Axis]:
    """Exactly `count` axes for the views. Those that would take more are replaced by dense copies."""
    for index, view in enumerate(views):
        too_many = len(merged_axes([each.layout for each in views], order)) > count
        if too_many and len(merged_axes([view.layout], order)) > 1:
            views[index] = scratch(kernels, view.shape, view.dtype)
            copy(kernels, view, views[index])
    axes = merged_axes([view.layout for view in views], order)
    return axes + [Axis(1, (0,) * len(views))] * (count - len(axes))
