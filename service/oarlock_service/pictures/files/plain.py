"""Everyday pictures, decoded on a worker thread: those whose header tells what they will cost."""

import re
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import IO, cast

import numpy as np
from PIL import Image, ImageFile

from oarlock import OarlockError, TooLargeError
from oarlock_service.core.request import Request
from oarlock_service.pictures.files import jpeg
from oarlock_service.pictures.files.page import Pixels
from oarlock_service.pictures.files.readers.limits import OverLimitError
from oarlock_service.pictures.files.readers.link import SeekableFile
from oarlock_service.pictures.files.readers.upright import Geometry, is_as_stored, strips, upright_rgb
from oarlock_service.sizes import KIB

_FORMATS = ("JPEG", "PNG", "WEBP", "BMP")
_BYTES_A_PIXEL, _BYTES_A_WEBP_PIXEL = 11, 17  # beside the result's three
_LOSSLESS_WEBP = re.compile(b"VP8L|ALPH")
_BMP_RUN_LENGTH = (1, 2)
_SMALL_HEADER_BYTES = 256 * KIB


class NotPlainError(Exception):
    """The file is of another format, or odd in some way. A child process reads it, or says what is wrong."""


class _RationedFile(SeekableFile):
    """Pillow keeps the metadata that it reads, and spends time on every piece, however tiny."""

    def __init__(self, data: memoryview, hold: Callable[[int], object]) -> None:
        super().__init__(len(data))
        self._data, self._hold = data, hold
        self._reads_left, self._bytes_read = 10_000 + len(data) // KIB, 0

    def read(self, size: int = -1) -> bytes:
        before, self._bytes_read = self._bytes_read, self._bytes_read + (self.length if size < 0 else size)
        if before <= _SMALL_HEADER_BYTES < self._bytes_read:
            self._hold(3 * self.length)
        return super().read(size)

    def _fill(self, offset: int, target: memoryview) -> None:
        target[:] = self._data[offset : offset + len(target)]
        # Pieces of EXIF data are joined, and unpack to 25 times their size.
        self._reads_left -= 500 if bytes(target[:6]) == b"Exif\0\0" else 1
        if self._reads_left < 0:
            raise NotPlainError


def measure(request: Request, data: memoryview) -> Geometry:
    with _faults_sorted(), _opened(request, data) as image:
        geometry = Geometry(image, request.limits.max_pixels)
        # The first builds tables of any size, and Pillow decodes the second in Python.
        if (image.format == "WEBP" and _LOSSLESS_WEBP.search(data)) or image.info.get("compression") in _BMP_RUN_LENGTH:
            raise NotPlainError
        return geometry


def decode(request: Request, data: memoryview, geometry: Geometry) -> Pixels:
    """The caller holds the memory of the result."""
    with _faults_sorted(), ExitStack() as held:

        def reopen(source: memoryview = data) -> ImageFile.ImageFile:
            return held.enter_context(_opened(request, source))

        image = reopen()
        held.enter_context(
            request.hold(geometry.pixels * (_BYTES_A_WEBP_PIXEL if image.format == "WEBP" else _BYTES_A_PIXEL))
        )
        if image.format in ("JPEG", "MPO"):
            jpeg.check_scans(data)
            if is_as_stored(image, geometry.size) and (pixels := jpeg.flawless(data, image.size)) is not None:
                return pixels
            image = jpeg.load_whole(data, image.size, reopen)
        elif image.format == "PNG":  # Decoding alone does not look at the checksums.
            with _opened(request, data) as again:
                again.verify()
        return _as_array(upright_rgb(image, geometry.size, reopen))


@contextmanager
def _opened(request: Request, data: memoryview) -> Iterator[ImageFile.ImageFile]:
    with ExitStack() as held:
        file = _RationedFile(data, lambda nbytes: held.enter_context(request.hold(nbytes)))
        yield Image.open(cast(IO[bytes], file), formats=_FORMATS)


@contextmanager
def _faults_sorted() -> Iterator[None]:
    try:
        yield
    except (OverLimitError, Image.DecompressionBombError) as error:  # Only a Predictor keeps Pillow's own limit.
        raise TooLargeError(str(error)) from error
    except OarlockError:
        raise
    except Exception as error:  # Pillow's decoders raise whatever the damage leads to.
        raise NotPlainError from error


def _as_array(picture: Image.Image) -> Pixels:
    pixels = np.empty((picture.height, picture.width, 3), np.uint8)
    rest = pixels.data.cast("B")
    for strip in strips(picture):
        rest[: len(strip)], rest = strip, rest[len(strip) :]
    return pixels
