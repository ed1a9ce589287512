"""The connection to the server under test."""

import asyncio
import ssl
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, AsyncExitStack, suppress
from pathlib import Path
from typing import NamedTuple, Self

import aiohttp
import orjson
from pydantic import BaseModel, ValidationError
from yarl import URL

from oarlock.errors import OarlockError
from oarlock_service.loadtest.bodies import JSON_LENGTH, Chunk, Request
from oarlock_service.loadtest.errors import LoadTestError
from oarlock_service.loadtest.plan import Plan
from oarlock_service.loadtest.shapes import Input
from oarlock_service.settings import Settings

OPEN_LOOP_CONNECTIONS = 512  # further requests wait for one of these, and the wait counts as latency
SMALL_BODY = 32 * 1024  # goes out in one write; a larger one is streamed, never assembled
LOOKUP_SECONDS = 10


class Reply(NamedTuple):
    failure: str | None  # its cause: "HTTP 503", "timeout", ...
    body: bytes = b""
    json_length: str | None = None

    @property
    def message(self) -> str:
        """What the server, or the system, said about a failure."""
        with suppress(orjson.JSONDecodeError, TypeError, KeyError):
            return plain(str(orjson.loads(self.body)["error"]))
        return plain(self.body[:1000].decode(errors="replace"))


class ServerInfo(BaseModel):
    name: str = ""
    version: str = ""
    extensions: list[str] = []


class _Metadata(BaseModel):
    inputs: list[Input] | None = None


def plain(text: str) -> str:
    """Someone else's text as one short line that cannot steer a terminal."""
    return "".join(character if character.isprintable() else " " for character in text[:400]).strip()


class Client:
    def __init__(self, plan: Plan) -> None:
        assert plan.url and plan.model
        self._plan, self._model = plan, plan.model
        self.url = _parse_url(plan.url)
        self.metrics_url = _parse_url(plan.metrics_url) if plan.metrics_url else self.url / "metrics"
        self._route = self._model_url("v1", "image") if plan.pictures else self._model_url("v2", "infer")
        self._tls = _trusting(plan.ca_file) if plan.ca_file else True
        try:
            key = Settings(api_key_file=plan.api_key_file).read_api_key()
        except OarlockError as error:
            raise LoadTestError(str(error)) from None
        self._authorization = {"Authorization": f"Bearer {key}"} if key else {}
        self._sessions = AsyncExitStack()

    async def __aenter__(self) -> Self:
        connections = OPEN_LOOP_CONNECTIONS if self._plan.rate else 0
        self._load = await self._session(limit=connections, force_close=self._plan.new_connections)
        self._lookups = await self._session()  # apart, so that they never wait behind the load
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._sessions.aclose()

    async def send(self, request: Request) -> Reply:
        try:
            body = b"".join(request.chunks()) if request.length <= SMALL_BODY else _stream(request)
        except OSError as error:  # a picture that was removed during the test
            return Reply("unreadable file", str(error).encode(errors="replace"))
        headers = {**request.headers, **self._authorization, "Content-Length": str(request.length)}
        post = self._load.post(self._route, data=body, headers=headers, allow_redirects=False)
        return await _reply(post, self._plan.timeout)

    async def get(self, url: URL) -> Reply:
        headers = self._authorization if url.origin() == self.url.origin() else {}
        get = self._lookups.get(url, headers=headers, allow_redirects=False)
        return await _reply(get, min(self._plan.timeout, LOOKUP_SECONDS))

    async def server_info(self) -> ServerInfo:
        reply = await self.get(self.url / "v2")
        if reply.failure and not reply.failure.startswith("HTTP"):
            raise LoadTestError(f"cannot reach {self.url}: {explain(reply)}")
        with suppress(ValidationError):
            return ServerInfo.model_validate_json(reply.body)
        return ServerInfo()  # a gateway may let only the models' routes through

    async def model_inputs(self) -> list[Input]:
        reply = await self.get(self._model_url("v2"))
        if reply.failure:
            raise LoadTestError(f"cannot read the metadata of model {self._model!r}: {explain(reply)}")
        try:
            return _Metadata.model_validate_json(reply.body).inputs or []
        except ValidationError:
            raise LoadTestError(f"{self._model_url('v2')} did not answer with Open Inference v2 metadata") from None

    def _model_url(self, protocol: str, *rest: str) -> URL:
        return self.url.joinpath(protocol, "models", self._model.strip("/"), *rest)

    async def _session(self, limit: int = 0, force_close: bool = False) -> aiohttp.ClientSession:
        session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=limit, force_close=force_close, ssl=self._tls),
            timeout=aiohttp.ClientTimeout(),
            cookie_jar=aiohttp.DummyCookieJar(),
            skip_auto_headers=["Accept-Encoding"],  # compression would be timed as the model's work
            read_bufsize=2**20,
        )
        return await self._sessions.enter_async_context(session)


def explain(reply: Reply) -> str:
    hint = "; give the key with --api-key-file or OARLOCK_API_KEY" if reply.failure == "HTTP 401" else ""
    return ": ".join(filter(None, [reply.failure, reply.message])) + hint


async def _reply(exchange: AbstractAsyncContextManager[aiohttp.ClientResponse], seconds: float) -> Reply:
    try:
        async with asyncio.timeout(seconds), exchange as response:
            failure = None if response.status == 200 else f"HTTP {response.status}"
            return Reply(failure, await response.read(), response.headers.get(JSON_LENGTH))
    except TimeoutError:
        return Reply("timeout", f"no answer in {seconds:g} s".encode())
    except aiohttp.ClientConnectorCertificateError as error:
        return Reply("untrusted certificate", f"{error.certificate_error}; see --ca-file".encode())
    except aiohttp.ClientConnectorError as error:
        return Reply("no connection", str(error.os_error).encode())
    except (aiohttp.ClientError, OSError) as error:
        return Reply("connection lost", str(error).encode(errors="replace"))


async def _stream(request: Request) -> AsyncIterator[Chunk]:
    for chunk in request.chunks():
        yield chunk


def _parse_url(text: str) -> URL:
    with suppress(ValueError):
        url = URL(text.strip() if "://" in text else f"http://{text.strip()}")
        if url.user or url.password:
            raise LoadTestError("a password in the URL would be written to the result; use --api-key-file")
        if url.scheme in ("http", "https") and url.host and url.port:
            return url.with_path(url.path.rstrip("/").removesuffix("/v2"))
    raise LoadTestError(f"{text!r} is not a URL such as http://127.0.0.1:8000")


def _trusting(certificates: Path) -> ssl.SSLContext:
    try:
        return ssl.create_default_context(cafile=certificates)
    except ssl.SSLError:
        raise LoadTestError(f"{certificates} holds no PEM certificate") from None
