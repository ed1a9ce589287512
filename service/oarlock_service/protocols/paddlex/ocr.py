"""/ocr."""

import math
from functools import partial

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from oarlock_service.core.request import Request
from oarlock_service.core.servable import Servable
from oarlock_service.pictures.files import Pixels
from oarlock_service.pipelines.ocr import Ocr
from oarlock_service.pipelines.pipeline import ServedPipeline
from oarlock_service.protocols.paddlex.drawing import MAX_DOCUMENT_SIDE, Size, fitted, jpeg, page_jpeg, resized
from oarlock_service.protocols.paddlex.pages import Sheet, read_pages
from oarlock_service.protocols.paddlex.route import Json, Route
from oarlock_service.protocols.paddlex.text import TextFields, pruned_result, switched, turns_of

_BYTES_PER_CHARACTER = 400  # of a page's result as Python's objects, if each character is a word with a box
_OUTLINE = "#0b57d0"
_FONT_SIZE = 0.7  # of a line's height


class OcrFields(TextFields):
    return_word_box: bool | None = None


async def read_text(request: Request, servable: Servable, fields: OcrFields, data: bytes) -> Json:
    """The lines of text in a picture, or on every page of a PDF or TIFF."""
    assert isinstance(servable, ServedPipeline)
    ocr = switched(Ocr.of(**servable.arguments(request.pin, fields.options())), fields)

    async def read(sheet: Sheet) -> Json:
        page = await ocr.read(request, sheet.page.pixels)
        with request.hold(_BYTES_PER_CHARACTER * sum(len(line.text) for line in page.lines)):
            result = await request.work("postprocess", pruned_result, ocr, page, sheet, bool(fields.return_word_box))
            drawn = await _drawings(request, sheet, turns_of(ocr, page), result) if fields.draws else {}
        return {"prunedResult": result, **drawn}

    results, info = await read_pages(request, fields, data, read)
    return {"ocrResults": results, "dataInfo": info}


async def _drawings(request: Request, sheet: Sheet, turns: int, result: Json) -> Json:
    pixels = sheet.page.pixels
    width, height = sheet.size[::-1] if turns % 2 else sheet.size
    both = fitted((2 * width, height), MAX_DOCUMENT_SIDE)
    half = max(1, both[0] // 2), both[1]
    paint = partial(_lines_beside_their_text, pixels, turns, half, both[1] / height, result)
    drawn = {"ocrImage": await jpeg(request, both, paint)}
    if "doc_preprocessor_res" in result:
        size = fitted((width, height), MAX_DOCUMENT_SIDE)
        drawn["docPreprocessingImage"] = await jpeg(request, size, partial(_turned, pixels, turns, size))
    return drawn | {"inputImage": await page_jpeg(request, pixels, sheet.size)}


def _turned(pixels: Pixels, turns: int, size: Size) -> Image.Image:
    return Image.fromarray(np.rot90(resized(pixels, size[::-1] if turns % 2 else size), turns))


def _lines_beside_their_text(pixels: Pixels, turns: int, size: Size, scale: float, result: Json) -> Image.Image:
    """The page with its lines outlined, and to its right the same outlines with what was read in them."""
    width, height = size
    picture = Image.new("RGB", (2 * width, height), "white")
    picture.paste(_turned(pixels, turns, size))
    pen, fonts = ImageDraw.Draw(picture), dict[int, ImageFont.FreeTypeFont | ImageFont.ImageFont]()
    for number, (text, polygon) in enumerate(zip(result["rec_texts"], result["rec_polys"], strict=True), 1):
        points = np.array(polygon) * scale
        for shift in (0, width):
            pen.polygon(np.add(points, (shift, 0)).ravel().tolist(), outline=_OUTLINE)
        text = text if text.isascii() and text.isprintable() else f"#{number}"  # Pillow's own font has little else
        across, down = np.ptp(points, axis=0)
        font_size = math.ceil(max(1, min(_FONT_SIZE * down, 1.8 * across / max(len(text), 1))))
        if font_size not in fonts:
            fonts[font_size] = ImageFont.load_default(font_size)
        pen.text((width + points[:, 0].min() + 2, points[:, 1].mean()), text, "black", fonts[font_size], anchor="lm")
    return picture


OCR = Route("ocr", "ocr", OcrFields, read_text)
