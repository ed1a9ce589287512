"""The OCR pipeline: find the lines, cut each out upright, and read it.

Each line runs alone. A batch would have to pad its lines to the widest, and padding changes what a line reads as.
"""

import math

import cv2
import numpy as np

from oarlock_service.images.network import Array, Network
from oarlock_service.images.tasks.classification import classify
from oarlock_service.images.tasks.results import Result, outlined
from oarlock_service.images.tasks.text_detection import find_lines, reading_order, rectangle
from oarlock_service.images.tasks.text_recognition import recognize

_BYTES_PER_CUT_PIXEL = 6  # as cut, and turned
_UPRIGHT_COLUMN = 1.5  # a region this much higher than wide is taken for vertical text


def read_page(
    detector: Network, recognizer: Network, orientation: Network | None, pixels: Array, threshold: float
) -> list[Result]:
    """With four labels, `orientation` tells how many quarter turns the page needs; with two, which lines to flip."""
    if orientation is None or len(orientation.recipe.labels) != 4:
        return [
            {**text, **outlined(polygon)}
            for text, polygon in _read(detector, recognizer, orientation, pixels, threshold)
        ]
    turns = _likeliest(orientation, pixels)
    with detector.reserve(pixels.nbytes):
        upright = np.ascontiguousarray(np.rot90(pixels, turns))
        lines = _read(detector, recognizer, None, upright, threshold)
    return [{**text, **outlined(_turned_back(polygon, turns, upright.shape))} for text, polygon in lines]


def _read(
    detector: Network, recognizer: Network, orientation: Network | None, pixels: Array, threshold: float
) -> list[tuple[Result, Array]]:
    lines: list[tuple[Result, Array]] = []
    upside_down = 0
    for line in find_lines(detector, pixels, detector.recipe.threshold):
        with recognizer.reserve(_BYTES_PER_CUT_PIXEL * math.prod(np.ptp(line.polygon, axis=0).tolist())):
            cut = _cut_out(pixels, line.polygon)
            flipped = orientation is not None and _likeliest(orientation, cut) == 1
            texts = recognize(recognizer, cv2.rotate(cut, cv2.ROTATE_180) if flipped else cut, threshold)
        for text in texts:
            lines.append((text, line.polygon))
            upside_down += flipped
    direction = -1 if upside_down > len(lines) / 2 else 1
    return [lines[index] for index in reading_order([direction * polygon for _, polygon in lines])]


def _likeliest(classifier: Network, pixels: Array) -> int:
    classes = classify(classifier, pixels, classifier.recipe.threshold)
    return classes[0]["class_id"] if classes else 0


def _cut_out(pixels: Array, polygon: Array) -> Array:
    corners, _ = rectangle(polygon)
    width, height = (max(1, int(math.dist(corners[0], corners[end]) + 1e-3)) for end in (1, 3))
    left, top = corners[0].round().astype(int)
    level = np.array([(0, 0), (width, 0), (width, height), (0, height)], np.float32)
    cut = pixels[top : top + height, left : left + width]
    if cut.shape[:2] != (height, width) or not np.allclose(corners - level, (left, top), rtol=0, atol=1e-3):
        transform = cv2.getAffineTransform(corners[:3], level[:3])
        cut = cv2.warpAffine(pixels, transform, (width, height), flags=cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)
    return cv2.rotate(cut, cv2.ROTATE_90_COUNTERCLOCKWISE) if height >= _UPRIGHT_COLUMN * width else cut


def _turned_back(polygon: Array, turns: int, shape: tuple[int, ...]) -> Array:
    height, width = shape[:2]
    for _ in range(turns):
        polygon = np.column_stack([height - polygon[:, 1], polygon[:, 0]])
        height, width = width, height
    return polygon
