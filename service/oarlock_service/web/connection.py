"""uvicorn's HTTP connection, with bounds on headers and slow clients, and a way around its copies of a body."""

import asyncio
from typing import ClassVar

import httptools
from starlette.types import Scope
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from oarlock_service.sizes import KIB

MAX_HEADER_BYTES = 64 * KIB
_GRACE_SECONDS = 1


class Connection(HttpToolsProtocol):
    patience: ClassVar[float]
    """Seconds to send a request, and to take a reply."""

    _reading: asyncio.TimerHandle | None = None
    _writing: asyncio.TimerHandle | None = None
    _in_body = False
    _header_bytes = 0

    @staticmethod
    def of(scope: Scope) -> "Connection":
        connection: Connection = scope["state"]["connection"]
        return connection

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self.lost: asyncio.Future[None] = self.loop.create_future()
        self._expect_request_within(self.patience)

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        self.lost.set_result(None)
        _cancel(self._reading)
        _cancel(self._writing)

    def data_received(self, data: bytes) -> None:
        # The parser gathers a header or a trailer without limit, so count what it is fed between pieces of body.
        room = len(data) if self._in_body else MAX_HEADER_BYTES - self._header_bytes
        self._header_bytes += min(len(data), room)
        super().data_received(data[:room])
        if self._header_bytes >= MAX_HEADER_BYTES:
            self.send_400_response(f"The headers are over the limit of {MAX_HEADER_BYTES} bytes.")
        elif len(data) > room and not self.transport.is_closing():
            self.data_received(data[room:])

    def on_message_begin(self) -> None:
        super().on_message_begin()
        self.scope["state"]["connection"] = self
        self._expect_request_within(self.patience + _GRACE_SECONDS)  # the route's own 408 comes first

    def on_headers_complete(self) -> None:
        self._in_body, self._header_bytes = True, 0
        super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._header_bytes = 0
        super().on_body(body)

    def on_message_complete(self) -> None:
        super().on_message_complete()
        self._in_body, self._header_bytes = False, 0
        _cancel(self._reading)
        if not self.pipeline:
            self.flow.resume_reading()  # or the client's leaving would go unnoticed while its request waits

    def receive_rest_into(self, target: memoryview) -> None:
        """Have the socket write the rest of the body, which must be exactly this long, straight into `target`.

        The application then receives the body's end, and none of those bytes. Not for TLS.
        """
        self.transport.set_protocol(_Landing(self, target))

    def finish_landing(self) -> None:
        self.transport.set_protocol(self)
        self.parser = httptools.HttpRequestParser(self)  # the old one still waits for the bytes that went past it
        self.on_message_complete()

    def pause_writing(self) -> None:
        super().pause_writing()
        self._writing = self.loop.call_later(self.patience, self.transport.abort)

    def resume_writing(self) -> None:
        super().resume_writing()
        _cancel(self._writing)

    def shutdown(self) -> None:
        if self.cycle is None:  # just accepted: its request is on the way
            self._expect_request_within(_GRACE_SECONDS)
        else:
            super().shutdown()

    def send_400_response(self, msg: str) -> None:
        body = b'{"error":"%s"}' % msg.encode()
        head = b"HTTP/1.1 400 Bad Request\r\ncontent-type: application/json\r\nconnection: close\r\n"
        self.transport.write(head + b"content-length: %d\r\n\r\n" % len(body) + body)
        self.transport.close()

    def _expect_request_within(self, seconds: float) -> None:
        _cancel(self._reading)
        self._reading = self.loop.call_later(seconds, self.transport.close)


class _Landing(asyncio.BufferedProtocol):
    def __init__(self, connection: Connection, target: memoryview) -> None:
        self._connection, self._rest = connection, target

    def get_buffer(self, sizehint: int) -> memoryview:
        return self._rest

    def buffer_updated(self, nbytes: int) -> None:
        self._rest = self._rest[nbytes:]
        if not self._rest:
            self._connection.finish_landing()

    def connection_lost(self, exc: Exception | None) -> None:
        self._connection.connection_lost(exc)

    def resume_writing(self) -> None:
        self._connection.resume_writing()


def _cancel(timer: asyncio.TimerHandle | None) -> None:
    if timer:
        timer.cancel()
