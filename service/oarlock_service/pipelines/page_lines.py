"""A page's lines: from its own text layer where that is sound, and else from its pixels."""

import unicodedata
from dataclasses import replace
from itertools import pairwise

import numpy as np

from oarlock_service.core.request import Request
from oarlock_service.documents.frame import Frame
from oarlock_service.documents.lines import Line
from oarlock_service.pictures.cells import NOWHERE, Box
from oarlock_service.pictures.files import Page, Pixels, TextLayer, TextLine
from oarlock_service.pictures.text.strips import Strip
from oarlock_service.pipelines.ocr import Ocr, PageText

_WITNESSES = 3
_WITNESS_LENGTH = 8  # times its height
_LEGIBLE, _SURE = 0.6, 0.95
_LOWEST = 8  # Fewer pixels hold no text.


async def page_lines(request: Request, ocr: Ocr, page: Page) -> tuple[list[Line], Frame]:
    if page.text and await _is_sound(request, ocr, page.pixels, page.text):
        return await _with_unread_parts(request, ocr, page.pixels, page.text)
    return await request.work("postprocess", lines_of, ocr, await ocr.read(request, page.pixels))


def lines_of(ocr: Ocr, text: PageText) -> tuple[list[Line], Frame]:
    return _levelled(_kept(ocr, text), text.size, text.turns)


def _kept(ocr: Ocr, text: PageText) -> list[Line]:
    kept = (line for line in text.lines if line.text.strip() and line.score >= ocr.recognizer.threshold)
    return [Line(line.text, NOWHERE, line.strip.corners, line.score, line.spans) for line in kept]


def _levelled(lines: list[Line], size: tuple[int, int], turns: int | None = None) -> tuple[list[Line], Frame]:
    frame = Frame.of(size, [line.corners for line in lines], turns)
    return [replace(line, box=frame.level_box(line.corners)) for line in lines], frame


async def _is_sound(request: Request, ocr: Ocr, pixels: Pixels, layer: TextLayer) -> bool:
    """A font may map its glyphs to the wrong characters, and only reading them shows it. One good line is enough."""
    known, doubts = set(ocr.recognizer.dictionary), 0
    witnesses = sorted(layer.lines, key=lambda line: -len(line.text))[:_WITNESSES]
    for line in witnesses:
        [reading] = await ocr.recognizer.read_lines(request, pixels, [_start_of(line)])
        read, stated = _pairs(reading.text), _pairs(line.text)
        if 2 * len(read & stated) > len(read):
            return True
        # A recogniser misreads a script that it does not know, but seldom with confidence.
        is_known = sum(each in known for each in line.text) > len(line.text) / 2
        doubts += len(read) > 2 and reading.score >= (_LEGIBLE if is_known else _SURE)
    return 2 * doubts <= len(witnesses)


def _start_of(line: TextLine) -> Strip:
    strip = Strip(line.polygon[[0, 1]], line.polygon[[3, 2]])
    return strip.part(0, min(1, _WITNESS_LENGTH / strip.aspect))


def _pairs(text: str) -> set[tuple[str, str]]:
    return set(pairwise(filter(str.isalnum, unicodedata.normalize("NFKC", text).casefold())))


async def _with_unread_parts(request: Request, ocr: Ocr, pixels: Pixels, layer: TextLayer) -> tuple[list[Line], Frame]:
    ocr = replace(ocr, page_orientation=None)

    async def read(box: tuple[int, int, int, int]) -> list[Line]:
        left, top, right, bottom = box
        found = _kept(ocr, await ocr.read(request, pixels[top:bottom, left:right]))
        return [replace(line, corners=np.add(line.corners, (left, top))) for line in found]

    boxes = [box for box in layer.unread if min(box[2] - box[0], box[3] - box[1]) >= _LOWEST]
    read_lines = [line for lines in await request.each(read, boxes) for line in lines]
    return await request.work("postprocess", _merged, layer, read_lines, (pixels.shape[1], pixels.shape[0]))


def _merged(layer: TextLayer, read: list[Line], size: tuple[int, int]) -> tuple[list[Line], Frame]:
    """Text that is printed over a picture has also been read from it."""
    stated = [Line(line.text, NOWHERE, line.polygon) for line in layer.lines if line.text.strip()]
    lines, frame = _levelled(stated + read, size)
    stated, read = lines[: len(stated)], lines[len(stated) :]
    boxes = np.array([line.box for line in stated]).reshape(-1, 4)

    def is_new(box: Box) -> bool:
        shared = (np.minimum(boxes[:, 2:], box[2:]) - np.maximum(boxes[:, :2], box[:2])).clip(0)
        return bool(shared.prod(axis=1).sum() < 0.3 * box.area)

    return stated + [line for line in read if is_new(line.box)], frame
