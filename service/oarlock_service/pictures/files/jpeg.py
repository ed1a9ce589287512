"""Whether a JPEG is whole. Pillow hides libjpeg's warnings, and would give half a JPEG a grey lower half."""

import re
from collections.abc import Callable
from contextlib import suppress
from itertools import islice
from typing import Any

import numpy as np
import simplejpeg
from PIL import ImageFile

from oarlock import InputError, TooLargeError
from oarlock_service.pictures.files.page import Pixels
from oarlock_service.pictures.files.readers.limits import Size

MAX_SCANS = 100  # Each is a pass over all the pixels, and may cost the file a dozen bytes. Encoders write about ten.
_START_OF_SCAN = re.compile(b"\xff\xda\0[\x08\x0a\x0c\x0e][\1-\4]")
_END_MARK = b"\xff\xd9"
# The warnings after which libjpeg makes pixels up. Others are about padding or metadata.
_PIXELS_LOST = re.compile("premature end|bad Huffman|bad arithmetic|instead of RST", re.IGNORECASE)


def check_scans(data: memoryview) -> None:
    if any(islice(_START_OF_SCAN.finditer(data), MAX_SCANS, None)):
        raise TooLargeError(f"the JPEG has more than the limit of {MAX_SCANS} scans")


def flawless(data: memoryview, size: Size) -> Pixels | None:
    """The pixels as they are stored, or None if libjpeg warns of anything."""
    with suppress(ValueError):
        return _decode_strictly(data, size)
    return None


def load_whole(data: memoryview, size: Size, open: Callable[[memoryview], ImageFile.ImageFile]) -> ImageFile.ImageFile:
    """With an end mark supplied, libjpeg tells a file that lacks only that from one that lacks pixels."""
    data, warning = memoryview(b"".join((data, _END_MARK))), ""
    try:
        _decode_strictly(data, size, colorspace="GRAY", min_height=1, min_width=1)
    except ValueError as error:
        warning = str(error)
    if _PIXELS_LOST.search(warning):
        raise InputError(f"the picture is damaged or cut short ({warning})")
    image = open(data)
    image.load()
    if warning:  # Only the first warning is told, so a harmless one may hide the loss.
        last_row = np.asarray(image.crop((0, image.height - 1, image.width, image.height)))
        if np.isin(last_row, (127, 128)).all():
            raise InputError("the picture is damaged or cut short")
    return image


def _decode_strictly(data: memoryview, size: Size, **options: Any) -> Pixels:
    height, width, _, _ = simplejpeg.decode_jpeg_header(data)
    if (width, height) != size:
        raise InputError("the picture is damaged: it states two sizes")
    pixels: Pixels = simplejpeg.decode_jpeg(data, **options)
    return pixels
