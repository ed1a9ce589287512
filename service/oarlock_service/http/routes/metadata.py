"""What the server and its models are."""

from fastapi import APIRouter, Request, Response

from oarlock_service.core.servable import Servable
from oarlock_service.http.exchange import Exchange
from oarlock_service.http.openapi import model_route
from oarlock_service.http.replies import json_reply
from oarlock_service.protocols import metadata

router = APIRouter(tags=["Metadata"])


def _model(request: Request) -> Servable:
    return Exchange.of(request).service.repository.get(request.path_params["name"], request.path_params.get("version"))


@router.get("/v2")
async def server_metadata() -> Response:
    """The server's version, and the protocol extensions that it has."""
    return json_reply(metadata.server())


@router.get("/v1/models")
@router.get("/v2/models")
async def model_names(request: Request) -> Response:
    """The names of the loaded models."""
    return json_reply({"models": sorted({model.name for model in Exchange.of(request).service.repository.servables()})})


@router.get("/v2/models/stats")  # before /v2/models/{name}, which would match it
async def all_statistics(request: Request) -> Response:
    """Running totals for every loaded model, in Triton's format."""
    return json_reply(metadata.statistics(Exchange.of(request).service.repository))


@model_route(router, "GET", "/v2/models/{name}/stats")
async def model_statistics(request: Request) -> Response:
    """Running totals for one model, in Triton's format."""
    return json_reply(metadata.statistics(Exchange.of(request).service.repository, **request.path_params))


@model_route(router, "GET", "/v2/models/{name}")
async def model_metadata(request: Request) -> Response:
    """Inputs, and outputs in fetch order. -1 is an open size."""
    model = _model(request)
    return json_reply(metadata.model(model, Exchange.of(request).service.repository.servables(model.name)))


@model_route(router, "GET", "/v2/models/{name}/config")
async def model_configuration(request: Request) -> Response:
    """The model as a Triton ModelConfig."""
    return json_reply(metadata.config(_model(request)))
