"""What a file gives to those who read it."""

from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from oarlock import InputError

Bytes = bytes | bytearray | memoryview
Pixels = NDArray[np.uint8]


@dataclass(frozen=True)
class TextLine:
    text: str
    polygon: NDArray[np.float32]  # four corners in the page's pixels, clockwise from the text's own top left


@dataclass(frozen=True)
class TextLayer:
    """The visible text that a PDF's page states itself."""

    lines: list[TextLine]  # in the file's order, which need not be reading order
    unread: list[tuple[int, int, int, int]]  # disjoint boxes that may hold more text: pictures, and lettering as curves


@dataclass(frozen=True)
class Page:
    pixels: Pixels  # height, width, RGB; upright and square
    dpi: float | None = None
    text: TextLayer | None = None
    points: tuple[float, float] | None = None  # a PDF page's exact width and height


class File(Protocol):
    pages: int | None  # of a PDF, or of a TIFF with several

    def page(self, number: int, text_layer: bool = False) -> AbstractAsyncContextManager[Page]:
        """Page `number`, from 1. It holds a page turn and its memory until the block ends."""


def check_page(number: int, pages: int | None) -> None:
    if not 1 <= number <= (pages or 1):
        raise InputError(f"there is no page {number}: the file has {pages or 1}")
