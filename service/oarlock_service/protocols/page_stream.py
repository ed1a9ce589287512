"""The pages of a long file, read side by side and handed on in order."""

import asyncio
from collections import deque
from collections.abc import AsyncGenerator, Awaitable, Callable, Iterable, Sized
from contextlib import AsyncExitStack, ExitStack
from dataclasses import dataclass
from itertools import islice
from typing import Generic, TypeVar

from oarlock import BusyError, OarlockError, TooLargeError
from oarlock_service.core.request import Request
from oarlock_service.errors import forget_frames
from oarlock_service.pictures.files import File, Page

T = TypeVar("T", bound=Sized)

_AHEAD = 2  # finished pages for each one in work, so that a slow page does not leave the workers idle


@dataclass
class PageStream(Generic[T]):
    """As many pages are open as there are workers, which leaves a page turn to other requests.

    A finished page holds only what `read` has made of it, whose length is its size in bytes.
    """

    request: Request
    file: File
    read: Callable[[Request, int, Page], Awaitable[T]]
    text_layer: bool

    def __post_init__(self) -> None:
        self._places, self._clearing = asyncio.Semaphore(self.request.core.workers), asyncio.Lock()
        self._started = self._open = 0

    async def of(self, numbers: Iterable[int]) -> AsyncGenerator[tuple[int, T | OarlockError]]:
        """A page that fails gives its error. Close the generator, which stops the pages in work."""
        pending, window = iter(numbers), deque[tuple[int, asyncio.Task[T | OarlockError], ExitStack]]()
        try:
            while True:
                for number in islice(pending, (1 + _AHEAD) * self.request.core.workers - len(window)):
                    kept = ExitStack()
                    window.append((number, asyncio.create_task(self._outcome(number, kept)), kept))
                if not window:
                    return
                number, task, kept = window[0]
                yield number, await task
                kept.close()
                window.popleft()
        finally:
            tasks = [task for _, task, _ in window]
            for task in tasks:
                task.cancel()
            try:
                await asyncio.gather(*tasks, return_exceptions=True)
            finally:
                for *_, kept in window:
                    kept.close()

    async def _outcome(self, number: int, kept: ExitStack) -> T | OarlockError:
        try:
            result = await self._beside_others_or_alone(number)
            kept.enter_context(self.request.part()).keep_output(len(result))
        except OarlockError as error:
            forget_frames(error)
            return error
        return result

    async def _beside_others_or_alone(self, number: int) -> T:
        async with self._places:
            self._started, self._open = self._started + 1, self._open + 1
            started, was_alone = self._started, self._open == 1
            try:
                return await self._read(number)
            except (TooLargeError, BusyError):
                if was_alone and started == self._started:
                    raise
            finally:
                self._open -= 1
        async with self._clearing, AsyncExitStack() as every_place:
            for _ in range(self.request.core.workers):
                await every_place.enter_async_context(self._places)
            return await self._read(number)

    async def _read(self, number: int) -> T:
        async with self.file.page(number, self.text_layer) as page:
            with self.request.part() as part:
                return await self.read(part, number, page)
