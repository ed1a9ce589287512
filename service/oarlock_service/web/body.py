"""A request's body, read within the limits of size, time and memory."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import NamedTuple

from starlette.types import Message, Receive

from oarlock.errors import TooLargeError
from oarlock_service.errors import DisconnectedError, SlowClientError
from oarlock_service.memory import Claim
from oarlock_service.service import Service
from oarlock_service.sizes import KIB, MIB, format_size
from oarlock_service.web.buffers import AlignedBuffer
from oarlock_service.web.compression import Inflater

# After a large chunk uvicorn stops reading a connection until it is asked for more. Only a few bodies may ask in one
# turn of the loop, so that a turn stays short, and a probe quick, however many are being sent.
_TURNSTILE = asyncio.Semaphore(4)


class Limit(NamedTuple):
    nbytes: int
    what: str
    remedy: str

    def check(self, nbytes: int) -> None:
        if nbytes > self.nbytes:
            raise TooLargeError(f"{self.what} is over the limit of {format_size(self.nbytes)}; {self.remedy}")


class Body:
    def __init__(self, service: Service, headers: dict[str, str], receive: Receive, claim: Claim) -> None:
        self._service, self._receive, self._claim = service, receive, claim
        self._coding = headers.get("content-encoding", "").lower().removeprefix("x-").replace("identity", "")
        self._length = None if "transfer-encoding" in headers else int(headers.get("content-length", 0))
        self._limit = Limit(service.settings.max_body_size, "the body", "send less or raise --max-body-size")
        self._in_bulk = False
        self.left: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self.watcher: asyncio.Task[None] | None = None
        self.complete = self._length == 0
        self.awaits_invitation = headers.get("expect", "").lower() == "100-continue" and not self.complete

    async def receive(self) -> Message:
        self.awaits_invitation = False
        if self._in_bulk:
            async with _TURNSTILE:
                await asyncio.sleep(0)
        message = await self._receive()
        self._in_bulk = len(message.get("body", b"")) > 64 * KIB
        self.complete = not message.get("more_body", False)
        return message

    async def read(self, limit: Limit | None = None) -> bytearray:
        """All of it, decompressed. `limit` can be lower than the one for all bodies."""
        limit = min(limit or self._limit, self._limit)
        inflater = Inflater(self._coding) if self._coding else None
        limit.check(self._length or 0)
        data, reserved = bytearray(), self._length or 0
        self._claim.reserve(reserved)
        async with aclosing(self._inflated(inflater) if inflater else self._chunks()) as chunks:
            async for chunk in chunks:
                data += chunk
                limit.check(len(data))
                if len(data) > reserved:
                    step = max(len(data) - reserved, min(len(data), MIB))
                    self._claim.reserve(step)
                    reserved += step
        self.watcher = asyncio.create_task(self._watch())
        return data

    async def read_aligned(self, offset: int) -> memoryview:
        """As `read`, but placed so that a tensor which starts at `offset` can be used where it lies."""
        if self._coding or self._length is None:
            return memoryview(await self.read())
        self._limit.check(self._length)
        self._claim.reserve(self._length)
        buffer = AlignedBuffer(self._length, offset)
        async for chunk in self._chunks():
            buffer.extend(chunk)
        self.watcher = asyncio.create_task(self._watch())
        return buffer.contents()

    async def _watch(self) -> None:
        while (await self._receive())["type"] != "http.disconnect":
            pass
        self.left.set_result(None)

    async def discard(self) -> None:
        """Closing on unread data would reset the connection, and the client would never see the reply."""
        while not self.complete:  # the connection's own deadline bounds this
            await self.receive()

    async def _chunks(self) -> AsyncGenerator[bytes, None]:
        seconds, received = self._service.settings.body_timeout, 0
        deadline = asyncio.get_running_loop().time() + seconds
        while not self.complete:
            try:
                async with asyncio.timeout_at(deadline):
                    message = await self.receive()
            except TimeoutError:
                raise SlowClientError(f"the body did not arrive within {seconds:g} s (--body-timeout)") from None
            if message["type"] == "http.disconnect":
                raise DisconnectedError("the client left before its body had arrived")
            received += len(message["body"])
            self._limit.check(received)
            yield message["body"]

    async def _inflated(self, inflater: Inflater) -> AsyncGenerator[bytes, None]:
        loop = asyncio.get_running_loop()
        async with aclosing(self._chunks()) as chunks:
            async for chunk in chunks:
                inflater.feed(chunk)
                while data := await loop.run_in_executor(self._service.codecs, inflater.take, MIB):
                    yield data
        inflater.finish()
