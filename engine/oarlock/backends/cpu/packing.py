"""Lays weights out as the kernels read them. kernels/gemm.h describes panels."""

import ctypes
from typing import NamedTuple

import numpy as np

from oarlock.backends.cpu import library
from oarlock.program.values import FLOAT32, Array

# Winograd's G for F(4, 3), at the points 0, 1, -1, 2, -2 and infinity.
_WINOGRAD = np.array([[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]]) / 24


class _PanelLayout(NamedTuple):
    lanes: int
    width: int
    last_width: int


def _layout(columns: int, depth: int) -> _PanelLayout:
    layout = (ctypes.c_int64 * 3)()
    library.function("panel_layout")(ctypes.c_int64(columns), ctypes.c_int64(depth), layout)
    return _PanelLayout(*layout)


def lanes() -> int:
    return _layout(1, 1).lanes


def panels(matrices: Array, *, may_pair: bool = True) -> Array:
    """[..., depth, columns] as flat panels. Each panel holds its columns of every matrix, one matrix after another."""
    *leading, depth, columns = matrices.shape
    layout = _layout(columns, depth if may_pair else 1)
    starts = range(0, columns, layout.width)
    packed = np.zeros(matrices.size // columns * (starts[-1] + layout.last_width), FLOAT32)
    for start in starts:
        width = layout.last_width if start == starts[-1] else layout.width
        part = matrices[..., start : start + width]
        room = packed[matrices.size // columns * start :][: matrices.size // columns * width]
        if width % layout.lanes:
            target = room.reshape(*leading, depth // 2, width, 2).swapaxes(-1, -2)
            part = part.reshape(*leading, depth // 2, 2, -1)
        else:
            target = room.reshape(*leading, depth, width)
        target[..., : part.shape[-1]] = part
    return packed


def conv_weights(weights: Array, groups: int, *, may_pair: bool = True) -> Array:
    matrices = weights.transpose(0, 2, 3, 1).reshape(groups, len(weights) // groups, -1)
    return np.concatenate([panels(matrix.T, may_pair=may_pair) for matrix in matrices])


def winograd_weights(weights: Array) -> Array:
    """G w G', with its points column by column."""
    taps = weights.transpose(3, 2, 1, 0).reshape(9, -1)
    points = np.einsum("pt,tw->pw", np.kron(_WINOGRAD, _WINOGRAD).astype(FLOAT32), taps)  # BLAS would start threads.
    return panels(points.reshape(36, weights.shape[1], len(weights)))


def vectors_of_outputs(weights: Array) -> Array:
    """[outputs, ...] as [vectors, ..., lanes]."""
    padded = np.pad(weights.reshape(len(weights), -1), ((0, -len(weights) % lanes()), (0, 0)))
    return padded.reshape(-1, lanes(), padded.shape[1]).swapaxes(1, 2)
