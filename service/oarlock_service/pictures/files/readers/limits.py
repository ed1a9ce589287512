"""What a file may ask for, and how it is refused."""

import math

MAX_SIDE = 32_000  # OpenCV's warps count pixels in 16 bits
MAX_PDF_PAGES = 10_000
MAX_TIFF_PAGES = 2000
MAX_CPU_SECONDS = 30  # to open a file, and again for each page

Size = tuple[int, int]


class UnreadableError(Exception):
    """The file, or one page of it, cannot be read. The message is for the user."""


class OverLimitError(UnreadableError):
    """It could be read, but is larger than allowed."""


def check_size(size: Size, max_pixels: int, what: str = "the picture") -> None:
    if math.prod(size) > max_pixels or max(size) > MAX_SIDE:
        raise OverLimitError(
            f"{what} has {size[0]}x{size[1]} pixels; the limit is {max_pixels:,} in all (--max-pixels) "
            f"and {MAX_SIDE:,} a side"
        )
