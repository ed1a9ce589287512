"""The HTTP status of each error."""

from collections.abc import Mapping

from fastapi import Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from oarlock.errors import BusyError, DeadlineError, DeviceError, InputError, ModelError, TooLargeError
from oarlock_service import errors
from oarlock_service.errors import quote
from oarlock_service.web.replies import json_reply

_STATUSES: dict[type, int] = {
    InputError: 400,
    ModelError: 400,
    errors.UnauthorizedError: 401,
    errors.ForbiddenError: 403,
    errors.NotFoundError: 404,
    errors.SlowClientError: 408,
    TooLargeError: 413,
    errors.EncodingError: 415,
    errors.QueueFullError: 429,
    errors.DisconnectedError: 499,  # nginx's code for it; only logs and metrics see it
    errors.UnsupportedError: 501,
    errors.UnavailableError: 503,
    BusyError: 503,
    DeadlineError: 503,
    DeviceError: 503,
    MemoryError: 503,
}
_HEADERS = {
    401: {"www-authenticate": "Bearer"},
    408: {"connection": "close"},
    429: {"retry-after": "1"},
    503: {"retry-after": "1"},
}


def status_of(error: Exception) -> int:
    return next((_STATUSES[kind] for kind in type(error).__mro__ if kind in _STATUSES), 500)


def refusal(status: int, message: str, headers: Mapping[str, str] | None = None) -> Response:
    text = message.encode(errors="backslashreplace").decode()  # a file name may hold surrogates
    return json_reply({"error": text}, status, headers or _HEADERS.get(status))


async def refuse_route(request: Request, error: HTTPException) -> Response:
    route = f"{request.method} {quote(request.scope['path'])}"
    return refusal(error.status_code, f"{route}: {error.detail.lower()}; /docs lists the routes", error.headers)


async def refuse_parameters(_: Request, error: RequestValidationError) -> Response:
    first = error.errors()[0]
    problem = first["msg"].replace("Input should", "should")
    return refusal(400, f"{first['loc'][-1]}: {problem}; got {quote(first.get('input'))}")
