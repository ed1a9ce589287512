"""Ops that move a picture's pixels between its channels, rows and columns."""

import numpy as np

from oarlock.errors import ModelError
from oarlock.formats.lowering import Node, lowers
from oarlock.formats.lowering.formula import Term, concat
from oarlock.formats.lowering.pictures import channels_first, in_own_layout, positive, scaled_size
from oarlock.formats.lowering.tensors import arange
from oarlock.ops.convolution import ConvTranspose
from oarlock.ops.indexing import Gather
from oarlock.program.sizes import product
from oarlock.program.values import Value

_MAX_FOLDED_TAPS = 4096


@lowers("pixel_shuffle", pir="pixel_shuffle")
def pixel_shuffle(op: Node) -> Value:
    x, (factor,) = channels_first(op, rank=4), positive(op, "upscale_factor", 1, 1)
    count, channels, height, width = x.shape
    blocks = x.reshape(count, channels // factor**2, factor, factor, height, width).transpose(0, 4, 2, 5, 3, 1)
    return _from_pixels(op, blocks.reshape(count, height * factor, width * factor, channels // factor**2))


@lowers("pixel_unshuffle", pir="pixel_unshuffle")
def pixel_unshuffle(op: Node) -> Value:
    x, (factor,) = channels_first(op, rank=4), positive(op, "downscale_factor", 1, 1)
    count, channels, height, width = x.shape
    rows, columns = height // factor, width // factor
    blocks = x.reshape(count, channels, rows, factor, columns, factor).transpose(0, 2, 4, 1, 3, 5)
    return _from_pixels(op, blocks.reshape(count, rows, columns, channels * factor**2))


@lowers("shuffle_channel channel_shuffle", pir="shuffle_channel channel_shuffle", renames={"group": "groups"})
def channel_shuffle(op: Node) -> Value:
    pixels, (groups,) = channels_first(op, rank=4).move_axis(1, -1), positive(op, "groups", 1, 1)
    grouped = pixels.reshape(*pixels.shape[:3], groups, pixels.shape[3] // groups)
    return _from_pixels(op, grouped.move_axis(3, 4).reshape(*pixels.shape))


@lowers("temporal_shift", pir="temporal_shift")
def temporal_shift(op: Node) -> Value:
    """One share of the channels comes from the frame before, and another from the frame after."""
    pixels, (frames,) = channels_first(op, rank=4).move_axis(1, -1), positive(op, "seg_num", 1)
    clips = pixels.reshape(pixels.shape[0] // frames, frames, *pixels.shape[1:])
    first, second = (scaled_size(pixels.shape[3] * n, op.number("shift_ratio", default=0.25)) for n in (1, 2))
    parts = [clips[:, :-1, ..., :first].pad(1, 1, 0), clips[:, 1:, ..., first:second].pad(1, 0, 1), clips[..., second:]]
    return _from_pixels(op, concat(parts, -1).reshape(*pixels.shape))


@lowers("unfold", pir="unfold", outputs="Y")
def unfold(op: Node) -> Value:
    windows = _windows(op, "kernel_sizes")
    return windows.reshape(windows.shape[0], product(windows.shape[1:4]), product(windows.shape[4:])).value


@lowers("im2sequence", pir="im2sequence", inputs="X Y")
def im2sequence(op: Node) -> Value:
    if op.inputs("Y"):
        raise ModelError("pictures of their own sizes (the input Y) are not supported")
    windows = _windows(op, "kernels").transpose(0, 4, 5, 1, 2, 3)
    count, length = windows.shape[0], product(windows.shape[1:3])
    op.set_offsets("Out", (Term(op, arange(op, count + 1)) * length).value)
    return windows.reshape(count * length, product(windows.shape[3:])).value


@lowers("fold", pir="fold", outputs="Y")
def fold(op: Node) -> Value:
    """Summing overlapping windows is a transposed convolution in which each tap has one weight of 1."""
    x, size, kernel = (
        Term.of(op, "X", None, None, None),
        positive(op, "output_sizes", 2),
        positive(op, "kernel_sizes", 2),
    )
    if (taps := kernel[0] * kernel[1]) > _MAX_FOLDED_TAPS:
        raise ModelError(f"windows of more than {_MAX_FOLDED_TAPS} pixels are not supported")
    strides, pads, dilations = positive(op, "strides", 2, 1), _pads(op), positive(op, "dilations", 2, 1)
    axes = zip(size, kernel, strides, pads, dilations, strict=True)
    steps, extra = zip(*(divmod(n + sum(p) - (k - 1) * d - 1, s) for n, k, s, p, d in axes), strict=True)
    count, channels = x.shape[0], x.shape[1] // taps
    planes = x.reshape(count * channels, taps, *(step + 1 for step in steps))
    summed = planes.apply(ConvTranspose(strides, pads, dilations, extra=extra), np.eye(taps).reshape(taps, 1, *kernel))
    return summed.reshape(count, channels, *size).value


def _from_pixels(op: Node, pixels: Term) -> Value:
    """Rearranging with the channels last leaves the result in the order that convolutions read."""
    return in_own_layout(op, pixels.move_axis(-1, 1))


def _pads(op: Node) -> tuple[tuple[int, int], ...]:
    pads = op.integers("paddings", default=(0, 0, 0, 0))
    if len(pads) != 4:
        raise ModelError("its paddings must be four numbers: top, left, bottom and right")
    return (pads[0], pads[2]), (pads[1], pads[3])


def _windows(op: Node, kernel: str) -> Term:
    """[n, channels, window's rows, window's columns, rows of windows, columns of windows]"""
    x = Term.of(op, "X", None, None, None, None)
    settings = positive(op, kernel, 2), positive(op, "strides", 2, 1), positive(op, "dilations", 2, 1), _pads(op)
    for axis, taps, stride, dilation, pads in zip((2, 4), *settings, strict=True):
        x = x.pad(axis, *pads)
        count = (x.shape[axis] - (taps - 1) * dilation - 1) // stride + 1
        x = x.apply(Gather(axis), Term(op, arange(op, taps, after=1)) * dilation + Term(op, arange(op, count)) * stride)
    return x.move_axis(3, 4)
