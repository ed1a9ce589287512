"""Triton's model repository extension, and the extensions that Oarlock refuses."""

from typing import Any, TypeVar

from fastapi import APIRouter, Request, Response

from oarlock_service.errors import UnsupportedError
from oarlock_service.http.exchange import Exchange
from oarlock_service.http.openapi import json_body
from oarlock_service.http.replies import json_reply
from oarlock_service.protocols import metadata
from oarlock_service.protocols.v2 import Message, validate

router = APIRouter(tags=["Repository"])

M = TypeVar("M", bound=Message)


class IndexRequest(Message):
    ready: bool = False


class ControlRequest(Message):
    parameters: dict[str, Any] | None = None


async def _read(exchange: Exchange, kind: type[M]) -> M:
    return await exchange.read_json(lambda document: validate(kind, document), default=b"{}")


async def _read_parameters(exchange: Exchange) -> dict[str, Any]:
    return (await _read(exchange, ControlRequest)).parameters or {}


@router.post("/v2/repository/index", openapi_extra=json_body(IndexRequest, {"ready": False}))
async def index(request: Request) -> Response:
    """Every version of every model, with its state, and the reason if it is not served."""
    exchange = Exchange.of(request)
    only_ready = (await _read(exchange, IndexRequest)).ready
    return json_reply(metadata.index(exchange.service.repository, only_ready))


@router.post("/v2/repository/models/{name}/load", openapi_extra=json_body(ControlRequest, {}))
async def load(request: Request, name: str) -> Response:
    """Load a model from under the server's PATHs, or load it again. Needs `--model-control`."""
    exchange = Exchange.of(request)
    await exchange.service.load(name, await _read_parameters(exchange))
    return json_reply({"name": name, "load": True})


@router.post("/v2/repository/models/{name}/unload", openapi_extra=json_body(ControlRequest, {}))
async def unload(request: Request, name: str) -> Response:
    """Answer the model's waiting requests, then free its memory. Needs `--model-control`."""
    exchange = Exchange.of(request)
    await exchange.service.unload(name, await _read_parameters(exchange))
    return json_reply({"name": name, "unload": True})


_MISSING_EXTENSIONS = {
    "/v2/systemsharedmemory/{rest:path}": "system shared memory",
    "/v2/cudasharedmemory/{rest:path}": "CUDA shared memory",
    "/v2/logging": "log settings",
    "/v2/trace/setting": "trace settings",
    "/v2/models/{rest:path}/trace/setting": "trace settings",
    "/v2/models/{rest:path}/generate": "text generation",
    "/v2/models/{rest:path}/generate_stream": "text generation",
    "/v1/models/{rest:path}:explain": "explanations",
    "/v1/models/{name}/labels/{rest:path}": "version labels",
}


def _refuse(path: str, feature: str) -> None:
    @router.api_route(path, methods=["GET", "POST"], include_in_schema=False)
    async def unsupported() -> Response:
        raise UnsupportedError(f"Oarlock does not support {feature}")


for _path, _feature in _MISSING_EXTENSIONS.items():
    _refuse(_path, _feature)
