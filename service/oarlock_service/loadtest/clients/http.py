"""Open Inference v2 and Oarlock's image route, over HTTP."""

import asyncio
import json
import ssl
from collections.abc import AsyncIterator, Iterable, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import aiohttp
import numpy as np
import orjson
from numpy.typing import NDArray
from pydantic import BaseModel, ValidationError
from yarl import URL

from oarlock_service.loadtest.clients.base import (
    KEY_HINT,
    LOOKUP_SECONDS,
    QueryFailure,
    ServerAnswer,
    ServerInfo,
    authorization,
)
from oarlock_service.loadtest.errors import LoadTestError
from oarlock_service.loadtest.options import LoadTestOptions
from oarlock_service.loadtest.queries import DTYPES, Piece, Query, QueryTensor
from oarlock_service.loadtest.shapes import DeclaredInput
from oarlock_service.loadtest.text import plain

JSON_LENGTH = "Inference-Header-Content-Length"
OPEN_LOOP_CONNECTIONS = 512  # further requests wait for one of these, and the wait counts as latency
SMALL_BODY = 32 * 1024  # goes out in one write; a larger one is streamed, never assembled


class HttpContent(NamedTuple):
    body: bytes
    json_length: str | None = None


class _ServerMetadata(BaseModel):
    name: str = ""
    version: str = ""
    extensions: list[str] = []


class _ModelMetadata(BaseModel):
    inputs: list[DeclaredInput] | None = None


@asynccontextmanager
async def connect(url: URL, options: LoadTestOptions) -> AsyncIterator["HttpClient"]:
    limit = OPEN_LOOP_CONNECTIONS if options.rate else 0
    # Look-ups have connections of their own, so that they never wait behind the load.
    async with open_connections(options, limit, options.new_connections) as load, open_connections(options) as lookups:
        yield HttpClient(url, options, load, lookups)


class HttpClient:
    def __init__(
        self, url: URL, options: LoadTestOptions, load: aiohttp.ClientSession, lookups: aiohttp.ClientSession
    ) -> None:
        assert options.model
        self.url = url
        self.metrics_url: URL | None = url / "metrics"
        self._options, self._load, self._lookups = options, load, lookups
        self._model_url = url.joinpath("v2", "models", options.model.strip("/"))
        self._infer_url = self._model_url / "infer"
        self._image_url = url.joinpath("v1", "models", options.model.strip("/"), "image")
        self._authorization = authorization(options)

    async def server_info(self) -> ServerInfo:
        failure, content = await look_up(self._lookups, self.url / "v2", self._authorization)
        if failure and failure.kind == "no answer":
            raise LoadTestError(f"cannot reach {self.url}: {failure}")
        server = _ServerMetadata()  # a gateway may let only the models' routes through
        with suppress(ValidationError):
            server = _ServerMetadata.model_validate_json(content.body)
        encoding = self._options.encoding
        binary = "binary_tensor_data" in server.extensions if encoding == "auto" else encoding == "binary"
        return ServerInfo(server.name, server.version, binary)

    async def model_inputs(self) -> list[DeclaredInput]:
        failure, content = await look_up(self._lookups, self._model_url, self._authorization)
        if failure:
            raise LoadTestError(f"cannot read the metadata of model {self._options.model!r}: {failure}")
        try:
            return _ModelMetadata.model_validate_json(content.body).inputs or []
        except ValidationError:
            raise LoadTestError(f"{self._model_url} did not answer with Open Inference v2 metadata") from None

    async def send(self, query: Query) -> ServerAnswer:
        pieces: Iterable[Piece]
        if picture := query.picture:
            url = self._image_url.with_query(page=picture.page) if picture.page > 1 else self._image_url
            headers, pieces, length = {"Content-Type": "application/octet-stream"}, picture.pieces(), picture.length
        else:
            headers, pieces = _binary_body(query.tensors) if query.binary else _json_body(query.tensors)
            url, length = self._infer_url, sum(map(len, pieces))
        try:
            body = b"".join(pieces) if length <= SMALL_BODY else _stream(pieces)
        except OSError as error:  # a picture that was removed during the test
            return ServerAnswer(QueryFailure("unreadable file", plain(str(error)), "refused"))
        headers |= {**self._authorization, "Content-Length": str(length)}
        post = self._load.post(url, data=body, headers=headers, allow_redirects=False)
        return await _answer(post, self._options.timeout)

    def outputs(self, answer: ServerAnswer) -> dict[str, NDArray[Any]]:
        return read_outputs(answer.content)


def open_connections(options: LoadTestOptions, limit: int = 0, force_close: bool = False) -> aiohttp.ClientSession:
    tls = _trusting(options.ca_file) if options.ca_file else True
    return aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=limit, force_close=force_close, ssl=tls),
        timeout=aiohttp.ClientTimeout(),
        cookie_jar=aiohttp.DummyCookieJar(),
        skip_auto_headers=["Accept-Encoding"],  # compression would be timed as the model's work
        read_bufsize=2**20,
    )


async def look_up(connections: aiohttp.ClientSession, url: URL, headers: dict[str, str]) -> ServerAnswer:
    return await _answer(connections.get(url, headers=headers, allow_redirects=False), LOOKUP_SECONDS)


def _trusting(certificates: Path) -> ssl.SSLContext:
    try:
        return ssl.create_default_context(cafile=certificates)
    except ssl.SSLError:
        raise LoadTestError(f"{certificates} holds no PEM certificate") from None


def _described(tensor: QueryTensor) -> dict[str, Any]:
    return {"name": tensor.name, "shape": tensor.shape, "datatype": tensor.datatype}


def _binary_body(tensors: Sequence[QueryTensor]) -> tuple[dict[str, str], list[Piece]]:
    inputs = [_described(each) | {"parameters": {"binary_data_size": sum(map(len, each.pieces))}} for each in tensors]
    head = orjson.dumps({"inputs": inputs, "parameters": {"binary_data_output": True}})
    headers = {"Content-Type": "application/octet-stream", JSON_LENGTH: str(len(head))}
    return headers, [head, *(piece for tensor in tensors for piece in tensor.pieces)]


def _json_body(tensors: Sequence[QueryTensor]) -> tuple[dict[str, str], list[Piece]]:
    pieces: list[Piece] = [b'{"inputs":[']
    for tensor in tensors:
        without_last_comma = [*tensor.pieces[:-1], *(piece[:-1] for piece in tensor.pieces[-1:])]
        pieces += [orjson.dumps(_described(tensor))[:-1], b',"data":[', *without_last_comma, b"]},"]
    return {"Content-Type": "application/json"}, [*pieces[:-1], b"]}]}"]


async def _stream(pieces: Iterable[Piece]) -> AsyncIterator[Piece]:
    for piece in pieces:
        yield piece


async def _answer(exchange: AbstractAsyncContextManager[aiohttp.ClientResponse], seconds: float) -> ServerAnswer:
    try:
        async with asyncio.timeout(seconds), exchange as response:
            content = HttpContent(await response.read(), response.headers.get(JSON_LENGTH))
            return ServerAnswer(None if response.status == 200 else _failure(response.status, content.body), content)
    except TimeoutError:
        cause, message = "timeout", f"no answer in {seconds:g} s"
    except aiohttp.ClientConnectorCertificateError as error:
        cause, message = "untrusted certificate", f"{error.certificate_error}; see --ca-file"
    except aiohttp.ClientConnectorError as error:
        cause, message = "no connection", str(error.os_error)
    except (aiohttp.ClientError, OSError) as error:
        cause, message = "connection lost", str(error)
    return ServerAnswer(QueryFailure(cause, plain(message), "no answer"))


def _failure(status: int, body: bytes) -> QueryFailure:
    try:
        message = plain(str(orjson.loads(body)["error"]))
    except (orjson.JSONDecodeError, TypeError, KeyError):
        message = plain(body[:1000].decode(errors="replace"))
    if status == 401:
        message = "; ".join(filter(None, [message, KEY_HINT]))
    return QueryFailure(f"HTTP {status}", message, "server error" if status == 429 or status >= 500 else "refused")


def read_outputs(content: HttpContent) -> dict[str, NDArray[Any]]:
    offset = int(content.json_length or len(content.body))
    head = json.loads(content.body[:offset])  # unlike orjson, it reads the NaN that servers send
    try:
        if "outputs" not in head:  # the image route
            return {"results": np.array(head["results"], object)}
        outputs = {}
        for output in head["outputs"]:
            dtype = DTYPES.get(output["datatype"])
            if (size := (output.get("parameters") or {}).get("binary_data_size")) is None:
                values = np.array(output["data"], object if dtype is None else dtype)
            else:
                values = np.frombuffer(content.body[offset : offset + size], np.uint8 if dtype is None else dtype)
                offset += size
            outputs[output["name"]] = values if dtype is None else values.reshape(output["shape"])
    except (KeyError, TypeError, AttributeError) as error:
        raise ValueError(error) from None
    return outputs
