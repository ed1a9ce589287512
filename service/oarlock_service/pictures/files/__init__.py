"""From a file's bytes to its pages."""

from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager
from dataclasses import dataclass

from oarlock_service.core.request import Request
from oarlock_service.pictures.files.decode import Bytes, Picture, decoded


@dataclass
class File:
    request: Request
    data: Bytes
    pages: int | None = None

    @asynccontextmanager
    async def page(self, number: int) -> AsyncIterator[Picture]:
        decoding = decoded(self.data, number, self.request.limits.max_pixels, self.request.hold)
        async with self.request.page_turn():
            with ExitStack() as held:
                picture = await self.request.work("decode", held.enter_context, decoding)
                self.pages = picture.pages
                yield picture


@asynccontextmanager
async def open_file(request: Request, data: Bytes) -> AsyncIterator[File]:
    yield File(request, data)
