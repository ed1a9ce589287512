"""A request over HTTP, as a route sees it."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeVar

from fastapi import Response
from starlette.requests import HTTPConnection
from starlette.types import Receive, Scope

from oarlock_service.core.request import Request
from oarlock_service.core.servable import Servable
from oarlock_service.http.body import Body, Limit
from oarlock_service.http.compression import compressed, reply_coding
from oarlock_service.http.replies import JSON, Part, StreamedReply, in_pieces
from oarlock_service.protocols.json_reader import parse_json
from oarlock_service.service import Service
from oarlock_service.sizes import KIB, MIB

T = TypeVar("T")

_MAX_WHOLE = 4 * MIB
"""A reply up to this size is made before it is sent, and so has a Content-Length."""


class Exchange:
    def __init__(self, service: Service, scope: Scope, receive: Receive) -> None:
        self.service = service
        self.headers = {name.decode("latin-1"): value.decode("latin-1") for name, value in scope["headers"]}
        self.request = Request(service.core, self.headers)
        self.body = Body(self.request, self.headers, receive)

    @staticmethod
    def of(connection: HTTPConnection) -> "Exchange":
        exchange: Exchange = connection.scope["oarlock.exchange"]
        return exchange

    def admit(self, path: Mapping[str, str]) -> Servable:
        return self.request.admit(path["name"], path.get("version"))

    @property
    def json_limit(self) -> Limit:
        remedy = "binary tensors may be larger, and are much faster; or raise --max-json-size"
        return Limit(self.service.settings.max_json_size, "the JSON", remedy)

    async def read_json(self, decode: Callable[[Any], T], default: bytes = b"") -> T:
        return await parse_json(self.request, await self.body.read(self.json_limit) or default, decode)

    async def reply(
        self, parts: Iterable[Part], media_type: str = JSON, headers: Mapping[str, str] | None = None
    ) -> Response:
        """A 200, compressed if the client asked for that. Parts in a list are sent from where they lie."""
        headers, pieces, first, size = dict(headers or {}), in_pieces(parts), [], 0
        if coding := reply_coding(self.headers.get("accept-encoding", "")):
            pieces = compressed(pieces, coding)
            headers |= {"content-encoding": coding, "vary": "accept-encoding"}
        elif isinstance(parts, list):
            headers["content-length"] = str(size := sum(map(len, parts)))
            self.request.keep_output(min(size, 640 * KIB))  # the pieces on their way to the socket
            return StreamedReply([], pieces, media_type, headers)
        with self.request.stage("encode"):
            async for piece in pieces:
                self.request.keep_output(len(piece))
                first.append(piece)
                if (size := size + len(piece)) > _MAX_WHOLE:
                    break
            else:
                headers["content-length"] = str(size)
        return StreamedReply(first, pieces, media_type, headers)
