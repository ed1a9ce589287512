"""The JPEGs that a reply has unless `visualize` is false."""

import base64
import io
import math
from collections.abc import Callable

from PIL import Image

from oarlock_service.core.request import Request
from oarlock_service.pictures.draw import draw
from oarlock_service.pictures.findings import Array, Finding
from oarlock_service.pictures.opencv import cv2

Size = tuple[int, int]

MAX_DOCUMENT_SIDE = 2000
_MAX_JPEG_SIDE = 65_500
_BYTES_PER_PIXEL = 14  # a resized copy, Pillow's four bytes, a mask in its forms, and the JPEG


def fitted(size: Size, max_side: int = _MAX_JPEG_SIDE) -> Size:
    scale = min(1, max_side / max(size))
    return max(1, round(size[0] * scale)), max(1, round(size[1] * scale))


def resized(pixels: Array, size: Size) -> Array:
    return pixels if pixels.shape[1::-1] == size else cv2.resize(pixels, size, interpolation=cv2.INTER_AREA)


async def jpeg(request: Request, size: Size, paint: Callable[[], Image.Image]) -> str:
    """In base64. `paint` runs on a worker, and makes a picture of about this size."""

    def encode() -> str:
        picture, file = paint(), io.BytesIO()
        (picture.resize(fitted(picture.size)) if max(picture.size) > _MAX_JPEG_SIDE else picture).save(file, "JPEG")
        request.keep_output(2 * math.ceil(file.tell() * 4 / 3))  # as text, and again within the reply's JSON
        return base64.b64encode(file.getbuffer()).decode()

    with request.hold(_BYTES_PER_PIXEL * math.prod(size)):
        return await request.work("encode", encode)


async def findings_jpeg(request: Request, pixels: Array, findings: list[Finding]) -> str:
    return await jpeg(request, (pixels.shape[1], pixels.shape[0]), lambda: draw(pixels, findings))


async def page_jpeg(request: Request, pixels: Array, size: Size) -> str:
    """A page as it is. `size` is its size in the reply's coordinates."""
    size = fitted(size, MAX_DOCUMENT_SIDE)
    return await jpeg(request, size, lambda: Image.fromarray(resized(pixels, size)))
