"""Lays weights out as the kernels read them. kernels/gemm.h describes panels."""

import ctypes
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from oarlock.backends.cpu import library
from oarlock.program.values import FLOAT32, Array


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
    return panels_from(lambda start, stop: matrices[..., start:stop], matrices.shape, may_pair=may_pair)


def panels_from(columns_of: Callable[[int, int], Array], shape: Sequence[int], *, may_pair: bool = True) -> Array:
    """As `panels`, for matrices of this shape whose columns are made only when their panel is filled."""
    *leading, depth, columns = shape
    column_size = math.prod(shape[:-1])
    layout = _layout(columns, depth if may_pair else 1)
    starts = range(0, columns, layout.width)
    packed = np.zeros(column_size * (starts[-1] + layout.last_width), FLOAT32)
    for start in starts:
        width = layout.last_width if start == starts[-1] else layout.width
        part = columns_of(start, start + width)
        room = packed[column_size * start :][: column_size * width]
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


def vectors_of_outputs(weights: Array) -> Array:
    """[outputs, ...] as [vectors, ..., lanes]."""
    padded = np.pad(weights.reshape(len(weights), -1), ((0, -len(weights) % lanes()), (0, 0)))
    return padded.reshape(-1, lanes(), padded.shape[1]).swapaxes(1, 2)
