"""The calls other than inference. Each turns a small message into the JSON form of its reply."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

from google.protobuf.json_format import ParseDict

from oarlock import BusyError
from oarlock_service.errors import NotFoundError, quote
from oarlock_service.grpc.calls import GrpcCall
from oarlock_service.protocols import metadata
from oarlock_service.protocols.grpc_schema import HEALTH_SERVICE, INFERENCE_SERVICE, MESSAGES
from oarlock_service.protocols.v2_protobuf import parameters_of
from oarlock_service.service import Service

Json = dict[str, Any]
Answer = Callable[[Service, Any], Awaitable[Json]]
Method = Callable[[GrpcCall], Awaitable[None]]

METHODS: dict[str, Method] = {}
PROBES = {"ServerLive", "ServerReady", "ModelReady", "Check", "Watch"}
"""They need no API key."""

_SERVING, _NOT_SERVING, _UNKNOWN = 1, 2, 3
_WATCH_SECONDS = 0.25


def _method(name: str, takes: str, gives: str, service: str = INFERENCE_SERVICE) -> Callable[[Answer], Answer]:
    def register(answer: Answer) -> Answer:
        async def method(call: GrpcCall) -> None:
            reply = await answer(call.service, await call.receive_small(takes))
            await call.send(ParseDict(reply, MESSAGES[gives](), ignore_unknown_fields=True))

        METHODS[f"/{service}/{name}"] = method
        return answer

    return register


@_method("ServerLive", "Empty", "Live")
async def _live(service: Service, _: Any) -> Json:
    return {"live": service.live}


@_method("ServerReady", "Empty", "Ready")
async def _ready(service: Service, _: Any) -> Json:
    return {"ready": service.ready}


@_method("ModelReady", "ModelName", "Ready")
async def _model_ready(service: Service, model: Any) -> Json:
    with suppress(NotFoundError):
        return {"ready": service.is_ready(model.name, model.version or None)}
    return {"ready": False}


@_method("ServerMetadata", "Empty", "ServerMetadata")
async def _server_metadata(service: Service, _: Any) -> Json:
    return metadata.server()


@_method("ModelMetadata", "ModelName", "ModelMetadata")
async def _model_metadata(service: Service, model: Any) -> Json:
    repository = service.repository
    return metadata.model(repository.get(model.name, model.version or None), repository.servables(model.name))


@_method("ModelConfig", "ModelName", "ModelConfig")
async def _model_config(service: Service, model: Any) -> Json:
    return {"config": metadata.config(service.repository.get(model.name, model.version or None))}


@_method("ModelStatistics", "ModelName", "ModelStatistics")
async def _statistics(service: Service, model: Any) -> Json:
    return metadata.statistics(service.repository, model.name or None, model.version or None)


@_method("RepositoryIndex", "IndexRequest", "Index")
async def _index(service: Service, wanted: Any) -> Json:
    return {"models": metadata.index(service.repository, wanted.ready)}


@_method("RepositoryModelLoad", "ControlRequest", "ControlResponse")
async def _load(service: Service, control: Any) -> Json:
    await service.load(name := control.model_name or control.first_name, dict.fromkeys(control.parameters))
    return {"model_name": name, "done": True}


@_method("RepositoryModelUnload", "ControlRequest", "ControlResponse")
async def _unload(service: Service, control: Any) -> Json:
    await service.unload(name := control.model_name or control.first_name, parameters_of(control))
    return {"model_name": name, "done": True}


def _health(service: Service, name: str) -> int:
    if name not in ("", INFERENCE_SERVICE, "liveness"):
        return _UNKNOWN
    return _SERVING if (service.live if name == "liveness" else service.ready) else _NOT_SERVING


@_method("Check", "HealthRequest", "HealthResponse", HEALTH_SERVICE)
async def _check(service: Service, asked: Any) -> Json:
    if (status := _health(service, asked.service)) == _UNKNOWN:
        raise NotFoundError(f'no service is named {quote(asked.service)}; ask for "" (readiness) or "liveness"')
    return {"status": status}


async def _watch(call: GrpcCall) -> None:
    name, told = (await call.receive_small("HealthRequest")).service, None
    if call.intake.watches.locked():
        raise BusyError("half of the calls that may be in progress are watches already (--max-connections); use Check")
    async with call.intake.watches:
        while True:
            if (status := _health(call.service, name)) != told:
                await call.send(MESSAGES["HealthResponse"](status=(told := status)))
            if call.intake.closed.done():
                return
            await asyncio.wait([call.intake.closed], timeout=_WATCH_SECONDS)


METHODS[f"/{HEALTH_SERVICE}/Watch"] = _watch
