"""The OCR pipeline: find the lines, cut each out upright, and read it.

Each line runs alone. A batch would have to pad its lines to the widest, and padding changes what a line reads as.
"""

import math

import numpy as np

from oarlock_service.core.request import Request
from oarlock_service.pictures.findings import Array, Finding, outlined
from oarlock_service.pictures.opencv import cv2
from oarlock_service.pictures.outlines import reading_order, rectangle
from oarlock_service.pictures.tasks.classification import Classification
from oarlock_service.pictures.tasks.text_detection import Line, TextDetection
from oarlock_service.pictures.tasks.text_recognition import TextRecognition
from oarlock_service.pipelines.pipeline import Pipeline, Role

_BYTES_PER_CUT_PIXEL = 6  # as cut, and turned
_UPRIGHT_COLUMN = 1.5  # a region this much higher than wide is taken for vertical text


async def read_page(
    request: Request,
    pixels: Array,
    detector: TextDetection,
    recognizer: TextRecognition,
    orientation: Classification | None = None,
) -> list[Finding]:
    """With four labels, `orientation` tells how many quarter turns the page needs; with two, which lines to flip."""
    turns = 0
    if orientation and len(orientation.labels) == 4:
        turns, orientation = await _likeliest(request, orientation, pixels), None

    async def read_line(line: Line) -> list[tuple[Finding, Array, bool]]:
        with request.hold(_BYTES_PER_CUT_PIXEL * math.prod(np.ptp(line.polygon, axis=0).tolist())):
            cut = await request.work("preprocess", _cut_out, upright, line.polygon)
            flipped = orientation is not None and await _likeliest(request, orientation, cut) == 1
            texts = await recognizer.read(request, cut[::-1, ::-1] if flipped else cut)
        return [(text, line.polygon, flipped) for text in texts]

    with request.hold(pixels.nbytes * bool(turns)):
        upright = await request.work("preprocess", np.rot90(pixels, turns).copy) if turns else pixels
        lines = await detector.run(request, upright, detector.lines)
        found = [each for texts in await request.each(read_line, lines) for each in texts]
    direction = -1 if sum(flipped for *_, flipped in found) > len(found) / 2 else 1
    order = await request.work("postprocess", reading_order, [direction * polygon for _, polygon, _ in found])
    return [{**found[at][0], **outlined(_turned_back(found[at][1], turns, upright.shape))} for at in order]


OCR = Pipeline(
    "ocr",
    read_page,
    {
        "detector": Role(
            TextDetection, {key: key for key in ("min_side", "max_side", "pixel_threshold", "unclip_ratio")}
        ),
        "recognizer": Role(TextRecognition, {"threshold": "threshold"}),
        "orientation": Role(Classification, required=False),
    },
)


async def _likeliest(request: Request, classifier: Classification, pixels: Array) -> int:
    classes = await classifier.read(request, pixels)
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
