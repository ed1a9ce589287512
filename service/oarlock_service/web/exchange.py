"""One request, as a route sees it."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any, TypeVar

from fastapi import Request, Response
from starlette.types import Receive, Scope

from oarlock_service import metrics
from oarlock_service.memory import Claim
from oarlock_service.protocol.json_reader import read_json
from oarlock_service.protocol.tensors import Tensors
from oarlock_service.repository.model import Model
from oarlock_service.scheduling.jobs import Runner
from oarlock_service.service import Service
from oarlock_service.sizes import KIB
from oarlock_service.trace import Trace
from oarlock_service.web.body import Body, Limit
from oarlock_service.web.compression import compress, reply_coding
from oarlock_service.web.replies import JSON, PartsReply

T = TypeVar("T")

_QUICK_JSON = 64 * KIB  # about half a millisecond: no more than the trip to another thread is worth
_BYTES_PER_NUMBER = 16  # while parsing: once in its piece and once in the whole array


class Exchange:
    """What it takes (models, memory) is given back when the reply has been sent, whatever happens."""

    def __init__(self, service: Service, scope: Scope, receive: Receive) -> None:
        self.service = service
        self.headers = {name.decode("latin-1"): value.decode("latin-1") for name, value in scope["headers"]}
        self.claim = Claim(service.budget)
        self.body = Body(service, self.headers, receive, self.claim)
        self.trace = Trace(abandoned=self.body.left)
        self.model: Model | None = None
        self.model_label: str | None = None
        """Set for inference requests, which are the ones that metrics count. Empty if there is no such model."""
        self._scope = scope
        self._cleanup = ExitStack()
        self._cleanup.callback(self.claim.release)
        scope["oarlock.exchange"] = self

    @staticmethod
    def of(request: Request) -> "Exchange":
        exchange: Exchange = request.scope["oarlock.exchange"]
        return exchange

    def close(self) -> None:
        self._cleanup.close()
        del self._scope["oarlock.exchange"]

    def begin_inference(self) -> Model:
        """The model that the path names. Call it before reading the body, so that a refusal comes early."""
        name, version = self._scope["path_params"]["name"], self._scope["path_params"].get("version")
        self.model_label = name if self.service.repository.knows(name) else ""
        metrics.IN_FLIGHT.inc()
        self._cleanup.callback(metrics.IN_FLIGHT.dec)
        self.model = self.keep(name, version)
        self.service.scheduler.queue.require_room(name)
        return self.model

    def keep(self, name: str, version: str | None = None) -> Model:
        """A model that stays loaded for this request."""
        model = self.service.repository.get(name, version)
        model.acquire()
        self._cleanup.callback(model.release)
        return model

    async def run(self, model: Model, inputs: Tensors) -> Tensors:
        return await self.service.scheduler.run(model, inputs, self.trace, self.claim)

    async def run_errand(self, model: Model, work: Callable[[Runner], T]) -> T:
        return await self.service.scheduler.run_errand(model, work, self.trace, self.claim)

    async def off_loop(self, work: Callable[..., T], *arguments: Any) -> T:
        """For work that lets go of the GIL, such as compression."""
        return await asyncio.get_running_loop().run_in_executor(self.service.codecs, work, *arguments)

    async def json_work(self, nbytes: int, work: Callable[[], T]) -> T:
        """Read or write about `nbytes` of JSON: at once if that is little, otherwise on the parser's thread."""
        if nbytes <= _QUICK_JSON:
            return work()
        return await asyncio.get_running_loop().run_in_executor(self.service.parser, work)

    @property
    def json_limit(self) -> Limit:
        remedy = "binary tensors may be larger, and are much faster; or raise --max-json-size"
        return Limit(self.service.settings.max_json_size, "the JSON", remedy)

    async def parse(self, text: bytes | bytearray, decode: Callable[[Any], T]) -> T:
        """The decode stage of a request with tensors in its JSON."""
        with self.trace.stage("decode"):
            if len(text) > _QUICK_JSON:
                commas = await self.json_work(len(text), partial(_count_commas, text))
                self.claim.reserve(commas * _BYTES_PER_NUMBER)
            depth = self.service.settings.max_json_depth
            return await self.json_work(len(text), lambda: decode(read_json(text, depth)))

    async def reply(
        self, parts: Sequence[bytes | memoryview], media_type: str = JSON, headers: Mapping[str, str] | None = None
    ) -> Response:
        """A 200, compressed if the client asked for that."""
        headers = headers or {}
        if coding := reply_coding(self.headers.get("accept-encoding", "")):
            parts = [await self.off_loop(compress, parts, coding)]
            headers = {**headers, "content-encoding": coding, "vary": "accept-encoding"}
        return PartsReply(parts, media_type, headers)


def _count_commas(text: bytes | bytearray) -> int:
    """In steps, between which other threads get the GIL."""
    return sum(text.count(b",", start, start + _QUICK_JSON) for start in range(0, len(text), _QUICK_JSON))
