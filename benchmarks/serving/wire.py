"""A client and a server that only move bytes, to tell the cost of a server from that of its client and the kernel."""

import multiprocessing
import re
import socket
from collections.abc import Iterator
from contextlib import contextmanager

from benchmarks.serving.traffic import Request


class Wire:
    """Calling it sends its one request, and gives the whole reply."""

    def __init__(self, port: int, request: Request) -> None:
        body = b"".join(request.parts)
        headers = {"Host": "localhost", "Content-Length": len(body), **request.headers}
        lines = [f"POST /v2/models/{request.model}/infer HTTP/1.1", *(f"{k}: {v}" for k, v in headers.items())]
        self.request = "\r\n".join([*lines, "", ""]).encode() + body
        self._socket = socket.create_connection(("127.0.0.1", port))
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._reply = memoryview(bytearray(len(self.request)))  # a detector's map is smaller than its picture

    def __call__(self) -> memoryview:
        self._socket.sendall(self.request)
        received = self._socket.recv_into(self._reply)
        head = re.match(rb"HTTP/1.1 200 .*?\ncontent-length: (\d+).*?\r\n\r\n", self._reply[:received], re.DOTALL)
        if not head:
            raise SystemExit(f"the server answered {bytes(self._reply[:200])!r}")
        end = head.end() + int(head[1])
        if received < end:
            self._socket.recv_into(self._reply[received:end], flags=socket.MSG_WAITALL)
        return self._reply[:end]

    def close(self) -> None:
        self._socket.close()


@contextmanager
def idle_server(request_bytes: int, reply: memoryview) -> Iterator[int]:
    """The port of a process that answers each request of one connection with the same reply."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        arguments = listener, request_bytes, bytes(reply)
        (process := multiprocessing.get_context("spawn").Process(target=_answer, args=arguments)).start()
        try:
            yield listener.getsockname()[1]
        finally:
            process.kill()
            process.join()


def _answer(listener: socket.socket, request_bytes: int, reply: bytes) -> None:
    connection, request = listener.accept()[0], bytearray(request_bytes)
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    while connection.recv_into(request, flags=socket.MSG_WAITALL):
        connection.sendall(reply)
