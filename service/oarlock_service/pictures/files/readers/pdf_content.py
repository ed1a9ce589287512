"""What is on a PDF's page: its characters, its pictures, and shapes that may be lettering.

Places are in points, from the top left corner of the page as it is shown.
"""

import ctypes
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import pypdfium2 as pdfium
from pypdfium2 import raw

from .confinement import allocations_checked
from .limits import Size

Box = tuple[float, float, float, float]  # left, top, right, bottom

_UNPAINTED = (raw.FPDF_TEXTRENDERMODE_INVISIBLE, raw.FPDF_TEXTRENDERMODE_CLIP)
_MIN_LETTER_SEGMENTS = 10  # A rule or a cell has five.


class Picture(NamedTuple):
    box: Box
    size: Size  # in its own pixels
    area: float  # in square points
    order: int  # What has a higher number is painted over it.


@dataclass(slots=True)
class Run:
    """Characters that one operator draws."""

    font: Any
    is_embedded: bool
    is_painted: bool
    height: float  # of the type: 12 for 12-point text
    direction: tuple[float, float]  # of the baseline
    order: int


class Character(NamedTuple):
    text: str
    run: Run
    box: Box  # around its ink
    origin: tuple[float, float]
    is_mapped: bool  # to Unicode. Otherwise `text` is only the font's own code.
    starts_word: bool


class Content:
    def __init__(self, page: pdfium.PdfPage) -> None:
        self.size: tuple[float, float] = page.get_size()
        self.pictures: list[Picture] = []
        self.shapes: list[Box] = []
        self._shown = _as_shown(page)
        self._order_of_text: dict[int, int] = {}
        for order, (item, matrix) in enumerate(_walk(page, self._shown)):
            self._note(item, matrix, order)
        with allocations_checked():
            text_page = page.get_textpage()
        self.characters = [each for each in self._characters(text_page.raw) if self._is_on_page(each.box)]
        text_page.close()

    @property
    def largest_picture(self) -> Size:
        return max((picture.size for picture in self.pictures), key=math.prod, default=(0, 0))

    def _is_on_page(self, box: Box) -> bool:
        return box[2] >= 0 and box[3] >= 0 and box[0] <= self.size[0] and box[1] <= self.size[1]

    def _note(self, item: Any, matrix: pdfium.PdfMatrix, order: int) -> None:
        kind = raw.FPDFPageObj_GetType(item)
        if kind == raw.FPDF_PAGEOBJ_TEXT:
            self._order_of_text[ctypes.addressof(item.contents)] = order
            _widen_if_blank(item)
        elif kind == raw.FPDF_PAGEOBJ_IMAGE:
            width, height = ctypes.c_uint(), ctypes.c_uint()
            raw.FPDFImageObj_GetImagePixelSize(item, width, height)
            a, b, c, d, _, _ = _matrix(item).multiply(matrix).get()
            self.pictures.append(Picture(_bounds(item, matrix), (width.value, height.value), abs(a * d - b * c), order))
        elif kind == raw.FPDF_PAGEOBJ_PATH and raw.FPDFPath_CountSegments(item) >= _MIN_LETTER_SEGMENTS:
            fill, stroke = ctypes.c_int(), ctypes.c_int()
            raw.FPDFPath_GetDrawMode(item, fill, stroke)
            if fill.value:
                self.shapes.append(_bounds(item, matrix))

    def _characters(self, text_page: Any) -> Iterator[Character]:
        runs: dict[int, Run] = {}
        a, b, c, d, e, f = self._shown.get()
        left, right, bottom, top, x, y = (ctypes.c_double() for _ in range(6))
        starts_word = True
        for index in range(raw.FPDFText_CountChars(text_page)):
            text = chr(min(raw.FPDFText_GetUnicode(text_page, index), 0x10FFFF))
            is_mapped = not raw.FPDFText_HasUnicodeMapError(text_page, index)
            item = raw.FPDFText_GetTextObject(text_page, index)
            if not item or text.isspace():
                starts_word = True
                continue
            if text == "\x02" and raw.FPDFText_IsHyphen(text_page, index):
                text = "-"
            if (address := ctypes.addressof(item.contents)) not in runs:
                runs[address] = self._run(text_page, index, item, self._order_of_text.get(address, 0))
            raw.FPDFText_GetCharBox(text_page, index, left, right, bottom, top)
            raw.FPDFText_GetCharOrigin(text_page, index, x, y)
            x1, y1 = a * left.value + c * top.value + e, b * left.value + d * top.value + f
            x2, y2 = a * right.value + c * bottom.value + e, b * right.value + d * bottom.value + f
            box = min(x1, x2), min(y1, y2), max(x1, x2), max(y1, y2)
            origin = a * x.value + c * y.value + e, b * x.value + d * y.value + f
            yield Character(text, runs[address], box, origin, is_mapped, starts_word)
            starts_word = False

    def _run(self, text_page: Any, index: int, item: Any, order: int) -> Run:
        matrix = raw.FS_MATRIX()
        raw.FPDFText_GetMatrix(text_page, index, matrix)
        a, b, c, d, _, _ = pdfium.PdfMatrix.from_raw(matrix).multiply(self._shown).get()
        font_size, length = raw.FPDFText_GetFontSize(text_page, index), math.hypot(a, b) or 1
        along = math.copysign(1 / length, font_size)
        font = raw.FPDFTextObj_GetFont(item)
        return Run(
            font,
            is_embedded=bool(raw.FPDFFont_GetIsEmbedded(font)),
            is_painted=raw.FPDFTextObj_GetTextRenderMode(item) not in _UNPAINTED,
            height=abs(font_size * (a * d - b * c)) / length,
            direction=(a * along, b * along),
            order=order,
        )


def _as_shown(page: pdfium.PdfPage) -> pdfium.PdfMatrix:
    left, bottom, right, top = page.get_bbox()
    by_rotation = {
        0: (1, 0, 0, -1, -left, top),
        90: (0, 1, 1, 0, -bottom, -left),
        180: (-1, 0, 0, 1, right, -bottom),
        270: (0, -1, -1, 0, top, right),
    }
    return pdfium.PdfMatrix(*by_rotation[page.get_rotation()])


def _walk(page: pdfium.PdfPage, shown: pdfium.PdfMatrix) -> Iterator[tuple[Any, pdfium.PdfMatrix]]:
    """Every object in the order of painting, with the matrix from its container to the page as shown."""

    def inside(
        container: Any, count: Any, get: Any, matrix: pdfium.PdfMatrix
    ) -> Iterator[tuple[Any, pdfium.PdfMatrix]]:
        for index in range(count(container)):
            item = get(container, index)
            if raw.FPDFPageObj_GetType(item) == raw.FPDF_PAGEOBJ_FORM:
                nested = _matrix(item).multiply(matrix)
                yield from inside(item, raw.FPDFFormObj_CountObjects, raw.FPDFFormObj_GetObject, nested)
            else:
                yield item, matrix

    return inside(page.raw, raw.FPDFPage_CountObjects, raw.FPDFPage_GetObject, shown)


def _widen_if_blank(item: Any) -> None:
    """PDFium lists no text for an object without width, such as a lone missing glyph. An outline gives it some."""
    left, bottom, right, top = (ctypes.c_float() for _ in range(4))
    raw.FPDFPageObj_GetBounds(item, left, bottom, right, top)
    if right.value - left.value < 0.02 and raw.FPDFTextObj_GetTextRenderMode(item) == raw.FPDF_TEXTRENDERMODE_FILL:
        raw.FPDFTextObj_SetTextRenderMode(item, raw.FPDF_TEXTRENDERMODE_STROKE)
        raw.FPDFPageObj_SetStrokeWidth(item, 1)
        raw.FPDFPageObj_Transform(item, 1, 0, 0, 1, 0, 0)  # measures it again
        raw.FPDFTextObj_SetTextRenderMode(item, raw.FPDF_TEXTRENDERMODE_FILL)


def _matrix(item: Any) -> pdfium.PdfMatrix:
    matrix = raw.FS_MATRIX()
    raw.FPDFPageObj_GetMatrix(item, matrix)
    return pdfium.PdfMatrix.from_raw(matrix)


def _bounds(item: Any, matrix: pdfium.PdfMatrix) -> Box:
    sides = [ctypes.c_float() for _ in range(4)]
    raw.FPDFPageObj_GetBounds(item, *sides)
    box: Box = matrix.on_rect(*(side.value for side in sides))
    return box
