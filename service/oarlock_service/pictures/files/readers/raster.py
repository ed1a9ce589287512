"""Pictures, read by Pillow. The child has one thread and one file, so it can use Pillow's global switches."""

import io
import math
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from typing import IO

import pi_heif
from PIL import AvifImagePlugin, ExifTags, Image, ImageFile, PngImagePlugin, TiffImagePlugin, UnidentifiedImageError

from .confinement import allocations_checked
from .limits import MAX_TIFF_PAGES, OverLimitError, UnreadableError, check_size
from .link import SeekableFile
from .reader import Drawing, Need
from .upright import Geometry, strips, upright_rgb

# A JPEG is missing because Pillow would not notice that half of it is.
_FORMATS = ("PNG", "TIFF", "GIF", "BMP", "WEBP", "AVIF", "HEIF", "JPEG2000", "PPM")
_ODD_PAGE = (OSError, SyntaxError, KeyError, TypeError, ValueError)
_BASE64 = re.compile(rb'\s*(\w+=|")?(data:[^,]*;base64,)?[\w+/%\r\n-]{32,}=*"?\s*')  # also quoted, or as a form's field

# While the child can still read Pillow's files.
Image.init()
import_module("PIL.ImageCms")  # converts from L*a*b*
AvifImagePlugin.DEFAULT_MAX_THREADS = 1
PngImagePlugin.MAX_TEXT_CHUNK = 1 << 16  # Longer compressed text is dropped.
PngImagePlugin.MAX_TEXT_MEMORY = sys.maxsize
pi_heif.register_heif_opener(decode_threads=1, thumbnails=False, depth_images=False, aux_images=False)


class RasterReader:
    def __init__(self, file: SeekableFile, max_pixels: int, need: Need) -> None:
        self._max_pixels, self._need = max_pixels, need
        # Opening a GIF or a WebP allocates its canvas, and before that Pillow refuses twice this number.
        Image.MAX_IMAGE_PIXELS = max_pixels
        need(3 * file.length)
        self._data = file.read()
        with allocations_checked():
            self.pages = _count_pages(self._open(1))

    def draw(self, number: int, text_layer: bool) -> Drawing:
        self._need(2 * len(self._data))
        with allocations_checked():
            image = self._open(number)
            geometry = Geometry(image, self._max_pixels)
            tile = _tile_size(image)
            check_size(tile, self._max_pixels, "a tile of the picture")
        self._need(_bytes_a_pixel(image) * max(geometry.pixels, math.prod(tile)))
        with allocations_checked():
            if image.format == "PNG":
                _verify_png(self._open(number))
            picture = upright_rgb(image, geometry.size, lambda: self._open(number))
        return Drawing(picture.size, strips(picture), geometry.dpi)

    def _open(self, number: int) -> ImageFile.ImageFile:
        try:
            with _flaws_allowed():
                image = Image.open(self._stream(), formats=_FORMATS)
                if image.format == "PNG":
                    image = _PngWithFlaws(self._stream())
        except Image.DecompressionBombError as error:
            raise OverLimitError(f"the picture has more than {self._max_pixels:,} pixels (--max-pixels)") from error
        except UnidentifiedImageError as error:
            if _BASE64.fullmatch(self._stream().read(4096)):
                raise UnreadableError(
                    'the picture is base64 text: send its bytes, or send it in JSON as {"image": "..."}'
                ) from error
            if self._data.startswith(tuple(TiffImagePlugin.PREFIXES)):
                raise UnreadableError(
                    "the TIFF is damaged, or its first page has samples of a kind that cannot be read: "
                    "save it as 8-bit grey or RGB"
                ) from error
            raise UnreadableError(
                "not a picture, or a damaged one: "
                "send JPEG, PNG, WebP, AVIF, HEIC, JPEG 2000, TIFF, BMP, GIF, PNM or PDF"
            ) from error
        if number > 1:
            image.info.clear()  # A page that states no resolution would keep the first one's.
            try:
                image.seek(number - 1)
            except _ODD_PAGE as error:
                raise UnreadableError(f"page {number} is of a kind that cannot be read, or damaged: {error}") from error
        return image

    def _stream(self) -> IO[bytes]:
        return io.BytesIO(self._data)


class _PngWithFlaws(PngImagePlugin.PngImageFile):
    def load_end(self) -> None:
        """Reads what follows the pixels, which is metadata at most."""
        with _flaws_allowed(), suppress(OSError, SyntaxError, ValueError):
            super().load_end()


@contextmanager
def _flaws_allowed() -> Iterator[None]:
    """Pillow has one switch for flawed metadata and for missing pixels. It is never on while pixels are read."""
    ImageFile.LOAD_TRUNCATED_IMAGES = True
    try:
        yield
    finally:
        ImageFile.LOAD_TRUNCATED_IMAGES = False


def _verify_png(image: ImageFile.ImageFile) -> None:
    """A wrong checksum of the pixels is a SyntaxError. If the file ends early, decoding tells what is missing."""
    with _flaws_allowed(), suppress(OSError):
        image.verify()


def _count_pages(image: Image.Image) -> int | None:
    if image.format != "TIFF":
        return None  # Further frames are an animation, or a camera's previews.
    for pages in range(1, MAX_TIFF_PAGES + 1):
        try:
            image.seek(pages)
        except EOFError:
            return pages if pages > 1 else None
        except _ODD_PAGE:
            continue  # This page fails when it is asked for.
    raise OverLimitError(f"the TIFF has more than the limit of {MAX_TIFF_PAGES} pages")


def _tile_size(image: Image.Image) -> tuple[int, int]:
    if not isinstance(image, TiffImagePlugin.TiffImageFile):
        return 0, 0
    return int(image.tag_v2.get(ExifTags.Base.TileWidth, 0)), int(image.tag_v2.get(ExifTags.Base.TileLength, 0))


def _bytes_a_pixel(image: Image.Image) -> int:
    """What decoding usually takes. The server starts again with more where it is too little."""
    if image.format in ("WEBP", "JPEG2000") or image.mode.startswith(("I", "F")):
        return 20
    return 13 if image.format in ("AVIF", "HEIF") or image.has_transparency_data else 9
