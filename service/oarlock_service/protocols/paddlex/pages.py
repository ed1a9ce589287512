"""The pages of a request's file, and the `dataInfo` that describes them."""

import math
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from dataclasses import dataclass
from typing import Literal

import orjson
from pydantic import Field

from oarlock import InputError, TooLargeError
from oarlock_service.core.request import Request
from oarlock_service.pictures.files import File, Page, Pixels, open_file
from oarlock_service.protocols.json_writer import whole_json
from oarlock_service.protocols.paddlex.codec import INVALID_FILE
from oarlock_service.protocols.paddlex.route import Fields, Json
from oarlock_service.protocols.several import each_that_fits

MAX_PAGES = 1000
_PDF_DPI = 144


class FileFields(Fields):
    encoded: str = Field(alias="file", description="A picture or a PDF, in base64.")
    file_type: Literal[0, 1] | None = Field(default=None, description="0 for a PDF, 1 for a picture.")


@dataclass(frozen=True)
class Sheet:
    """A page, and how PaddleX would measure it: it draws every PDF at 144 dpi, and its clients count on that."""

    page: Page
    number: int
    count: int | None = None
    """Of the file's pages. None for a picture."""

    @property
    def size(self) -> tuple[int, int]:
        height, width, _ = self.page.pixels.shape
        if self.page.points:
            width, height = (max(1, math.ceil(side * _PDF_DPI / 72)) for side in self.page.points)
        return width, height

    @property
    def scale(self) -> float:
        """From the page's pixels to the reply's coordinates, which then lie within `size`."""
        (width, height), (rows, columns, _) = self.size, self.page.pixels.shape
        return float(min(width / columns, height / rows))


@asynccontextmanager
async def only_page(request: Request, data: bytes) -> AsyncIterator[Pixels]:
    async with _opened(request, data) as file:
        if (file.pages or 1) > 1:
            raise InputError(f"this route answers one picture, and the file has {file.pages} pages")
        async with _page(file, 1) as page:
            yield page.pixels


async def read_pages(
    request: Request,
    fields: FileFields,
    data: bytes,
    read: Callable[[Sheet], Awaitable[Json]],
    text_layer: bool = False,
) -> tuple[Iterator[orjson.Fragment], Json]:
    """What `read` gives for every page, already as JSON and counted, and the `dataInfo`."""
    async with _opened(request, data) as file:
        is_pdf, count = file.pages is not None and b"%PDF-" in data[:1029], file.pages or 1
        if fields.file_type not in (None, int(not is_pdf)):
            kind = "a PDF, for which it is 0" if is_pdf else "a picture, for which it is 1"
            raise InputError(f"{INVALID_FILE}: fileType is {fields.file_type}, but the file is {kind}")
        if count > MAX_PAGES:
            raise TooLargeError(f"the file has {count} pages, and the limit is {MAX_PAGES}; send it in parts")

        async def read_page(number: int) -> tuple[bytes, tuple[int, int]]:
            async with _page(file, number, text_layer) as page:
                sheet = Sheet(page, number, file.pages)
                result = await read(sheet)
                return await request.work("encode", whole_json, result, request.keep_output), sheet.size

        pages = await each_that_fits(request, read_page, range(1, count + 1))

    sizes = [{"width": width, "height": height} for _, (width, height) in pages]
    several = {"numPages": count, "pages": sizes, "type": "pdf" if is_pdf else "tiff"}
    return (orjson.Fragment(text) for text, _ in pages), several if file.pages else {**sizes[0], "type": "image"}


@asynccontextmanager
async def _opened(request: Request, data: bytes) -> AsyncIterator[File]:
    async with AsyncExitStack() as stack:
        with _blaming_the_file():
            file = await stack.enter_async_context(open_file(request, data))
        yield file


@asynccontextmanager
async def _page(file: File, number: int, text_layer: bool = False) -> AsyncIterator[Page]:
    async with AsyncExitStack() as stack:
        with _blaming_the_file():
            page = await stack.enter_async_context(file.page(number, text_layer))
        yield page


@contextmanager
def _blaming_the_file() -> Iterator[None]:
    try:
        yield
    except TooLargeError:
        raise
    except InputError as error:
        raise InputError(f"{INVALID_FILE}: {error}") from None
