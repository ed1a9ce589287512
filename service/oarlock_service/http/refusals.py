"""Errors as replies."""

from collections.abc import Mapping

from fastapi import Request, Response
from starlette.exceptions import HTTPException

from oarlock_service.errors import quote
from oarlock_service.http.replies import json_reply

_HEADERS = {
    401: {"www-authenticate": "Bearer"},
    408: {"connection": "close"},
    429: {"retry-after": "1"},
    503: {"retry-after": "1"},
}


def refusal(status: int, message: str, headers: Mapping[str, str] | None = None) -> Response:
    return json_reply({"error": message}, status, headers or _HEADERS.get(status))


async def refuse_route(request: Request, error: HTTPException) -> Response:
    route = f"{request.method} {quote(request.scope['path'])}"
    return refusal(error.status_code, f"{route}: {error.detail.lower()}; /docs lists the routes", error.headers)
