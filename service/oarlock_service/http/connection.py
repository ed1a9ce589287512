"""uvicorn's HTTP/1.1 connection, within bounds. Only this module touches uvicorn's internals.

h11 parses one request at a time, and treats an upgrade that we decline as an ordinary request.
"""

import asyncio
import re
from dataclasses import dataclass, field
from http import HTTPStatus

import h11
import orjson
import uvicorn
from uvicorn.protocols.http.flow_control import FlowControl
from uvicorn.protocols.http.h11_impl import H11Protocol
from uvicorn.server import ServerState

from oarlock_service.sizes import KIB, MIB

MAX_HEADER_BYTES = 64 * KIB
MAX_HEADERS = 100
_OWN_BACKLOG, _SHARED_BACKLOG = 16 * KIB, 16 * MIB
_GRACE_SECONDS = 1
_END_OF_HEAD = re.compile(rb"\n\r?\n")


@dataclass
class Crowd:
    """What the connections of one server share."""

    limit: int
    patience: float
    """Seconds to send a request, and to take a reply."""
    waiting: dict["Connection", float] = field(default_factory=dict)
    """Those that wait for their client, each with the time of its last word, from the earliest."""
    backlog: int = 0
    """Bytes of unfinished headers and of pipelined requests, beyond each connection's own allowance."""


class Connection(H11Protocol):
    _reading: asyncio.TimerHandle | None = None
    _writing: asyncio.TimerHandle | None = None
    _in_request = False
    _backlog = 0
    _blocked_seconds = _blocked_since = 0.0

    def __init__(self, config: uvicorn.Config, server_state: ServerState, crowd: Crowd) -> None:
        super().__init__(config, server_state, app_state={})
        self._crowd = crowd

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self.flow = _Flow(self)
        self._close_after(self._crowd.patience)
        if len(self.connections) > self._crowd.limit and not self._evict_another():
            self._refuse(503, f"All {self._crowd.limit} connections are in use (--max-connections).")
        else:
            self._note_activity()

    def _evict_another(self) -> bool:
        """The one that has been silent longest, unless it is just sending a body."""
        for other, since in self._crowd.waiting.items():
            if other.conn.their_state is h11.IDLE or self.loop.time() - since > _GRACE_SECONDS:
                del self._crowd.waiting[other]
                other.transport.abort()
                return True
        return False

    def _note_activity(self) -> None:
        self._crowd.waiting.pop(self, None)
        if not (self.has_whole_request or self.transport.is_closing() or self.transport.get_write_buffer_size()):
            self._crowd.waiting[self] = self.loop.time()

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        self._crowd.waiting.pop(self, None)
        self._crowd.backlog -= self._backlog
        self._backlog = 0
        for timer in filter(None, (self._reading, self._writing, self.timeout_keep_alive_task)):
            timer.cancel()

    def data_received(self, data: bytes) -> None:
        # Neither begins a request, so neither may keep the connection alive.
        is_blank_line = self.conn.their_state is h11.IDLE and not self._in_request and not data.strip(b"\r\n")
        if not is_blank_line and self.conn.their_state is not h11.MUST_CLOSE:
            super().data_received(data)

    def handle_events(self) -> None:
        if self.conn.their_state is h11.IDLE and not self._begin_request():
            return
        super().handle_events()
        self._note_activity()
        if self.has_whole_request and self._reading and not self.transport.is_closing():
            self._reading.cancel()
        backlog = max(len(self.conn.trailing_data[0]) - _OWN_BACKLOG, 0)
        growth, self._backlog = backlog - self._backlog, backlog
        self._crowd.backlog += growth
        if growth > 0 and self._crowd.backlog > _SHARED_BACKLOG:
            self._refuse(503, "Too many long headers and pipelined requests are waiting.")

    def _begin_request(self) -> bool:
        """Look at the head before h11 makes objects of it. False if there is nothing to parse."""
        self.flow.resume_reading()
        received, _ = self.conn.trailing_data
        if received.startswith((b"\r", b"\n")):  # RFC 9112 lets blank lines precede a request, and h11 does not.
            self.conn = h11.Connection(h11.SERVER, MAX_HEADER_BYTES)
            if received := received.lstrip(b"\r\n"):
                self.conn.receive_data(received)
        if received and not self._in_request:
            self._in_request = True
            self._close_after(self._crowd.patience + _GRACE_SECONDS)  # the route's own 408 comes first
        end = _END_OF_HEAD.search(received)
        length = end.start() if end else len(received)
        if length >= MAX_HEADER_BYTES or received.count(b"\n", 0, length) > MAX_HEADERS:
            self._refuse(431, f"The headers are over the limit of {MAX_HEADER_BYTES} bytes or {MAX_HEADERS} lines.")
            return False
        return True

    @property
    def has_whole_request(self) -> bool:
        return self.conn.their_state not in (h11.IDLE, h11.SEND_BODY)

    def on_response_complete(self) -> None:
        self._in_request, self._blocked_seconds = False, 0
        # Closing waits for the client to take the last bytes, which it may never do.
        self._close_after(self.timeout_keep_alive + self._crowd.patience)
        super().on_response_complete()

    def pause_writing(self) -> None:
        super().pause_writing()
        self._blocked_since = self.loop.time()
        self._writing = self.loop.call_later(max(self._crowd.patience - self._blocked_seconds, 0), self.transport.abort)

    def resume_writing(self) -> None:
        super().resume_writing()
        self._blocked_seconds += self.loop.time() - self._blocked_since
        if self._writing:
            self._writing.cancel()

    def shutdown(self) -> None:
        if self.cycle is None:  # just accepted: its request is on the way
            self._close_after(_GRACE_SECONDS)
        else:
            super().shutdown()

    def send_400_response(self, msg: str) -> None:
        self._refuse(400, msg)

    def _should_upgrade(self) -> bool:
        return False

    def _refuse(self, status: int, message: str) -> None:
        if self.conn.our_state in (h11.IDLE, h11.SEND_RESPONSE):  # no other reply has begun
            body = orjson.dumps({"error": message})
            lines = [f"HTTP/1.1 {status} {HTTPStatus(status).phrase}", "content-type: application/json"]
            lines += ["retry-after: 1"] * (status == 503) + ["connection: close", f"content-length: {len(body)}"]
            self.transport.write("\r\n".join([*lines, "", ""]).encode() + body)
        self.transport.close()
        self._close_after(_GRACE_SECONDS)

    def _close_after(self, seconds: float) -> None:
        if self._reading:
            self._reading.cancel()
        self._reading = self.loop.call_later(seconds, self.transport.abort)


class _Flow(FlowControl):
    """uvicorn resumes reading whenever a route asks for its body. Pipelined requests would then pile up."""

    def __init__(self, connection: Connection) -> None:
        super().__init__(connection.transport)
        self._connection = connection

    def resume_reading(self) -> None:
        if self.read_paused and not (self._connection.has_whole_request and self._connection.conn.trailing_data[0]):
            super().resume_reading()
