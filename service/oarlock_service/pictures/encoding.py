"""A page's pixels as a file, for whoever wants to see what the models saw."""

from io import BytesIO
from typing import Literal

from PIL import Image

from oarlock_service.core.request import Request
from oarlock_service.pictures.files import Bytes, Pixels, open_file

Format = Literal["png", "jpeg"]

_BYTES_A_PIXEL = 11  # Pillow's copy, and a file of noise as it grows


async def encoded_page(request: Request, data: Bytes, number: int, kind: Format) -> bytes:
    async with open_file(request, data) as file, file.page(number) as page:
        height, width, _ = page.pixels.shape
        with request.hold(_BYTES_A_PIXEL * height * width):
            encoded = await request.work("encode", _encode, page.pixels, kind)
    request.keep_output(len(encoded))
    return encoded


def _encode(pixels: Pixels, kind: Format) -> bytes:
    options = {"compress_level": 1} if kind == "png" else {"quality": 90}
    Image.fromarray(pixels).save(file := BytesIO(), kind, **options)
    return file.getvalue()
