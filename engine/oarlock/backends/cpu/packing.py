"""Lays weights out as the kernels read them. kernels/gemm.h describes panels."""

import ctypes
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from oarlock.backends.cpu import library
from oarlock.program.values import FLOAT32, Array

_QUIET_NAN = 1 << 22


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


def bfloat16_panels(matrix: Array) -> Array:
    """[depth, columns] as unpaired panels whose elements each hold two neighbours along the depth, rounded to BF16."""
    depth, columns = matrix.shape

    def pairs(start: int, stop: int) -> Array:
        halves = np.pad(to_bfloat16(matrix[:, start:stop]), ((0, depth % 2), (0, 0)))
        words: Array = halves[0::2] | halves[1::2] << 16
        return words.view(FLOAT32)

    return panels_from(pairs, (math.ceil(depth / 2), columns), may_pair=False)


def to_bfloat16(floats: Array) -> Array:
    """The 16 bits of the nearest BF16 number, ties to even, as 32-bit integers."""
    bits = floats.view(np.uint32)
    return np.where(np.isnan(floats), bits | _QUIET_NAN, bits + 0x7FFF + (bits >> 16 & 1)) >> 16


def product_weights(kernel: str, matrix: Array) -> Array:
    """[depth, columns] for one of the kernels that multiply rows by panels."""
    return bfloat16_panels(matrix) if kernel == "conv_bfloat16" else panels(matrix, may_pair=kernel == "conv")


def conv_weights(kernel: str, weights: Array, groups: int) -> Array:
    matrices = weights.transpose(0, 2, 3, 1).reshape(groups, len(weights) // groups, -1)
    packed = [product_weights(kernel, matrix.T) for matrix in matrices]
    return packed[0] if groups == 1 else np.concatenate(packed)


def vectors_of_outputs(weights: Array) -> Array:
    """[outputs, ...] as [vectors, ..., lanes]."""
    padded = np.pad(weights.reshape(len(weights), -1), ((0, -len(weights) % lanes()), (0, 0)))
    return padded.reshape(-1, lanes(), padded.shape[1]).swapaxes(1, 2)
