"""A request's body, read within the limits of size, time and memory."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from starlette.types import Message, Receive

from oarlock import InputError, TooLargeError
from oarlock_service.core.request import Request
from oarlock_service.errors import DisconnectedError, SlowClientError
from oarlock_service.http.buffers import AlignedBuffer
from oarlock_service.http.compression import Inflater
from oarlock_service.http.pacing import PIECE, pace
from oarlock_service.sizes import format_size

_STALL_SECONDS = 1


class Limit(NamedTuple):
    nbytes: int
    what: str
    remedy: str

    def check(self, nbytes: int) -> None:
        if nbytes > self.nbytes:
            raise TooLargeError(f"{self.what} is over the limit of {format_size(self.nbytes)}; {self.remedy}")


class Body:
    def __init__(self, request: Request, headers: dict[str, str], receive: Receive) -> None:
        self._request, self._receive = request, receive
        self._coding = headers.get("content-encoding", "").lower().removeprefix("x-").replace("identity", "")
        self._length = None if "transfer-encoding" in headers else int(headers.get("content-length", 0))
        self._limit = Limit(request.limits.max_body_size, "the body", "send less or raise --max-body-size")
        self._in_bulk = False
        self._watcher: asyncio.Task[None] | None = None
        self.complete = self._length == 0
        self.awaits_invitation = headers.get("expect", "").lower() == "100-continue" and not self.complete
        self.is_ambiguous = self._length is None and "content-length" in headers

    async def read(self, limit: Limit | None = None) -> bytearray:
        """All of it, decompressed. `limit` can be lower than the one for all bodies."""
        data = bytearray()
        await self._pour(data.extend, self._admit(limit))
        return data

    async def read_aligned(self, offset: int) -> memoryview:
        """As `read`, but placed so that a tensor which starts at `offset` can be used where it lies."""
        if self._coding or self._length is None:
            data = await self.read()
            self._request.memory.keep(len(data) * bool(offset % 8))  # Tensors that are not aligned get copied.
            return memoryview(data)
        limit = self._admit(None)
        buffer = AlignedBuffer(self._length, offset)
        await self._pour(buffer.extend, limit)
        return buffer.contents()

    async def discard(self) -> None:
        """Closing on unread data would reset the connection, and the client would never see the reply."""
        while not self.complete:  # the connection's own deadline bounds this
            await self.receive()

    def close(self) -> None:
        if self._watcher:
            self._watcher.cancel()

    async def receive(self) -> Message:
        self.awaits_invitation = False
        if self._in_bulk:
            await pace()
        message = await self._receive()
        self._in_bulk = len(message.get("body", b"")) > PIECE // 4
        self.complete = not message.get("more_body", False)
        return message

    def _admit(self, limit: Limit | None) -> Limit:
        """The declared length can bring a refusal forward, but only bytes that have arrived take memory."""
        if self.is_ambiguous:
            raise InputError("the request has both Transfer-Encoding and Content-Length; send only one")
        limit = min(limit or self._limit, self._limit)
        limit.check(self._length or 0)
        self._request.memory.check(self._length or 0)
        return limit

    async def _pour(self, put: Callable[[bytes], None], limit: Limit) -> None:
        inflater, seconds = Inflater(self._coding) if self._coding else None, self._request.limits.body_timeout
        received = size = 0

        async def take(message: Message) -> None:
            """A function of its own, so that no second copy of a piece is kept while the next is awaited."""
            nonlocal received, size
            if message["type"] == "http.disconnect":
                raise DisconnectedError("the client left before its body had arrived")
            self._limit.check(received := received + len(message["body"]))
            for piece in inflater.inflate(message["body"]) if inflater else [message["body"]]:
                limit.check(size := size + len(piece))
                self._request.memory.keep(len(piece))
                put(piece)
                if inflater:
                    await pace()

        try:
            with self._request.stage("receive"):
                async with asyncio.timeout(seconds):
                    while not self.complete:
                        await take(await self._next(holds_memory=size > PIECE // 4))
        except TimeoutError:
            raise SlowClientError(f"the body did not arrive within {seconds:g} s (--body-timeout)") from None
        if inflater:
            inflater.finish()
        self._watcher = asyncio.create_task(self._watch())

    async def _next(self, holds_memory: bool) -> Message:
        """A body may stall for as long as `--body-timeout` allows, unless others need the memory that it holds."""
        stalled = time.monotonic() + _STALL_SECONDS
        while not (holds_memory and self._request.core.budget.last_refusal > stalled):
            with suppress(TimeoutError):
                async with asyncio.timeout(_STALL_SECONDS / 4):
                    return await self.receive()
        raise SlowClientError("the body stalled while other requests needed its memory; send it again")

    async def _watch(self) -> None:
        while (await self._receive())["type"] != "http.disconnect":
            pass
        self._request.abandon()
