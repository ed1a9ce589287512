"""From a file's bytes to pages of pixels. docs/files.md says what is read, and within which limits.

    async with open_file(request, data) as file:
        async with file.page(1) as page:
            page.pixels

Everyday pictures are decoded on a worker thread (`plain`). PDFs and all other files are read by a child process with
limits of its own (`confined`, `child` and `readers`).
"""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager

from oarlock import InputError
from oarlock_service.core.request import Request
from oarlock_service.pictures.files import plain
from oarlock_service.pictures.files.confined import ConfinedFile
from oarlock_service.pictures.files.page import Bytes, File, Page, Pixels, TextLayer, TextLine, check_page
from oarlock_service.pictures.files.readers.upright import Geometry

__all__ = ["Bytes", "File", "Page", "Pixels", "TextLayer", "TextLine", "open_file"]


@asynccontextmanager
async def open_file(request: Request, data: Bytes) -> AsyncIterator[File]:
    view = memoryview(data)
    if not view:
        raise InputError("the picture is empty")
    try:
        geometry = await request.work("decode", plain.measure, request, view)
    except plain.NotPlainError:
        geometry = None
    if geometry:
        yield _PlainFile(request, view, geometry)
    else:
        # Viewers look for a PDF's header in the first 1,024 bytes.
        async with _open_confined(request, view, is_pdf=b"%PDF-" in bytes(view[:1029])) as file:
            yield file


@asynccontextmanager
async def _open_confined(request: Request, data: memoryview, is_pdf: bool) -> AsyncIterator[File]:
    file = ConfinedFile(request, data, is_pdf)
    try:
        await file.open()
        yield file
    finally:
        await file.close()


class _PlainFile:
    pages: int | None = None

    def __init__(self, request: Request, data: memoryview, geometry: Geometry) -> None:
        self._request, self._data, self._geometry = request, data, geometry

    @asynccontextmanager
    async def page(self, number: int, text_layer: bool = False) -> AsyncIterator[Page]:
        check_page(number, None)
        request, geometry = self._request, self._geometry
        async with AsyncExitStack() as held:
            await held.enter_async_context(request.page_turn())
            held.enter_context(request.hold(3 * geometry.pixels))
            try:
                page = Page(await request.work("decode", plain.decode, request, self._data, geometry), geometry.dpi)
            except plain.NotPlainError:  # The flaw lies behind the header.
                page = None
            if page is None:
                await held.aclose()
                file = await held.enter_async_context(_open_confined(request, self._data, is_pdf=False))
                page = await held.enter_async_context(file.page(1))
            yield page
