"""Convolutions. All but the depthwise one and a network's first are the tiled product."""

import math

import numpy as np

from oarlock.backends.cuda.launchers.base import LAUNCHERS, divisor, extent, is_picture, launch, pictures, quads, shares
from oarlock.backends.cuda.launchers.elementwise import copy
from oarlock.backends.cuda.launchers.products import is_product, launch_product, packed, padded, tap_depth
from oarlock.backends.cuda.launchers.stem import FEW_CHANNELS, fits_stem, stem
from oarlock.backends.fields import Fields, epilogue, image, read_picture, scratch, window, write_picture
from oarlock.ops.convolution import Conv, ConvTranspose
from oarlock.ops.gates import GatedConv
from oarlock.planning.launching import Kernels, View
from oarlock.program.graph import Op
from oarlock.program.layout import Layout
from oarlock.program.sizes import Shape, ceildiv, hint, product
from oarlock.program.values import FLOAT32, Array, Value

_MOST_PACKED_WEIGHTS = 1 << 28
_STRIP = 4  # Pixels for each thread of the depthwise kernel.


def _is_depthwise(op: Op) -> bool:
    assert isinstance(op.operator, Conv)
    weights = op.inputs[1]
    return is_picture(op) and weights.data is not None and weights.shape[:2] == (op.operator.groups, 1)


def _slides(op: Op) -> bool:
    """The depthwise kernel takes weights of either type."""
    return _is_depthwise(op) and all(residual.dtype == op.inputs[0].dtype for residual in op.inputs[2:])


def _has_tiles(op: Op) -> bool:
    return is_picture(op) and is_product(op)


@LAUNCHERS.register(Conv, when=_slides)
def depthwise(kernels: Kernels, op: Op, operator: Conv) -> None:
    x, weights = op.inputs[:2]
    assert weights.data is not None
    taps = padded(weights.data.reshape(operator.groups, -1).T, 4).astype(FLOAT32)
    finish = _epilogue(kernels, op, operator)
    source, output = read_picture(kernels, x), write_picture(kernels, op.output)
    strips = (*output.shape[:-1], ceildiv(output.shape[-1], _STRIP))
    fields = {
        **pictures(source, output),
        "window": _window(operator, weights.shape),
        "weights": kernels.constant(taps),
        "tap_stride": taps.shape[1],
        "converts": int(output.dtype != x.dtype),
        "strips": shares(strips),
        "epilogue": finish,
    }
    launch(kernels, "depthwise", fields, quads(strips), x.dtype)


LAUNCHERS.register(Conv, when=fits_stem)(stem)


@LAUNCHERS.register(GatedConv, when=lambda op: _has_tiles(op) and not _is_depthwise(op))
@LAUNCHERS.register(Conv, when=_has_tiles)
def convolution(kernels: Kernels, op: Op, operator: Conv) -> None:
    weights, groups = op.inputs[1], operator.groups
    if weights.data is None:
        fields = _computed(kernels, weights, groups)
    else:
        outputs, inputs, *size = weights.data.shape
        grouped = weights.data.reshape(groups, outputs // groups, inputs, math.prod(size))
        fields = _by_taps(kernels, grouped.transpose(0, 3, 2, 1))
    if isinstance(operator, GatedConv):
        gate = op.inputs[2]
        fields["gate"] = image(read_picture(kernels, gate).broadcast((op.output.shape[0], *gate.shape[1:])))
    _convolve(kernels, op, operator, {**fields, "window": _window(operator, weights.shape)}, op.output.shape[2:])


def _by_taps(kernels: Kernels, weights: Array) -> Fields:
    """Constant weights, given as [group][tap][input][output]."""
    spare = hint(tap_depth(weights.shape[2], weights.dtype)) - weights.shape[2]
    rows = np.pad(weights, [(0, 0), (0, 0), (0, spare), (0, 0)])
    return packed(kernels, rows.reshape(len(rows), -1, rows.shape[-1]))


def _computed(kernels: Kernels, weights: Value, groups: int) -> Fields:
    """Weights that a request computes are laid out, each time, as constant ones are at load."""
    outputs, inputs, *size = weights.shape
    order, depth = (*range(2, weights.rank), 1, 0), tap_depth(inputs, weights.dtype)
    if depth == inputs:
        matrix = kernels.read(weights, order)
    else:
        matrix = scratch(kernels, (outputs, depth, *size), weights.dtype, order)
        zero = View(kernels.constant(np.zeros((), weights.dtype)).buffer, weights.dtype, Layout((), ()))
        copy(kernels, zero, matrix)
        copy(kernels, kernels.read(weights), matrix.with_layout(matrix.layout.narrowed(1, 0, inputs)))
    return {
        "matrices": {"data": matrix.address, "pixel_stride": outputs // groups},
        "depth": product((depth, *size)),
        "depth_stride": outputs,
        "column_stride": 1,
        "columns": outputs // groups,
    }


def _taps_of_each_phase(op: Op) -> list[int]:
    assert isinstance(op.operator, ConvTranspose)
    axes = zip(op.inputs[1].shape[2:], op.operator.dilations, op.operator.strides, strict=True)
    return [(hint(size) - 1) * dilation // stride + 1 for size, dilation, stride in axes]


def _can_spread(op: Op) -> bool:
    assert isinstance(op.operator, ConvTranspose)
    if (weights := op.inputs[1].data) is None or not _has_tiles(op):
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
    phases = padded(split.transpose(0, 3, 5, 1, 4, 6, 2), 4)  # [group][y][x][input][phase y][phase x][output]
    crops = [before for before, _ in operator.pads]
    fields = {
        **_by_taps(kernels, phases.reshape(groups, down * across, -1, math.prod(phases.shape[4:]))),
        "window": window(tuple(taps), pads=[count - 1 for count in taps]),
        "spread": window(strides=operator.strides, pads=crops),
        "phase_columns": divisor(phases.shape[-1]),
        "phases_across": divisor(stride_x),
    }
    axes = zip(op.output.shape[2:], crops, operator.strides, strict=True)
    _convolve(kernels, op, operator, fields, tuple(ceildiv(size + crop, stride) for size, crop, stride in axes))


def _window(operator: Conv, weights: Shape) -> Fields:
    return window(weights[2:], operator.strides, operator.dilations, [before for before, _ in operator.pads])


def _epilogue(kernels: Kernels, op: Op, operator: Conv | ConvTranspose) -> Fields:
    residual = image(read_picture(kernels, op.inputs[-1])) if operator.epilogue.residual else None
    return epilogue(kernels, operator.epilogue, residual)


def _convolve(kernels: Kernels, op: Op, operator: Conv | ConvTranspose, fields: Fields, positions: Shape) -> None:
    x, weights, groups = *op.inputs[:2], operator.groups
    # The weights' sizes are plain numbers where the input's are symbols.
    channels = weights.shape[1] if isinstance(operator, Conv) else weights.shape[0] // groups
    source = kernels.read(x) if hint(channels) * groups <= FEW_CHANNELS else read_picture(kernels, x)
    finish = _epilogue(kernels, op, operator)
    output, (down, across) = write_picture(kernels, op.output), (1, *positions)[-2:]
    # A tile has one gate, so it must then keep to one picture.
    spans, pictures_each = (output.shape[0], 1) if "gate" in fields else (1, output.shape[0])
    fields = {
        **fields,
        **pictures(source, output),
        "input_extent": {**extent(source.shape), "channels": channels},
        "output_extent": {**extent(output.shape), "channels": output.shape[1] // groups},
        "channel_stride": source.strides[1],
        "positions_down": divisor(down),
        "positions_across": divisor(across),
        "span": pictures_each * down * across,
        "epilogue": finish,
    }
    launch_product(kernels, op, fields, groups, spans, down * across)
