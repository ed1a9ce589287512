"""Bytes to upright RGB pixels. A picture's size is checked, and its memory reserved, before it is decoded."""

import io
import json
import math
import struct
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, TiffImagePlugin, UnidentifiedImageError

from oarlock import InputError, OarlockError, TooLargeError
from oarlock_service.pictures.files import pdf_renderer

FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "TIFF", "GIF")
MAX_SIDE = 32_000  # OpenCV's warps count pixels in 16 bits
MAX_TIFF_PAGES = 2000
_WHITE_IS_ZERO = 0
# The most that decoding holds at once: Pillow's pixels, a copy, and the array. WebP and 32-bit grey take more.
_BYTES_PER_PIXEL, _BYTES_PER_COSTLY_PIXEL = 13, 20
_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}

Image.MAX_IMAGE_PIXELS = None  # The limit is ours, and configurable.

Pixels = NDArray[np.uint8]
Bytes = bytes | bytearray
Reserve = Callable[[int], AbstractContextManager[object]]
"""Counts so many bytes against the memory budget while its block runs, or raises."""


@dataclass(frozen=True)
class Picture:
    pixels: Pixels  # height, width, RGB
    pages: int | None = None  # of a PDF, or of a TIFF with several


@contextmanager
def decoded(data: Bytes, page: int, max_pixels: int, reserve: Reserve) -> Iterator[Picture]:
    """The picture, which counts against the memory budget until the block ends."""
    if not len(data):
        raise InputError("the picture is empty")
    read = _read_pdf if bytes(data[:32]).lstrip(b"\xef\xbb\xbf \r\n").startswith(b"%PDF-") else _read_raster
    picture = read(data, page, max_pixels, reserve)
    with reserve(picture.pixels.nbytes):
        yield picture


def _check_size(size: tuple[int, int], max_pixels: int, what: str = "the picture") -> None:
    if math.prod(size) > max_pixels or max(size) > MAX_SIDE:
        raise TooLargeError(
            f"{what} has {size[0]}x{size[1]} pixels; the limit is {max_pixels:,} in all (--max-pixels) "
            f"and {MAX_SIDE:,} a side"
        )


def _check_page(page: int, pages: int) -> None:
    if page > pages:
        raise InputError(f"there is no page {page}: the file has {pages}")


def _read_raster(data: Bytes, page: int, max_pixels: int, reserve: Reserve) -> Picture:
    file = io.BytesIO(data)
    try:
        image: Image.Image = Image.open(file, formats=FORMATS)
        pages = _count_pages(image)
        _check_page(page, pages)
        image.seek(page - 1)
        _check_size(image.size, max_pixels)
        tile = _tile_size(image)
        _check_size(tile, max_pixels, "a tile of the picture")
        if image.format == "PNG":  # Decoding alone does not look at the checksums.
            image.verify()
            image = Image.open(file, formats=["PNG"])
        cost = _BYTES_PER_COSTLY_PIXEL if image.format == "WEBP" or image.mode in ("I", "F") else _BYTES_PER_PIXEL
        with reserve(len(data) + cost * max(math.prod(image.size), math.prod(tile))):
            image.load()
            if (turn := _turn(image)) is not None:
                image = image.transpose(turn)
            image = _opaque_rgb(image)
            return Picture(np.asarray(image), pages if pages > 1 else None)
    except (OarlockError, MemoryError):
        raise
    except UnidentifiedImageError as error:
        raise InputError("not a picture, or a damaged one: send JPEG, PNG, WebP, BMP, TIFF, GIF or PDF") from error
    except Exception as error:  # Pillow's decoders raise whatever the damage leads to.
        raise InputError(f"the picture is damaged: {error}") from error


def _count_pages(image: Image.Image) -> int:
    if image.format != "TIFF":
        return 1  # Further frames are an animation, or a camera's previews.
    for pages in range(1, MAX_TIFF_PAGES + 1):
        try:
            image.seek(pages)
        except EOFError:
            return pages
    raise TooLargeError(f"the TIFF has more than the limit of {MAX_TIFF_PAGES} pages")


def _tile_size(image: Image.Image) -> tuple[int, int]:
    if not isinstance(image, TiffImagePlugin.TiffImageFile):
        return 0, 0
    return int(image.tag_v2.get(TiffImagePlugin.TILEWIDTH, 0)), int(image.tag_v2.get(TiffImagePlugin.TILELENGTH, 0))


def _turn(image: Image.Image) -> Image.Transpose | None:
    """What makes the picture upright. Pillow has turned a TIFF by now, and dropped its tag."""
    try:
        return _TURNS.get(image.getexif().get(ExifTags.Base.Orientation, 1))
    except (SyntaxError, ValueError, struct.error):
        return None  # Viewers show a picture with damaged EXIF data as it is stored.


def _opaque_rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith(("I", "F")):
        image = _eight_bit(image)
    if not image.has_transparency_data:
        return image if image.mode == "RGB" else image.convert("RGB")
    image = image if image.mode == "RGBA" else image.convert("RGBA")
    white = Image.new("RGB", image.size, "white")
    white.paste(image, mask=image)
    return white


def _eight_bit(image: Image.Image) -> Image.Image:
    """Pillow's own conversion would clip deep grey at 255 instead of scaling it."""
    values = np.asarray(image)
    if image.mode.startswith("I;16"):
        grey = (values >> 8).astype(np.uint8)
    else:  # 32-bit samples have no agreed white, so the brightest is taken for it.
        values = np.nan_to_num(values, posinf=0).clip(0).astype(np.float32, copy=False)
        grey = np.rint(values / (values.max() or 1) * 255).astype(np.uint8)
    if (
        isinstance(image, TiffImagePlugin.TiffImageFile)
        and image.tag_v2.get(TiffImagePlugin.PHOTOMETRIC_INTERPRETATION) == _WHITE_IS_ZERO
    ):
        grey = 255 - grey  # Pillow does this itself only up to 8 bits.
    if "transparency" in image.info:
        grey[values == image.info["transparency"]] = 255
    return Image.fromarray(grey)


def _read_pdf(data: Bytes, page: int, max_pixels: int, reserve: Reserve) -> Picture:
    command = [sys.executable, "-P", pdf_renderer.__file__, str(len(data)), str(page)]
    pipe = subprocess.PIPE
    # In a session of its own, so that Ctrl-C lets a request that was accepted finish.
    with (
        suppress(BrokenPipeError),
        subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL, start_new_session=True) as child,
    ):
        assert child.stdin and child.stdout
        child.stdin.write(data)
        child.stdin.flush()
        if facts := json.loads(child.stdout.readline() or "{}"):
            if "error" in facts:
                raise InputError(f"the PDF {facts['error']}")
            _check_page(page, facts["pages"])
            _check_size(facts["size"], max_pixels, f"page {page}")
            _check_size(facts["largest"], max_pixels, f"a picture on page {page}")
            width, height = facts["size"]
            with reserve(len(data) + 6 * width * height + 8 * math.prod(facts["largest"])):
                child.stdin.write(b"!")
                child.stdin.flush()
                rendered = child.stdout.read(3 * width * height)
            if len(rendered) == 3 * width * height:
                return Picture(np.frombuffer(rendered, np.uint8).reshape(height, width, 3), facts["pages"])
    limits = f"{pdf_renderer.MAX_SECONDS} s and {pdf_renderer.MAX_BYTES >> 30} GiB"
    raise InputError(f"page {page} of the PDF is damaged, or cannot be drawn within {limits}")
