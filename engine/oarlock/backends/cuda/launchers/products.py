"""Convolutions and matrix products. All but the depthwise convolution are one tiled kernel."""

import math

import numpy as np

from oarlock.backends.cuda.launchers.base import (
    LAUNCHERS,
    REALS,
    extent,
    is_picture,
    is_real,
    launch,
    launch_blocks,
    pictures,
    quads,
)
from oarlock.backends.cuda.launchers.elementwise import copy
from oarlock.backends.fields import (
    Axis,
    Fields,
    epilogue,
    image,
    merged_axes,
    read_picture,
    scratch,
    window,
    write_picture,
)
from oarlock.ops.convolution import Conv, ConvTranspose
from oarlock.ops.linear import MatMul
from oarlock.planning.launching import Kernels, View
from oarlock.program.graph import Op
from oarlock.program.layout import row_major
from oarlock.program.sizes import Shape, Size, all_of, any_of, at_least, ceildiv, hint, less, product, select
from oarlock.program.values import FLOAT32, Array, DType

FEW_CHANNELS = 4  # So few are read where they lie, as a picture's three colours are from NCHW.
_COLUMN_MULTIPLE = 8  # Of packed weights, so that each row starts on 16 bytes.
_MOST_PACKED_WEIGHTS = 1 << 28
_STRIP = 4  # Pixels for each thread of the depthwise kernel.


def _launch_product(kernels: Kernels, fields: Fields, dtype: DType, matrices: Size, rows_each: Size) -> None:
    """Choose a tile by arithmetic on the sizes, which InferShape then does for each request.

    The largest tile that still gives every multiprocessor work wins. The smallest one sums in another order than the
    rest, so it is chosen by the rows of one item of the batch, `rows_each`, which other requests cannot change.
    """
    columns, groups, processors = fields["columns"], fields["groups"], kernels.chip.multiprocessors
    depth = fields["input_extent"]["channels"] * fields["window"]["height"] * fields["window"]["width"]

    def blocks(height: int, width: int, rows: Size = fields["span"], count: Size = matrices) -> Size:
        return product((count, groups, ceildiv(rows, height), ceildiv(columns, width)))

    choices = [
        ((32, 32), all_of(less(blocks(64, 64, rows_each, 1), processors), at_least(depth, 32))),
        ((128, 32), any_of(less(columns, 33), all_of(less(64, columns), less(columns, 97)))),
        ((128, 64), all_of(at_least(blocks(128, 64), 2 * processors), less(64, fields["span"]))),
    ]
    function: Size = kernels.chip.function("product_64x64", REALS[dtype])
    count = blocks(64, 64)
    for (height, width), suits in reversed(choices):
        function = select(suits, kernels.chip.function(f"product_{height}x{width}", REALS[dtype]), function)
        count = select(suits, blocks(height, width), count)
    launch_blocks(kernels, "product_64x64", function, fields, count)


def _padded(array: Array, multiple: int) -> Array:
    """With zeros after each row."""
    return np.pad(array, [(0, 0)] * (array.ndim - 1) + [(0, -array.shape[-1] % multiple)])


def _packed(kernels: Kernels, weights: Array) -> Fields:
    """Constant matrices, given as [group][depth][column]."""
    _, depth, columns = (packed := _padded(weights, _COLUMN_MULTIPLE)).shape
    matrices = {"data": kernels.constant(packed), "pixel_stride": depth * columns}
    return {"matrices": matrices, "depth_stride": columns, "column_stride": 1, "columns": columns}


def _read_residual(kernels: Kernels, op: Op) -> Fields | None:
    return image(read_picture(kernels, op.inputs[2])) if len(op.inputs) > 2 else None


def is_depthwise(op: Op) -> bool:
    if not isinstance(op.operator, Conv):
        return False
    weights = op.inputs[1]
    return is_picture(op) and weights.data is not None and weights.shape[:2] == (op.operator.groups, 1)


@LAUNCHERS.register(Conv, when=is_depthwise)
def depthwise(kernels: Kernels, op: Op, operator: Conv) -> None:
    x, weights = op.inputs[:2]
    assert weights.data is not None
    packed = _padded(weights.data.reshape(operator.groups, -1).T, 4).astype(FLOAT32)
    finish = epilogue(kernels, operator.epilogue, _read_residual(kernels, op))
    source, output = read_picture(kernels, x), write_picture(kernels, op.output)
    fields = {
        **pictures(source, output),
        "window": _window(operator, weights.shape),
        "weights": kernels.constant(packed),
        "tap_stride": packed.shape[1],
        "epilogue": finish,
    }
    launch(kernels, "depthwise", fields, quads((*output.shape[:-1], ceildiv(output.shape[-1], _STRIP))), output.dtype)


@LAUNCHERS.register(Conv, when=is_picture)
def convolution(kernels: Kernels, op: Op, operator: Conv) -> None:
    weights, groups = op.inputs[1], operator.groups
    taps_first = (*range(2, weights.rank), 1, 0)
    if weights.data is not None:
        matrices = weights.data.transpose(taps_first).reshape(-1, groups, len(weights.data) // groups)
        fields = _packed(kernels, matrices.swapaxes(0, 1))
    else:
        columns = weights.shape[0] // groups
        matrix = {"data": kernels.read(weights, taps_first).address, "pixel_stride": columns}
        fields = {"matrices": matrix, "depth_stride": weights.shape[0], "column_stride": 1, "columns": columns}
    fields = {**fields, "window": _window(operator, weights.shape), "spread": window()}
    _convolve(
        kernels, op, operator, {**fields, "phase_columns": ceildiv(fields["columns"], 4) * 4}, op.output.shape[2:]
    )


def _taps_of_each_phase(op: Op) -> list[int]:
    assert isinstance(op.operator, ConvTranspose)
    axes = zip(op.inputs[1].shape[2:], op.operator.dilations, op.operator.strides, strict=True)
    return [(hint(size) - 1) * dilation // stride + 1 for size, dilation, stride in axes]


def _can_spread(op: Op) -> bool:
    assert isinstance(op.operator, ConvTranspose)
    if (weights := op.inputs[1].data) is None or not is_picture(op):
        return False
    return math.prod([*weights.shape[:2], *_taps_of_each_phase(op), *op.operator.strides]) <= _MOST_PACKED_WEIGHTS


@LAUNCHERS.register(ConvTranspose, when=_can_spread)
def transposed_convolution(kernels: Kernels, op: Op, operator: ConvTranspose) -> None:
    """A plain convolution that makes, at each position, the stride x stride pixels that start there: the phases."""
    weights, groups, taps = op.inputs[1].data, operator.groups, _taps_of_each_phase(op)
    assert weights is not None
    dilated = np.zeros((*weights.shape[:2], *np.multiply(taps, operator.strides)), weights.dtype)
    kept = [slice(0, size * gap, gap) for size, gap in zip(weights.shape, (1, 1, *operator.dilations), strict=True)]
    dilated[tuple(kept)] = weights
    (down, across), (stride_y, stride_x) = (1, *taps)[-2:], (1, *operator.strides)[-2:]
    split = dilated.reshape(groups, -1, weights.shape[1], down, stride_y, across, stride_x)[:, :, :, ::-1, :, ::-1]
    phases = _padded(split.transpose(0, 3, 5, 1, 4, 6, 2), 4)  # [group][y][x][input][phase y][phase x][output]
    crops = [before for before, _ in operator.pads]
    fields = {
        **_packed(kernels, phases.reshape(groups, -1, math.prod(phases.shape[4:]))),
        "window": window(tuple(taps), pads=[count - 1 for count in taps]),
        "spread": window(strides=operator.strides, pads=crops),
        "phase_columns": phases.shape[-1],
    }
    axes = zip(op.output.shape[2:], crops, operator.strides, strict=True)
    _convolve(kernels, op, operator, fields, tuple(ceildiv(size + crop, stride) for size, crop, stride in axes))


def _window(operator: Conv, weights: Shape) -> Fields:
    return window(weights[2:], operator.strides, operator.dilations, [before for before, _ in operator.pads])


def _convolve(kernels: Kernels, op: Op, operator: Conv | ConvTranspose, fields: Fields, positions: Shape) -> None:
    x, weights, groups = *op.inputs[:2], operator.groups
    # The weights' sizes are plain numbers where the input's are symbols.
    channels = weights.shape[1] if isinstance(operator, Conv) else weights.shape[0] // groups
    is_narrow = hint(channels) * groups <= FEW_CHANNELS
    source = kernels.read(x) if is_narrow else read_picture(kernels, x)
    finish = epilogue(kernels, operator.epilogue, _read_residual(kernels, op))
    output, (down, across) = write_picture(kernels, op.output), (1, *positions)[-2:]
    fields = {
        **fields,
        **pictures(source, output),
        "input_extent": {**extent(source.shape), "channels": channels},
        "output_extent": {**extent(output.shape), "channels": output.shape[1] // groups},
        "channel_stride": source.strides[1],
        "positions_down": down,
        "positions_across": across,
        "span": output.shape[0] * down * across,
        "groups": groups,
        "epilogue": finish,
    }
    _launch_product(kernels, fields, output.dtype, 1, down * across)


@LAUNCHERS.register(MatMul, when=is_real)
def matrix_product(kernels: Kernels, op: Op, operator: MatMul) -> None:
    """The rows are the pixels of a batch of pictures, so three merged axes can number them."""
    x, y, *residual = op.inputs
    (*batch, height, columns), depth, plain = op.output.shape, y.shape[-2], row_major(op.output.rank)
    is_shared = all(size == 1 for size in y.shape[:-2])
    views = [kernels.read(x).broadcast((*batch, height, x.shape[-1]))]
    views += [kernels.read(value, plain, "pitched") for value in residual]
    views.append(kernels.write(op.output, plain, "pitched"))
    if is_shared and y.data is not None:
        matrices = _packed(kernels, y.data.reshape(1, *y.data.shape[-2:]))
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
        matrices = {"matrices": {"data": right.address, **steps}, **strides}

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
        "positions_down": down,
        "positions_across": across,
        "span": across * down * count if is_shared else across,
        "groups": 1,
        "spread": window(),
        "phase_columns": ceildiv(matrices["columns"], 4) * 4,
        "output": output,
        "output_extent": extent((count, columns, down, across)),
        "epilogue": epilogue(kernels, operator.epilogue, added[0] if added else None),
    }
    rows_each = product(op.output.shape[1:-1])
    _launch_product(kernels, fields, op.output.dtype, 1 if is_shared else down * count, rows_each)


def _row_axes(kernels: Kernels, views: list[View], order: tuple[int, ...], count: int) -> list[Axis]:
    """Exactly `count` axes for the views. Those that would take more are replaced by dense copies."""
    for index, view in enumerate(views):
        too_many = len(merged_axes([each.layout for each in views], order)) > count
        if too_many and len(merged_axes([view.layout], order)) > 1:
            views[index] = scratch(kernels, view.shape, view.dtype)
            copy(kernels, view, views[index])
    axes = merged_axes([view.layout for view in views], order)
    return axes + [Axis(1, (0,) * len(views))] * (count - len(axes))
