"""How small a picture's print is. A detector cannot tell, since it reports nothing of what is too small for it."""

import math

import numpy as np

from oarlock_service.pictures.findings import Array
from oarlock_service.pictures.opencv import cv2
from oarlock_service.pictures.steps import LONGEST_SIDE
from oarlock_service.pictures.text.tiles import Tile

BYTES_PER_PIXEL = 16
# In the picture's pixels.
_SMALLEST_MARK, _LARGEST_MARK = 4, 96
_LOWEST_PLATE = 14
_CELL = 32
_WIDEST_STROKE = np.ones((25, 25), np.uint8)
_SOLID = 0.75  # Dots and dashes fill this much of their boxes, and letters less.
_SLIVER = 5  # A piece of a rule, or of a sheet's edge, is this much longer than thick.
FAINTEST_INK = 24  # grey levels; a scan's noise stays below
_LEGIBLE_MARK = 8  # in the detector's pixels, as in type of about 14
_CHEAP_AREA = 1_000_000  # No picture is shrunk below this, or enlarged beyond it, for its print's sake.


def scale_for(size: tuple[int, int], smallest_print: float, min_side: int) -> float:
    cheap = math.sqrt(_CHEAP_AREA / math.prod(size))
    legible = min(max(_LEGIBLE_MARK / smallest_print, min(cheap, 1)), max(cheap, 1))
    return max(legible, min(min_side / min(size), max(1, LONGEST_SIDE / max(size))))


def print_size(picture: Array, tile: Tile) -> float:
    """The usual size of a mark, such as a letter, in the neighbourhood where that is least. Infinite without marks.

    Letters outnumber the dots and icons around them. Whatever else passes for small print only costs time.
    """
    width, height = tile.size
    _, _, boxes, centres = cv2.connectedComponentsWithStats(_ink(picture[tile.y.seen, tile.x.seen]))
    short, long = np.sort(boxes[1:, 2:4]).T
    sizes = np.minimum(long, 1.5 * short)  # Letters may run together.
    is_mark = (sizes >= _SMALLEST_MARK) & (sizes <= _LARGEST_MARK) & (boxes[1:, 4] < _SOLID * short * long)
    is_mark &= long <= _SLIVER * short
    if not is_mark.any():
        return math.inf
    columns, rows = (centres[1:][is_mark] // _CELL).astype(int).T
    sums = np.zeros((height // _CELL + 1, width // _CELL + 1, 2))
    # Weighted by size, so that the many strokes of one Chinese character do not pass for letters.
    np.add.at(sums, (rows, columns), sizes[is_mark, None] ** [2, 1])
    squares, weights = cv2.blur(sums, (3, 3), borderType=cv2.BORDER_CONSTANT)[rows, columns].T
    counts = 9 * weights >= 2 * _SMALLEST_MARK  # A lone mark that is too small to be read is dust.
    for span, places in zip((tile.x, tile.y), centres[1:][is_mark].T, strict=True):  # The tile's edge cuts letters.
        counts &= (places >= span.kept_within.start) & (places < span.kept_within.stop)
    return float((squares / weights).min(initial=math.inf, where=counts))


def ground_colour(pixels: Array) -> Array:
    """The colour that print stands on. Ink may fill most of a tight crop, or of its edge, but seldom of both."""
    height, width = pixels.shape[:2]
    rows, columns = (np.linspace(0, side - 1, 64).round().astype(int) for side in (height, width))
    edges = pixels[0, columns], pixels[-1, columns], pixels[rows, 0], pixels[rows, -1]
    samples = np.concatenate([*edges, *pixels[np.ix_(rows[2::4], columns[2::4])]])
    return np.asarray(samples[np.argsort(samples.sum(axis=1), kind="stable")[len(samples) // 2]])


def _ink(pixels: Array) -> Array:
    """Where the picture is darker or lighter than its ground, by half of the greatest difference nearby."""
    grey = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)
    contrast = cv2.absdiff(grey, _ground(grey))
    limit = cv2.dilate(contrast, np.ones((7, 7), np.uint8)) // 2
    # Closing and opening each wipe out strokes of one shade, but leave the edge between two grounds where it is.
    closed, opened = (cv2.morphologyEx(grey, way, _WIDEST_STROKE) for way in (cv2.MORPH_CLOSE, cv2.MORPH_OPEN))
    return np.asarray((np.minimum(contrast, closed - opened) > np.maximum(limit, FAINTEST_INK)).view(np.uint8))


def _ground(grey: Array) -> Array:
    """The usual shade nearby. A button or a table's cell is too small to change that, and is a ground of its own."""
    coarse = np.ascontiguousarray(grey[::8, ::8])
    ground, surround = (
        cv2.resize(cv2.medianBlur(coarse, side), grey.shape[::-1], interpolation=cv2.INTER_NEAREST) for side in (9, 25)
    )
    boxes = cv2.connectedComponentsWithStats((cv2.absdiff(grey, surround) > FAINTEST_INK).view(np.uint8))[2][1:]
    widths, heights, areas = boxes[:, 2:].T
    is_plate = (widths >= _CELL) & (heights >= _LOWEST_PLATE) & (heights <= _LARGEST_MARK)
    is_plate &= areas >= _SOLID * widths * heights
    for left, top, width, height, _ in boxes[is_plate]:
        plate = np.s_[top : top + height, left : left + width]
        ground[plate] = np.median(grey[plate])
    return ground
