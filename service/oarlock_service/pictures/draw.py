"""Results painted onto their picture, for `oarlock predict --draw`."""

import base64
import io

from PIL import Image, ImageDraw, ImageFont

from oarlock_service.pictures.findings import Array, Finding

_COLOURS = ("#0b57d0", "#b3261e", "#7b1fa2", "#146c2e", "#9a5b00", "#00696e", "#ad1457", "#444746")
_MASK_OPACITY = 0.4


def draw(pixels: Array, results: list[Finding]) -> Image.Image:
    picture = Image.fromarray(pixels)
    pen = ImageDraw.Draw(picture)
    stroke = max(2, max(picture.size) // 400)
    font, caption_height = ImageFont.load_default(6 * stroke), 8 * stroke
    for number, result in enumerate(results):
        colour = _COLOURS[result.get("class_id", 0) % len(_COLOURS)]
        if "mask" in result:
            mask = Image.open(io.BytesIO(base64.b64decode(result["mask"]))).convert("L")
            picture.paste(colour, mask=mask.point(lambda value: round(value * _MASK_OPACITY)))
        if "polygon" in result:
            pen.polygon([(x, y) for x, y in result["polygon"]], outline=colour, width=stroke)
        elif "box" in result:
            pen.rectangle(result["box"], outline=colour, width=stroke)
        for x, y, _ in result.get("keypoints", ()):
            pen.circle((x, y), 2 * stroke, colour)
        left, bottom = result["box"][:2] if "box" in result else (0, (number + 1) * caption_height)
        top, caption = max(0, bottom - caption_height), _caption(result, number)
        pen.rectangle((left, top, left + pen.textlength(caption, font) + 2 * stroke, top + caption_height), colour)
        pen.text((left + stroke, top), caption, "white", font)
    return picture


def _caption(result: Finding, number: int) -> str:
    words = result.get("text") or result.get("label", "")
    if not (words.isascii() and words.isprintable()):  # Pillow's own font has little else
        words = f"#{number + 1}"
    return f"{words} {result['score']:.2f}".strip() if "score" in result else words
