"""Reply bodies."""

from collections.abc import AsyncIterator, Iterable, Iterator, Mapping
from typing import Any

import orjson
from fastapi import Response
from starlette.types import Receive, Scope, Send

from oarlock_service.http.pacing import PIECE, pace

JSON = "application/json"  # exactly: with a charset, KServe's client no longer finds an error's text
BINARY = "application/octet-stream"

Part = bytes | bytearray | memoryview


def json_reply(value: Any, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    return Response(orjson.dumps(value), status, headers, JSON)


async def in_pieces(parts: Iterable[Part]) -> AsyncIterator[Part]:
    """Small parts joined and large ones cut, with a pause between the pieces."""
    for count, piece in enumerate(_recut(parts)):
        if count:
            await pace()
        yield piece


def _recut(parts: Iterable[Part]) -> Iterator[Part]:
    pending = bytearray()
    for part in parts:
        for start in range(0, len(part), PIECE):
            piece = memoryview(part)[start : start + PIECE]
            if len(piece) == PIECE and not pending:
                yield piece
                continue
            pending += piece
            if len(pending) >= PIECE // 4:
                yield pending
                pending = bytearray()
    if pending:
        yield pending


class StreamedReply(Response):
    """Each piece is made only once the client has taken those before it."""

    def __init__(
        self, first: list[Part], rest: AsyncIterator[Part], media_type: str, headers: Mapping[str, str]
    ) -> None:
        self._first, self._rest = first, rest
        self.status_code, self.media_type, self.background = 200, media_type, None
        self.init_headers(headers)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await send({"type": "http.response.start", "status": self.status_code, "headers": self.raw_headers})
        for piece in self._first:
            await send({"type": "http.response.body", "body": piece, "more_body": True})
        async for piece in self._rest:
            await send({"type": "http.response.body", "body": piece, "more_body": True})
        await send({"type": "http.response.body"})
