"""The listening socket.

uvloop's own accepts one connection in each turn of the loop. In a burst, a probe would then wait in the backlog while
the bodies of all the requests before it were read. And at the end, whoever was left in the backlog would be reset.
"""

import asyncio
import socket
from collections.abc import Callable
from contextlib import suppress
from ssl import SSLContext

from oarlock import OarlockError
from oarlock_service.logs import log

_BACKLOG = 2048
_RETRY_SECONDS = 0.5


class Listener:
    def __init__(self, host: str, port: int, tls: SSLContext | None, max_handshakes: int) -> None:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        try:
            self._socket = socket.create_server(
                (host, port), family=family, backlog=_BACKLOG, dualstack_ipv6=host == "::"
            )
        except (OSError, ValueError, TypeError) as error:
            raise OarlockError(f"cannot listen on {host}:{port}: {error}; choose another --host or --port") from None
        self._socket.setblocking(False)
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # accepted sockets inherit it
        self._tls, self._max_handshakes = tls, max_handshakes
        self._connecting: dict[asyncio.Task[None], socket.socket] = {}  # from the earliest
        self._retry: asyncio.TimerHandle | None = None

    @property
    def url(self) -> str:
        """As a client on this machine would write it."""
        host, port, *_ = self._socket.getsockname()
        host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
        return f"{'https' if self._tls else 'http'}://{f'[{host}]' if ':' in host else host}:{port}"

    def start(self, new_protocol: Callable[[], asyncio.Protocol]) -> None:
        self._new_protocol = new_protocol
        asyncio.get_running_loop().add_reader(self._socket, self._accept_all)

    async def close(self, handshake_seconds: float) -> None:
        asyncio.get_running_loop().remove_reader(self._socket)
        self._accept_all()
        self._socket.close()
        if self._retry:
            self._retry.cancel()
        if self._connecting:
            await asyncio.wait(self._connecting, timeout=handshake_seconds)

    def _accept_all(self) -> None:
        loop = asyncio.get_running_loop()
        for _ in range(_BACKLOG):
            try:
                accepted, _ = self._socket.accept()
            except (BlockingIOError, ConnectionAbortedError):
                return
            except OSError as error:  # out of file descriptors, most likely, and the socket stays readable
                log.warning("cannot accept connections for now: %s", error)
                loop.remove_reader(self._socket)
                self._retry = loop.call_later(_RETRY_SECONDS, self.start, self._new_protocol)
                return
            task = loop.create_task(self._connect(accepted))
            self._connecting[task] = accepted
            task.add_done_callback(lambda done: self._connecting.pop(done, None))
            if self._tls and len(self._connecting) > self._max_handshakes:
                self._end_earliest_handshake()

    def _end_earliest_handshake(self) -> None:
        """Until its handshake is over, a connection is outside the count of connections."""
        with suppress(OSError):
            self._connecting.pop(next(iter(self._connecting))).shutdown(socket.SHUT_RDWR)

    async def _connect(self, accepted: socket.socket) -> None:
        with suppress(OSError):  # a failed TLS handshake, or a client that has left already
            await asyncio.get_running_loop().connect_accepted_socket(self._new_protocol, accepted, ssl=self._tls)
