"""The child's end of its socket to the server. A message is JSON, after its length.

server                              child
{job: "open", ...}             ->
                               <-   {read: [offset, length]}, answered with those bytes of the file
                               <-   {need: bytes}, answered with {} once the child's limit is that much higher
                               <-   {result: ...} or {refusal: message, over_limit: bool}
{job: "draw", ...}             ->
                               <-   the same; after a result, the RGB pixels and then {result: {}}
"""

import io
import json
import socket
import struct
from typing import Any

LENGTH = struct.Struct("<I")
OUT_OF_MEMORY = 3  # the child's exit status

Message = dict[str, Any]


def packed(message: Message) -> bytes:
    text = json.dumps(message).encode()
    return LENGTH.pack(len(text)) + text


class Link:
    def __init__(self, connection: socket.socket) -> None:
        self._connection = connection

    def send(self, **message: object) -> None:
        self.send_bytes(packed(message))

    def send_bytes(self, data: bytes | memoryview) -> None:
        self._connection.sendall(data)

    def receive(self) -> Message:
        (length,) = LENGTH.unpack(self._receive_bytes(LENGTH.size))
        message: Message = json.loads(self._receive_bytes(length))
        return message

    def need(self, nbytes: int) -> None:
        """Has the server reserve this much more, until the end of the job."""
        self.send(need=nbytes)
        self.receive()

    def read_file(self, offset: int, target: memoryview) -> None:
        self.send(read=[offset, len(target)])
        self._receive_into(target)

    def _receive_bytes(self, length: int) -> bytearray:
        data = bytearray(length)
        self._receive_into(memoryview(data))
        return data

    def _receive_into(self, target: memoryview) -> None:
        while target:
            if not (count := self._connection.recv_into(target)):
                raise SystemExit  # The server has gone.
            target = target[count:]


class SeekableFile(io.RawIOBase):
    """A binary file of known length, for a subclass to fill the reads of."""

    def __init__(self, length: int) -> None:
        self.length, self._position = length, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = max(0, offset + (0, self._position, self.length)[whence])
        return self._position

    def read(self, size: int = -1) -> bytes:
        """The base class would allocate whatever size a damaged header asks for."""
        left = max(0, self.length - self._position)
        return super().read(left if size < 0 else min(size, left)) or b""

    def readinto(self, buffer: Any) -> int:
        target = memoryview(buffer).cast("B")[: max(0, self.length - self._position)]
        self._fill(self._position, target)
        self._position += len(target)
        return len(target)

    def _fill(self, offset: int, target: memoryview) -> None:
        raise NotImplementedError


class ServersFile(SeekableFile):
    """The upload, which stays in the server's memory: a long document is not held twice."""

    def __init__(self, link: Link, length: int) -> None:
        super().__init__(length)
        self._link = link

    def _fill(self, offset: int, target: memoryview) -> None:
        self._link.read_file(offset, target)
