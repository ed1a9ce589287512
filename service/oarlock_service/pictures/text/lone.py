"""A picture that is one character, or a few. A detector has learnt lines, and takes `二` or a small `1` for strokes."""

from dataclasses import dataclass

import numpy as np

from oarlock_service.pictures.findings import Array
from oarlock_service.pictures.opencv import cv2
from oarlock_service.pictures.text.legibility import FAINTEST_INK, ground_colour
from oarlock_service.pictures.text.strips import Strip

_LONGEST_SIDE = 256
_LEAST_SHARE = 1 / 8  # of the picture's long side; less is a speck
_SLIMMEST = 16  # `一` or `1`; slimmer is a rule
_FLAT = 4  # A stroke this much longer than thick stands in the middle of a square.
_MARGIN = 0.25
_CROWDED = 0.15  # the share of a picture that the rarer tone fills
_TWO_TONES = 0.8  # the share of the variance that lies between ink and ground; a photo has less


@dataclass(frozen=True)
class LoneMark:
    pixels: Array
    """The mark on its ground, as a recogniser expects a line."""
    corners: Array
    """In the picture."""

    @property
    def strip(self) -> Strip:
        return Strip.whole(self.pixels)


def lone_marks(pixels: Array) -> list[LoneMark]:
    """All the ink of a picture of two tones. In a tight crop of bold type, either tone may be the ink."""
    size = np.array(pixels.shape[1::-1])
    small_size = np.ceil(size * min(1, _LONGEST_SIDE / size.max())).astype(int)
    small = cv2.resize(pixels, small_size.tolist(), interpolation=cv2.INTER_AREA)
    grounds = [ground_colour(small)]
    contrast = _contrast(small, grounds[0])
    if (contrast > contrast.max() / 3).mean() > _CROWDED:
        grounds.append(small.reshape(-1, 3)[contrast.argmax()])
    return [mark for ground in grounds if (mark := _mark_on(ground, small, size))]


def _contrast(pixels: Array, ground: Array) -> Array:
    return np.asarray(np.abs(pixels.astype(np.int16) - ground).max(axis=2))


def _mark_on(ground: Array, small: Array, size: Array) -> LoneMark | None:
    contrast, small_size = _contrast(small, ground), np.array(small.shape[1::-1])
    if contrast.max() <= FAINTEST_INK or (ink := contrast > contrast.max() / 3).all():
        return None
    left, top, width, height = cv2.boundingRect(ink.view(np.uint8))
    short, long = sorted((width, height))
    within = ink.mean() * contrast[ink].var() + (1 - ink.mean()) * contrast[~ink].var()
    if not _LEAST_SHARE * small_size.max() <= long <= _SLIMMEST * short or within > (1 - _TWO_TONES) * contrast.var():
        return None
    body = width if width > _FLAT * height else height
    beside = round(_MARGIN * body)
    above = beside + (body - height) // 2
    mark = small[top : top + height, left : left + width]
    line = cv2.copyMakeBorder(mark, above, above, beside, beside, cv2.BORDER_CONSTANT, value=ground.tolist())
    corners = np.array([(0, 0), (width, 0), (width, height), (0, height)]) + np.array([left, top])
    return LoneMark(line, (corners * size / small_size).round().astype(np.int32))
