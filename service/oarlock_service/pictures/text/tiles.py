"""A picture in overlapping tiles. Their maps are joined before lines are looked for, so no line is cut or doubled."""

import math
from dataclasses import dataclass
from itertools import pairwise, product

import numpy as np

from oarlock_service.pictures.findings import Array
from oarlock_service.pictures.opencv import cv2
from oarlock_service.pictures.preparing import Placement

_STRIDE = 32  # of the detector's coarsest layer
_MARGIN = 32  # around the picture: a detector misses text that touches its input's edge
_OVERLAP = 96
_SIDE = 1408  # the most that one tile adds to the map


@dataclass(frozen=True)
class Span:
    """Along one axis of the sheet: what the detector sees, and the part of that for which its answer is used."""

    seen: slice
    kept: slice

    @property
    def length(self) -> int:
        return int(self.seen.stop - self.seen.start)

    @property
    def kept_within(self) -> slice:
        return slice(self.kept.start - self.seen.start, self.kept.stop - self.seen.start)


@dataclass(frozen=True)
class Tile:
    x: Span
    y: Span

    @property
    def size(self) -> tuple[int, int]:
        return self.x.length, self.y.length


def sheet_for(size: tuple[int, int], scale: float) -> Placement:
    """The scaled picture, with a margin."""
    width, height = (max(1, round(side * scale)) for side in size)
    canvas_width, canvas_height = (math.ceil((side + 2 * _MARGIN) / _STRIDE) * _STRIDE for side in (width, height))
    return Placement(size, (canvas_width, canvas_height), (width / size[0], height / size[1]), (_MARGIN, _MARGIN))


def tiles_of(width: int, height: int) -> list[Tile]:
    return [Tile(x, y) for y, x in product(_spans(height), _spans(width))]


def cut_tile(pixels: Array, sheet: Placement, tile: Tile, ground: Array) -> Array:
    (source_x, target_x), (source_y, target_y) = map(_covered, (tile.x, tile.y), sheet.extent, sheet.scale)
    result = np.tile(ground, (tile.y.length, tile.x.length)).reshape(tile.y.length, tile.x.length, 3)
    target = result[target_y, target_x]
    interpolation = cv2.INTER_AREA if min(sheet.scale) < 0.5 else cv2.INTER_LINEAR
    target[...] = cv2.resize(pixels[source_y, source_x], target.shape[1::-1], interpolation=interpolation)
    return result


def _spans(length: int) -> list[Span]:
    """As few as may be, and about equal. Each starts at a multiple of the stride, so all see the same grid."""
    count = math.ceil(length / _SIDE)
    starts = [round(number * length / count / _STRIDE) * _STRIDE for number in range(1, count)]
    seams = [start + _STRIDE // 2 for start in starts]
    return [
        Span(slice(max(0, start - _OVERLAP // 2), min(length, stop + _OVERLAP // 2)), slice(start, stop))
        for start, stop in pairwise([0, *seams, length])
    ]


def _covered(span: Span, extent: int, scale: float) -> tuple[slice, slice]:
    """The picture's pixels that the span shows, and where it shows them."""
    start, stop = max(span.seen.start - _MARGIN, 0), min(span.seen.stop - _MARGIN, extent)
    shift = _MARGIN - span.seen.start
    first = math.floor(start / scale)
    return slice(first, max(first + 1, round(stop / scale))), slice(start + shift, stop + shift)
