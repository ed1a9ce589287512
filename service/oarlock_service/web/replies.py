"""Reply bodies."""

from collections.abc import Mapping, Sequence
from typing import Any

import orjson
from fastapi import Response
from starlette.types import Receive, Scope, Send

from oarlock_service.sizes import KIB

JSON = "application/json"  # exactly: with a charset, KServe's client no longer finds an error's text
BINARY = "application/octet-stream"

_WORTH_JOINING = 64 * KIB


def json_reply(value: Any, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    return Response(orjson.dumps(value), status, headers, JSON)


class PartsReply(Response):
    """Sends tensors from where they lie."""

    def __init__(self, parts: Sequence[bytes | memoryview], media_type: str, headers: Mapping[str, str]) -> None:
        length = sum(map(len, parts))
        super().__init__(headers={**headers, "content-length": str(length)}, media_type=media_type)
        # The last, empty part waits for the client to take the others, and so the request's memory stays counted.
        self._parts = [b"".join(parts)] if length <= _WORTH_JOINING else [*parts, b""]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await send({"type": "http.response.start", "status": self.status_code, "headers": self.raw_headers})
        for count, part in enumerate(self._parts, 1):
            await send({"type": "http.response.body", "body": part, "more_body": count < len(self._parts)})
