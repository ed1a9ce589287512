"""A file that a child process reads, one page after another."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager

import numpy as np

from oarlock import TooLargeError
from oarlock_service.core.request import Request
from oarlock_service.pictures.files.child import Child, ChildOutOfMemoryError, ChildOutOfTimeError
from oarlock_service.pictures.files.page import Page, TextLayer, TextLine, check_page
from oarlock_service.pictures.files.readers import limits
from oarlock_service.pictures.files.readers.link import Message
from oarlock_service.sizes import MIB, format_size

# A child gets what it says that it needs. If that is too little, it starts again with the next of these on top.
_SPARE_BYTES = (0, 64 * MIB, 256 * MIB, 1024 * MIB)
_BYTES_A_TEXT_LINE = 1024


class ConfinedFile:
    def __init__(self, request: Request, data: memoryview, is_pdf: bool) -> None:
        self._request, self._data, self._is_pdf = request, data, is_pdf
        self._child: Child | None = None
        self._one_page_at_a_time = asyncio.Lock()
        self._turn: AsyncExitStack | None = None
        self._first_try = 0  # The pages of one file tend to need the same.
        self.pages: int | None = None

    async def open(self) -> None:
        """Keeps its turn for the first page. Otherwise a crowd of requests would all start their children, and wait."""
        await self._take_turn()
        await self._with_enough_memory("the file", None)

    async def close(self) -> None:
        try:
            await self._stop_child()
        finally:
            await self._end_turn()

    @asynccontextmanager
    async def page(self, number: int, text_layer: bool = False) -> AsyncIterator[Page]:
        check_page(number, self.pages)
        async with AsyncExitStack() as held:
            async with self._one_page_at_a_time:
                await self._take_turn()
                try:
                    page = await self._draw(number, text_layer, held)
                finally:
                    await self._rest()
            yield page

    async def _draw(self, number: int, text_layer: bool, held: AsyncExitStack) -> Page:
        what = f"page {number}" if self.pages else "the picture"
        drawn = await self._with_enough_memory(what, {"number": number, "text_layer": text_layer})
        (width, height), text = drawn["size"], drawn["text"]
        await held.enter_async_context(self._request.page_turn())
        held.enter_context(
            self._request.hold(3 * width * height + _BYTES_A_TEXT_LINE * len(text["lines"] if text else ()))
        )
        pixels = np.empty((height, width, 3), np.uint8)
        assert self._child
        try:
            await self._child.receive_pixels(pixels.data.cast("B"))
        except (ChildOutOfMemoryError, ChildOutOfTimeError) as error:
            raise TooLargeError(f"{what} is too costly to read") from error
        return Page(pixels, drawn["dpi"], text and _text_layer(text), drawn["points"] and tuple(drawn["points"]))

    async def _with_enough_memory(self, what: str, page: Message | None) -> Message:
        for attempt, spare in list(enumerate(_SPARE_BYTES))[self._first_try :]:
            try:
                result = await self._try(spare, page)
            except ChildOutOfMemoryError:
                await self._stop_child()
            except ChildOutOfTimeError as error:
                raise TooLargeError(
                    f"{what} is too costly to read: it takes more than {limits.MAX_CPU_SECONDS} s of CPU time"
                ) from error
            else:
                self._first_try = attempt
                return result
        raise TooLargeError(f"{what} is too costly to read, or damaged: {format_size(spare)} of memory were not enough")

    async def _try(self, spare: int, page: Message | None) -> Message:
        if self._child is None:
            self._child = Child(self._request, self._data, kept_bytes=0 if self._is_pdf else len(self._data))
            file = {"pdf": self._is_pdf, "length": len(self._data), "max_pixels": self._request.limits.max_pixels}
            self.pages = (await self._child.run(spare, job="open", **file))["pages"]
            self._child.rest()
        return await self._child.run(spare, job="draw", **page) if page else {}

    async def _rest(self) -> None:
        try:
            if self._child and not ((self.pages or 1) > 1 and self._child.rest()):
                await self._stop_child()
        finally:
            await self._end_turn()

    async def _stop_child(self) -> None:
        child, self._child = self._child, None
        if child:
            await child.stop()

    async def _take_turn(self) -> None:
        if self._turn is None:
            turn = AsyncExitStack()
            await turn.enter_async_context(self._request.turn(self._request.core.children))
            self._turn = turn

    async def _end_turn(self) -> None:
        turn, self._turn = self._turn, None
        if turn:
            await turn.aclose()


def _text_layer(text: Message) -> TextLayer:
    lines = [TextLine(line, np.array(corners, np.float32)) for line, corners in text["lines"]]
    return TextLayer(lines, [tuple(box) for box in text["unread"]])
