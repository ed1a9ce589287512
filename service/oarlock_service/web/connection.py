"""uvicorn's HTTP connection, with the bounds that it lacks: on the headers' size, and on slow clients."""

import asyncio
from typing import ClassVar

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

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._expect_request_within(self.patience)

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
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


def _cancel(timer: asyncio.TimerHandle | None) -> None:
    if timer:
        timer.cancel()
