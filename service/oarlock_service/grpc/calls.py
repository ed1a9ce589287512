"""What happens around every call: the key, the request's life, its deadline, errors and the log."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any

from grpc import StatusCode

from oarlock import InputError, TooLargeError
from oarlock.model import DeadlineError
from oarlock_service.core.request import Request
from oarlock_service.errors import SlowClientError
from oarlock_service.grpc.intake import Intake
from oarlock_service.protocols.v2_protobuf import parse
from oarlock_service.service import Service
from oarlock_service.sizes import KIB

_CODES = {
    400: StatusCode.INVALID_ARGUMENT,
    401: StatusCode.UNAUTHENTICATED,
    403: StatusCode.PERMISSION_DENIED,
    404: StatusCode.NOT_FOUND,
    408: StatusCode.DEADLINE_EXCEEDED,
    413: StatusCode.RESOURCE_EXHAUSTED,
    429: StatusCode.UNAVAILABLE,
    501: StatusCode.UNIMPLEMENTED,
    503: StatusCode.UNAVAILABLE,
}
_MAX_SMALL_MESSAGE = 16 * KIB
_MAX_DETAILS = 1500  # characters, which clients take only within their limit on headers

Failure = tuple[StatusCode, str]


class GrpcCall:
    """One request over gRPC: a whole call, or one message of a stream."""

    def __init__(self, service: Service, intake: Intake, method: str, context: Any) -> None:
        self.service, self.intake, self._method, self.context = service, intake, method, context
        self.headers = {name: value for name, value in context.invocation_metadata() if isinstance(value, str)}
        self.request = Request(service.core, self.headers)

    def another(self) -> "GrpcCall":
        return GrpcCall(self.service, self.intake, self._method, self.context)

    async def receive(self, is_small: bool = False) -> bytes:
        with self.request.stage("receive"):
            data = await self.intake.one(self.request, self.context, is_small)
        if data is None:
            raise InputError("the call has no message")
        return data

    async def receive_small(self, kind: str) -> Any:
        if len(data := await self.receive(is_small=True)) > _MAX_SMALL_MESSAGE:
            raise TooLargeError(f"the message is over the limit of {_MAX_SMALL_MESSAGE} bytes")
        return parse(kind, data)

    async def send(self, message: Any) -> None:
        """Returns once the client has taken it, so that it stays counted until then."""
        self.request.set_timeout(None)
        try:
            async with asyncio.timeout(seconds := self.request.limits.body_timeout):
                await self.context.write(message.SerializeToString())
        except TimeoutError:
            raise SlowClientError(f"the reply was not taken within {seconds:g} s (--body-timeout)") from None

    async def attempt(self, work: Callable[["GrpcCall"], Awaitable[None]]) -> Failure | None:
        """gRPC cancels this when the client leaves, and when the call's deadline passes."""
        status, problem, code = 200, "", None
        try:
            async with self.request.cancellable():
                await work(self)
        except asyncio.CancelledError:
            is_late = (remaining := self.context.time_remaining()) is not None and remaining < 0.01
            status, problem = (503, "the call's deadline passed") if is_late else (499, "the client left")
            raise
        except Exception as error:
            status, problem = self.request.explain(error)
            code = _CODES.get(408 if isinstance(error, DeadlineError) else status, StatusCode.INTERNAL)
        finally:
            self.request.record(status, problem, method=self._method)
        return code and (code, problem[:_MAX_DETAILS])
