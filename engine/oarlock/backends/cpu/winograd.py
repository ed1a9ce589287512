"""Which convolutions Winograd's algorithm serves, and their weights as kernels/winograd.cpp reads them."""

import math
from collections.abc import Sequence
from functools import cache

import numpy as np

from oarlock.backends.cpu import packing
from oarlock.ops.convolution import Conv
from oarlock.program.values import FLOAT32, Array

KERNELS = {"winograd_3x3": 3, "winograd_5x5": 5}
"""Each kernel, and the taps along one side of a piece of the window."""

_TILE = 4  # outputs along one side
_POINTS = (0, 1, -1, 2, -2, 0.5, -0.5)  # A kernel uses as many as it needs, and then infinity.
_LEAST_SAVING = 2.2  # in multiplications. Transforms and half-empty tiles would use up a smaller one.
_LEAST_CHANNELS = 8
_MAX_DEPTH = 2048  # With more, too few tiles fit the workspace.
_MAX_DILATION = 16  # With more, the tiles of a usual picture are mostly empty.

# Packed weights are 2.6 to 5.8 times as large. Wider layers have small pictures, so fetching them would cost what the
# algorithm saves. A dilated layer is the exception, since networks dilate in order to keep their pictures large.
_MAX_CHANNEL_PAIRS = 256 * 256
_MAX_DILATED_CHANNEL_PAIRS = 512 * 512


def choose_kernel(conv: Conv, weights: Array) -> str | None:
    """The kernel that multiplies least, if it is worth its larger weights."""
    outputs, inputs, *size = weights.shape
    dilation = max(conv.dilations)
    if conv.groups > 1 or len(size) != 2 or min(inputs, outputs) < _LEAST_CHANNELS or dilation > _MAX_DILATION:
        return None
    if inputs * outputs > (_MAX_DILATED_CHANNEL_PAIRS if dilation > 1 else _MAX_CHANNEL_PAIRS):
        return None
    pieces = {name: math.prod(_pieces(size, conv.strides, taps)) for name, taps in KERNELS.items()}
    multiplications = {name: pieces[name] * (_TILE + taps - 1) ** 2 for name, taps in KERNELS.items()}
    best = min(KERNELS, key=multiplications.__getitem__)
    saving = _TILE**2 * math.prod(size) / multiplications[best]
    return best if saving >= _LEAST_SAVING and pieces[best] * inputs <= _MAX_DEPTH else None


def pack(kernel: str, weights: Array, strides: Sequence[int]) -> Array:
    """G w G' for each piece w, with its points column by column. Only one panel is transformed at a time."""
    taps, (outputs, inputs, height, width) = KERNELS[kernel], weights.shape
    (rows, columns), (stride_y, stride_x) = _pieces((height, width), strides, taps), strides
    transform = _transform(taps)

    def panel(start: int, stop: int) -> Array:
        part = np.pad(weights[start:stop], ((0, 0), (0, 0), (0, rows * taps - height), (0, columns * taps - width)))
        part = part.reshape(len(part), inputs, -1, taps, stride_y, columns // stride_x, taps, stride_x)
        pieces = part.transpose(6, 3, 2, 4, 5, 7, 1, 0).reshape(taps, taps, -1)
        half = np.einsum("px,xyw->pyw", transform, pieces)  # A matrix product would start BLAS's threads.
        points: Array = np.einsum("qy,pyw->pqw", transform, half)
        return points.reshape(len(transform) ** 2, -1, len(part))

    return packing.panels_from(panel, (len(transform) ** 2, rows * columns * inputs, outputs))


def _pieces(size: Sequence[int], strides: Sequence[int], taps: int) -> list[int]:
    """How many pieces lie along each axis. Each takes every stride-th tap."""
    return [stride * math.ceil(side / (stride * taps)) for side, stride in zip(size, strides, strict=True)]


@cache
def _transform(taps: int) -> Array:
    """G: a row evaluates the taps' polynomial at a point, over the divisor of that point's Lagrange polynomial."""
    points = _POINTS[: _TILE + taps - 2]
    divisors = [math.prod(point - other for other in points if other != point) for point in points]
    finite = np.vander(points, taps, increasing=True) / np.array(divisors)[:, None]
    return np.vstack([finite, np.eye(taps)[-1]]).astype(FLOAT32)
