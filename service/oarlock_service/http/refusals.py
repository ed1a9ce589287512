"""Errors as replies."""

from collections.abc import Mapping

from fastapi import Request, Response
from starlette.exceptions import HTTPException
from starlette.types import Scope

from oarlock_service.errors import quote
from oarlock_service.http.replies import json_reply
from oarlock_service.protocols import paddlehub, paddlex

ENVELOPE = "oarlock.envelope"
"""Where a route of PaddleX leaves its envelope in the scope, so that an error has the request's logId too."""

_PADDLEX_PATHS = {"/health", *(f"/{route.name}" for route in paddlex.ROUTES)}
_HEADERS = {
    401: {"www-authenticate": "Bearer"},
    408: {"connection": "close"},
    429: {"retry-after": "1"},
    503: {"retry-after": "1"},
}


def refusal(scope: Scope, status: int, message: str, headers: Mapping[str, str] | None = None) -> Response:
    """In the form that the route's clients read."""
    headers = headers or _HEADERS.get(status)
    if scope["path"] in _PADDLEX_PATHS:
        body = (scope.get(ENVELOPE) or paddlex.Envelope()).failure(status, message)
        return json_reply(body, body["errorCode"], headers)
    if scope["path"].startswith("/predict/"):
        return json_reply(*paddlehub.failure(status, message), headers)
    return json_reply({"error": message}, status, headers)


async def refuse_route(request: Request, error: HTTPException) -> Response:
    message = f"{request.method} {quote(request.scope['path'])}: {error.detail.lower()}; /docs lists the routes"
    return refusal(request.scope, error.status_code, message, error.headers)
