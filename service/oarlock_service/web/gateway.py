"""What happens around every route: the key, errors, the reply's headers, metrics and the log."""

import logging
import random
import re
import time

from fastapi import APIRouter, Request
from fastapi.routing import APIRoute
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from oarlock_service import metrics
from oarlock_service.logs import fields, log
from oarlock_service.service import Service
from oarlock_service.web.access import authorize
from oarlock_service.web.exchange import Exchange
from oarlock_service.web.refusals import refusal, status_of

_REQUEST_ID = re.compile(r"[\w.:/+=-]{1,128}", re.ASCII)


class Gateway:
    """`direct` routes take only a Request, and skip FastAPI, which would cost as much as a small model."""

    def __init__(self, app: ASGIApp, service: Service, direct: APIRouter) -> None:
        self._app, self._service = app, service
        self._direct = [route for route in direct.routes if isinstance(route, APIRoute)]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["method"] == "HEAD":  # some balancers probe with it; uvicorn leaves out the body
            scope = {**scope, "method": "GET"}
        exchange = Exchange(self._service, scope, receive)
        reply = _Reply(exchange, scope, send)
        try:
            try:
                if self._service.api_key:
                    authorize(self._service.api_key, scope["method"], scope["path"], exchange.headers)
                await self._route(scope, exchange.body.receive, reply.send)
            except Exception as error:
                if reply.started:
                    raise
                await refusal(*reply.explain(error))(scope, receive, reply.send)
        finally:
            exchange.close()
        if reply.held_open:
            await exchange.body.discard()
            await send({"type": "http.response.body"})

    async def _route(self, scope: Scope, receive: Receive, send: Send) -> None:
        for route in self._direct:
            if {scope["method"]} == route.methods and (match := route.path_regex.match(scope["path"])):
                scope["path_params"] = match.groupdict()
                response = await route.endpoint(Request(scope))
                await response(scope, receive, send)
                return
        await self._app(scope, receive, send)


class _Reply:
    def __init__(self, exchange: Exchange, scope: Scope, send: Send) -> None:
        self._exchange, self._scope, self._send = exchange, scope, send
        given = exchange.headers.get("x-request-id", "")
        self._id = given if _REQUEST_ID.fullmatch(given) else f"{random.getrandbits(64):016x}"
        self._problem = ""
        self._unrecorded: tuple[int, float] | None = None
        self.started = False
        self.held_open = False
        """The reply is out in full, but the exchange must not end before the rest of the request has been read."""

    def explain(self, error: Exception) -> tuple[int, str]:
        status, self._problem = status_of(error), str(error) or "the server is out of memory"
        if status == 500:
            log.error("request failed", exc_info=error, extra=fields(request_id=self._id))
            self._problem = f"internal error; the server's log has the details under request id {self._id}"
        # The frames hold the request's tensors, in a cycle through the future that carried the error.
        error.__traceback__ = error.__context__ = error.__cause__ = None
        return status, self._problem

    async def send(self, message: Message) -> None:
        if message["type"] == "http.response.start":
            self.started = True
            seconds = time.monotonic() - self._exchange.trace.started
            message["headers"] = [*message.get("headers", ()), *self._headers(seconds)]
            self._unrecorded = message["status"], seconds
        elif not message.get("more_body") and not self._exchange.body.complete:
            message["more_body"] = self.held_open = True
        await self._send(message)
        # While the client reads the reply, but before the loop can get to a scrape that it might send next.
        if self._unrecorded and message["type"] == "http.response.body":
            self._record(*self._unrecorded)
            self._unrecorded = None

    def _headers(self, seconds: float) -> list[tuple[bytes, bytes]]:
        times = [*self._exchange.trace.stages.items(), ("total", seconds)]
        headers = [
            (b"x-request-id", self._id.encode()),
            (b"server-timing", ", ".join(f"{stage};dur={spent * 1000:.3f}" for stage, spent in times).encode()),
            (b"x-content-type-options", b"nosniff"),
        ]
        if self._exchange.service.draining or self._exchange.body.awaits_invitation:
            headers.append((b"connection", b"close"))
        return headers

    def _record(self, status: int, seconds: float) -> None:
        exchange = self._exchange
        if exchange.model_label is not None:
            metrics.count_request(exchange.model_label, status, seconds, exchange.trace)
        if exchange.model:
            exchange.model.statistics.add_request(status == 200, seconds, exchange.trace.stages)
        level = logging.INFO if self._problem else logging.DEBUG
        if log.isEnabledFor(level):
            request = {"method": self._scope["method"], "path": self._scope["path"][:200], "request_id": self._id}
            outcome = {"error": self._problem} if self._problem else {}
            log.log(level, "request", extra=fields(status=status, **request, ms=round(seconds * 1000, 2), **outcome))
