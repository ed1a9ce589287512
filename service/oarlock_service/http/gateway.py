"""What happens around every route: the key, the request's life, errors, the reply's headers and the log."""

import time

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from oarlock_service.errors import DisconnectedError
from oarlock_service.http.access import needs_key
from oarlock_service.http.exchange import Exchange
from oarlock_service.http.refusals import refusal
from oarlock_service.service import Service


class Gateway:
    def __init__(self, app: ASGIApp, service: Service) -> None:
        self._app, self._service = app, service

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        exchange = Exchange(self._service, scope, receive)
        # Some balancers probe with HEAD, and uvicorn leaves out the body.
        scope = {**scope, "method": scope["method"].replace("HEAD", "GET"), "oarlock.exchange": exchange}
        reply = _Reply(exchange, scope, send)
        with exchange.request as request:
            try:
                if needs_key(scope["method"], scope["path"]):
                    self._service.authorize(exchange.headers)
                async with request.cancellable():
                    await self._app(scope, exchange.body.receive, reply.send)
            except Exception as error:
                status, reply.problem = request.explain(error)
                request.counts_as = status
                if not reply.status:
                    await refusal(scope, status, reply.problem)(scope, receive, reply.send)
                elif isinstance(error, DisconnectedError):
                    reply.record(status)
                else:
                    reply.record(status)
                    raise  # uvicorn then breaks the connection off, so that the client sees that the reply is not whole
            finally:
                exchange.body.close()
        if reply.held_open:
            await exchange.body.discard()
            await send({"type": "http.response.body"})


class _Reply:
    def __init__(self, exchange: Exchange, scope: Scope, send: Send) -> None:
        self._exchange, self._request, self._scope, self._send = exchange, exchange.request, scope, send
        self.status = 0
        self.problem = ""
        self.held_open = False
        """The reply is out in full, but the exchange must not end before the rest of the request has been read."""

    async def send(self, message: Message) -> None:
        is_last = message["type"] == "http.response.body" and not message.get("more_body")
        if message["type"] == "http.response.start":
            self.status = message["status"]
            self._request.set_timeout(None)
            message["headers"] = [*message.get("headers", ()), *self._headers()]
        elif is_last and not self._exchange.body.complete:
            message["more_body"] = self.held_open = True
        await self._send(message)
        if is_last:
            self.record(self.status)

    def record(self, status: int) -> None:
        self._request.record(status, self.problem, method=self._scope["method"], path=self._scope["path"][:200])

    def _headers(self) -> list[tuple[bytes, bytes]]:
        stopwatch, body = self._request.stopwatch, self._exchange.body
        times = [*stopwatch.stages.items(), ("total", time.monotonic() - stopwatch.started)]
        headers = [
            (b"x-request-id", self._request.id.encode()),
            (b"server-timing", ", ".join(f"{stage};dur={spent * 1000:.3f}" for stage, spent in times).encode()),
            (b"x-content-type-options", b"nosniff"),
        ]
        if self._exchange.service.draining or body.awaits_invitation or body.is_ambiguous:
            headers.append((b"connection", b"close"))
        return headers
