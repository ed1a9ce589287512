"""Reading messages within the memory budget.

gRPC hands a message over only once it is whole, and reads one only when asked. So while a message is awaited, room for
the largest one is set aside, and flow control holds back the others.
"""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager, nullcontext
from typing import Any
from weakref import WeakValueDictionary

from oarlock import BusyError
from oarlock_service.core.request import Core, Request
from oarlock_service.errors import SlowClientError

_LARGEST_SHARE = 1 / 16
_LONG_WAITS_SHARE = 1 / 2
_PLACES = 2
_SECONDS_IN_PLACE = 0.5
_SECONDS_FOR_SMALL = 0.05
_LATE_SMALL_MESSAGES = 2


class Intake:
    def __init__(self, core: Core) -> None:
        self.largest = min(core.limits.max_body_size, int(core.budget.limit * _LARGEST_SHARE), 2**31 - 1)
        self.closed: asyncio.Future[None] = asyncio.Future()
        self._places = asyncio.Semaphore(_PLACES)
        self._lines: WeakValueDictionary[str, asyncio.Semaphore] = WeakValueDictionary()
        self._long_waits = asyncio.Semaphore(int(core.budget.limit * _LONG_WAITS_SHARE) // self.largest)
        # Probes need no key, so they have places of their own, and cannot take those of inference.
        self._late_small_messages = asyncio.Semaphore(_LATE_SMALL_MESSAGES)
        self.watches = asyncio.Semaphore(max(core.limits.max_connections // 2, 1))

    async def one(self, request: Request, context: Any, is_small: bool) -> bytes | None:
        """A call's only message. One that comes slowly gives up its place, so that it stops nobody."""
        async with AsyncExitStack() as stack:
            # A small message comes with its call's headers, and a probe must work when memory is short.
            async with nullcontext() if is_small else self._place(context.peer()):
                with request.hold(0 if is_small else self.largest):
                    reading = asyncio.ensure_future(context.read())
                    stack.callback(reading.cancel)
                    await asyncio.wait([reading], timeout=_SECONDS_FOR_SMALL if is_small else _SECONDS_IN_PLACE)
            if not reading.done():
                places = self._late_small_messages if is_small else self._long_waits
                await stack.enter_async_context(self._wait_in(places, request))
                await asyncio.wait([reading], timeout=(seconds := request.limits.body_timeout))
                if not reading.done():
                    raise SlowClientError(f"the message did not arrive within {seconds:g} s (--body-timeout)")
        return _message(reading)

    @asynccontextmanager
    async def _place(self, connection: str) -> AsyncIterator[None]:
        """Each connection's calls form a line of their own, so that connections take turns."""
        async with self._lines.setdefault(connection, asyncio.Semaphore(_PLACES)), self._places:
            yield

    async def next_in_stream(self, context: Any) -> bytes | None:
        """Within a `long_wait`. None at the stream's end, or the server's."""
        reading = asyncio.ensure_future(context.read())
        try:
            await asyncio.wait([reading, self.closed], return_when=asyncio.FIRST_COMPLETED)
            return _message(reading) if reading.done() else None
        finally:
            reading.cancel()

    def long_wait(self, request: Request) -> AbstractAsyncContextManager[None]:
        return self._wait_in(self._long_waits, request)

    @asynccontextmanager
    async def _wait_in(self, places: asyncio.Semaphore, request: Request) -> AsyncIterator[None]:
        if places.locked():
            raise BusyError("the server has no memory for another open stream or slow message; try again shortly")
        async with places:
            with request.hold(self.largest):
                yield


def _message(reading: asyncio.Future[Any]) -> bytes | None:
    return data if isinstance(data := reading.result(), bytes) else None
