"""The OCR pipeline: find the lines, turn the page upright, and read each line.

Each line runs alone. A batch would have to pad its lines to the widest, and padding changes what a line reads as.
"""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from oarlock_service.core.request import Request
from oarlock_service.errors import UnavailableError
from oarlock_service.keys import Key
from oarlock_service.pictures.findings import Array, Finding, outlined
from oarlock_service.pictures.opencv import cv2
from oarlock_service.pictures.tasks.classification import Classification
from oarlock_service.pictures.tasks.task import in_pieces
from oarlock_service.pictures.tasks.text_detection import TextDetection
from oarlock_service.pictures.tasks.text_recognition import TextRecognition
from oarlock_service.pictures.text.lone import lone_marks
from oarlock_service.pictures.text.order import reading_order
from oarlock_service.pictures.text.regions import Region
from oarlock_service.pictures.text.strips import Strip
from oarlock_service.pipelines.digits import Line, unstacked
from oarlock_service.pipelines.lines import LineReader, ReadLine, classified_turns
from oarlock_service.pipelines.pipeline import Pipeline, Role

_BYTES_PER_CHARACTER = 160  # with its span, as Python's objects
_FRAGMENTS = 3  # into which a detector may break one character
_A_GUESS, _SURE_OF_A_MARK = 0.5, 0.8


@dataclass(frozen=True)
class TextLine:
    polygon: Array
    text: str
    """Empty, with a score of 0, if nothing was read."""
    score: float
    detection_score: float
    flipped: bool
    """It stands upside down on the upright page."""
    spans: tuple[tuple[float, float], ...]
    """Where each character of the text starts and ends, as fractions of the line's length."""
    strip: Strip

    def part(self, start: float, end: float) -> Array:
        """The four corners of a stretch of the line, clockwise from the text's own top left."""
        return self.strip.part(start, end).corners


@dataclass(frozen=True)
class PageText:
    """Coordinates are those of the pixels that were given."""

    lines: list[TextLine]
    """All that were detected, in reading order."""
    turns: int
    """`np.rot90` by this makes the page upright."""
    size: tuple[int, int]

    def upright(self, points: Array) -> Array:
        return _turned(points, self.turns, self.size)


@dataclass(frozen=True)
class Ocr:
    detector: TextDetection
    recognizer: TextRecognition
    page_orientation: Classification | None = None
    line_orientation: Classification | None = None
    auto_rotate: bool = True
    """Whether the recogniser's own confidence may turn the page and flip lines."""

    @classmethod
    def of(cls, orientation: Sequence[Classification] = (), **others: Any) -> Self:
        """A classifier with four labels tells how many quarter turns a page needs; any other, which lines to flip."""
        by_pages = {len(each.labels) == 4: each for each in orientation}
        if len(by_pages) < len(orientation):
            raise UnavailableError("of two orientation models, one must have four labels, for pages, and one two")
        return cls(**others, page_orientation=by_pages.get(True), line_orientation=by_pages.get(False))

    async def read(self, request: Request, pixels: Array) -> PageText:
        turns = await classified_turns(request, self.page_orientation, pixels) if self.page_orientation else 0
        with ExitStack() as held:
            reader, regions = await self._detect(request, pixels, turns, held)
            if self.auto_rotate and (more := await reader.page_turns([region.strip for region in regions])):
                # The detector does best on upright lines, and a page then reads the same whichever way it came.
                held.close()
                turns = (turns + more) % 4
                reader, regions = await self._detect(request, pixels, turns, held)
            read = await reader.read([region.strip for region in regions])
            lines = await unstacked(reader, [*zip(regions, read, strict=True)])
        request.keep_output(_BYTES_PER_CHARACTER * sum(len(line.reading.text) for line in read))
        return await request.work("postprocess", _page_text, lines, turns, pixels)

    async def or_lone_mark(self, request: Request, pixels: Array, page: PageText) -> PageText:
        """Where next to nothing was read, the whole picture may be a character that is no line to the detector."""
        best = max((line.score for line in page.lines if _has_letters(line)), default=0)
        if not self.detector.suits_the_print or len(page.lines) > _FRAGMENTS or best >= _SURE_OF_A_MARK:
            return page
        marks = await request.work("preprocess", lone_marks, pixels)
        page = replace(page, lines=[line for line in page.lines if not _is_a_guess(line, is_photo=not marks)])
        for mark in marks:
            [reading] = await self.recognizer.read_lines(request, mark.pixels, [mark.strip])
            if reading.text.isalnum() and reading.score > max(best, self.detector.threshold):
                best, line = reading.score, ReadLine(Strip.of(mark.corners), reading)
                page = PageText([_text_line(mark.corners, best, line)], 0, page.size)
        return page

    async def recognize(self, request: Request, pixels: Array, polygons: Sequence[Array]) -> list[TextLine]:
        """What stands within outlines that are known already."""
        strips = await in_pieces(request, "preprocess", Strip.of, polygons)
        read = await self._reader(request, pixels).read(strips)
        return [_text_line(polygon, 1, line) for polygon, line in zip(polygons, read, strict=True)]

    def findings(self, page: PageText) -> list[Finding]:
        return [
            {"text": line.text, "score": line.score, **outlined(line.polygon)}
            for line in page.lines
            if line.text and line.score >= self.recognizer.threshold
        ]

    def _reader(self, request: Request, pixels: Array) -> LineReader:
        return LineReader(request, pixels, self.recognizer, self.line_orientation, self.auto_rotate)

    async def _detect(
        self, request: Request, pixels: Array, turns: int, held: ExitStack
    ) -> tuple[LineReader, list[Region]]:
        if turns:
            held.enter_context(request.hold(pixels.nbytes))
            way = cv2.ROTATE_90_COUNTERCLOCKWISE, cv2.ROTATE_180, cv2.ROTATE_90_CLOCKWISE
            pixels = await request.work("preprocess", cv2.rotate, pixels, way[turns - 1])
        return self._reader(request, pixels), await self.detector.find(request, pixels)


async def read_page(request: Request, pixels: Array, **arguments: Any) -> list[Finding]:
    ocr = Ocr.of(**arguments)
    page = await ocr.read(request, pixels)
    return await request.work("postprocess", ocr.findings, await ocr.or_lone_mark(request, pixels, page))


_DETECTOR_KEYS = {key: key for key in ("min_side", "max_side", "pixel_threshold", "unclip_ratio")}
OCR = Pipeline(
    "ocr",
    read_page,
    {
        "detector": Role(TextDetection, _DETECTOR_KEYS | {"box_threshold": "threshold"}),
        "recognizer": Role(TextRecognition, {"threshold": "threshold"}),
        "orientation": Role(Classification, required=False, most=2),
    },
    {"auto_rotate": Key("true or false", per_request=True, hint=bool)},
)


def _page_text(found: list[Line], turns: int, pixels: Array) -> PageText:
    size = pixels.shape[1], pixels.shape[0]
    upright_size = size[::-1] if turns % 2 else size
    direction = -1 if sum(line.flipped for _, line in found) > len(found) / 2 else 1
    order = reading_order([direction * it.outline for it, _ in found], [line.reading.text for _, line in found])
    lines = []
    for region, line in (found[at] for at in order):
        edges = region.polygon, line.strip.top, line.strip.bottom
        polygon, top, bottom = (_turned(points, -turns, upright_size) for points in edges)
        lines.append(_text_line(polygon, region.score, replace(line, strip=Strip(top, bottom))))
    return PageText(lines, turns, size)


def _has_letters(line: TextLine) -> bool:
    return any(map(str.isalnum, line.text))


def _is_a_guess(line: TextLine, is_photo: bool) -> bool:
    """Within its margin, a small photo looks like a character."""
    return len(line.text) <= 2 and (line.score < _A_GUESS or (is_photo and not _has_letters(line)))


def _text_line(polygon: Array, detection_score: float, line: ReadLine) -> TextLine:
    reading = line.reading
    return TextLine(polygon, reading.text, reading.score, detection_score, line.flipped, reading.spans, line.strip)


def _turned(points: Array, turns: int, size: tuple[int, int]) -> Array:
    """Where `np.rot90` takes points of a picture of this size."""
    width, height = size
    for _ in range(turns % 4):
        points = np.column_stack([points[:, 1], width - points[:, 0]])
        width, height = height, width
    return points
