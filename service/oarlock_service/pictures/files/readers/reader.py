"""What the child asks of a kind of file."""

from collections.abc import Callable, Iterable
from typing import NamedTuple, Protocol

from .limits import Size
from .link import Message, SeekableFile

Need = Callable[[int], None]
"""Makes sure of so many more bytes of memory, for the present job."""


class Drawing(NamedTuple):
    size: Size
    pixels: Iterable[bytes | memoryview]  # rows of RGB, in pieces
    dpi: float | None
    text: Message | None = None
    points: tuple[float, float] | None = None


class Reader(Protocol):
    pages: int | None

    def __init__(self, file: SeekableFile, max_pixels: int, need: Need) -> None: ...

    def draw(self, number: int, text_layer: bool) -> Drawing: ...
