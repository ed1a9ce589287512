"""A network's first step: normalising a picture's bytes, and the convolution of its few colours."""

import numpy as np

from oarlock.backends.cuda.launchers.base import (
    LAUNCHERS,
    REALS,
    divisor,
    extent,
    launch,
    launch_blocks,
    operand,
    quads,
    shares,
)
from oarlock.backends.cuda.launchers.products import padded
from oarlock.backends.fields import Fields, epilogue, image, window, write_picture
from oarlock.ops.convolution import Conv
from oarlock.ops.pixels import Normalise, NormalisedConv
from oarlock.planning.launching import Kernels
from oarlock.program.graph import Op
from oarlock.program.sizes import ceildiv, hint, product
from oarlock.program.values import FLOAT32, INT32, Value

FEW_CHANNELS = 4  # So few are read where they lie, as a picture's three colours are from NCHW.
_TILE, _MOST_PATCH_PIXELS = (8, 32), 1536  # As in stem.cu.


def _has_bytes(normalise: Normalise, pixels: Value, *windows: Value) -> bool:
    return pixels.dtype == np.uint8 and len(normalise.scale) <= FEW_CHANNELS and all(w.dtype == INT32 for w in windows)


def _colours(kernels: Kernels, normalise: Normalise | None, pixels: Value, *windows: Value) -> Fields:
    """Without `normalise`, the pixels are NCHW floats, and stay as they are."""
    view, terms = kernels.read(pixels), np.zeros((3, 4), FLOAT32)
    terms[0] = 1
    if normalise:
        for row, numbers in zip(terms, (normalise.scale, normalise.shift, normalise.fill), strict=True):
            row[: len(numbers)] = numbers
        colours = len(normalise.scale)
        start, step = (colours - 1, -1) if normalise.reverse else (0, 1)
        view = view.with_layout(view.layout.narrowed(3, start, colours, step).permuted((0, 3, 1, 2)))
    fields = {"pixels": operand(view), "extent": extent(view.shape), "terms": kernels.constant(terms)}
    return {**fields, "windows": operand(kernels.read(windows[0])) if windows else None}


def _can_normalise(op: Op) -> bool:
    assert isinstance(op.operator, Normalise)
    return _has_bytes(op.operator, *op.inputs) and op.output.dtype in REALS


@LAUNCHERS.register(Normalise, when=_can_normalise)
def normalise(kernels: Kernels, op: Op, operator: Normalise) -> None:
    source, output = _colours(kernels, operator, *op.inputs), kernels.write(op.output, fit="any")
    fields = {"input": source, "shares": shares(output.shape), "output": operand(output)}
    launch(kernels, "normalise", fields, quads(output.shape), output.dtype)


def _patch(conv: Conv, weights: Value) -> list[int]:
    """The height and width of the input under one block's tile."""
    axes = zip(_TILE, conv.strides, weights.shape[2:], conv.dilations, strict=True)
    return [(tile - 1) * stride + (hint(size) - 1) * dilation + 1 for tile, stride, size, dilation in axes]


def fits_stem(op: Op) -> bool:
    conv, (x, weights, *windows) = op.operator, op.inputs
    assert isinstance(conv, Conv)
    if weights.data is None or weights.rank != 4 or conv.groups != 1 or conv.epilogue.residual:
        return False
    can_read = _has_bytes(conv.normalise, x, *windows) if isinstance(conv, NormalisedConv) else x.dtype == FLOAT32
    is_small = weights.data.shape[1] <= FEW_CHANNELS and np.prod(_patch(conv, weights)) <= _MOST_PATCH_PIXELS
    return bool(can_read and is_small and op.output.dtype in REALS)


@LAUNCHERS.register(NormalisedConv, when=fits_stem)
def stem(kernels: Kernels, op: Op, conv: Conv) -> None:
    x, weights, *windows = op.inputs
    assert weights.data is not None
    taps = padded(weights.data.transpose(2, 3, 1, 0), 4).astype(FLOAT32)
    source = _colours(kernels, conv.normalise if isinstance(conv, NormalisedConv) else None, x, *windows)
    output, (patch_height, patch_width) = write_picture(kernels, op.output), _patch(conv, weights)
    down, across = map(ceildiv, output.shape[2:], _TILE)
    fields = {
        "input": source,
        "window": window(weights.shape[2:], conv.strides, conv.dilations, [before for before, _ in conv.pads]),
        "patch_width": divisor(patch_width),
        "patch_height": patch_height,
        "tiles_across": divisor(across),
        "tiles_down": divisor(down),
        "weights": kernels.constant(taps),
        "tap_stride": taps.shape[-1],
        "output": image(output),
        "output_extent": extent(output.shape),
        "epilogue": epilogue(kernels, conv.epilogue),
    }
    launch_blocks(kernels, "stem", fields, product((output.shape[0], down, across)), output.dtype)
