"""Probes and metrics. Every probe has a JSON body: KServe's client reads it."""

from fastapi import APIRouter, Request, Response
from prometheus_client import REGISTRY
from prometheus_client.exposition import CONTENT_TYPE_PLAIN_0_0_4, generate_latest

from oarlock_service.errors import NotFoundError
from oarlock_service.http.exchange import Exchange
from oarlock_service.http.openapi import model_route
from oarlock_service.http.page import html_page
from oarlock_service.http.replies import json_reply

router = APIRouter(tags=["Health"])


@router.get("/")
async def root(request: Request) -> Response:
    """Liveness, as KServe's v1 clients ask for it. A browser gets a page for trying pictures."""
    if "text/html" in request.headers.get("accept", ""):
        return html_page()
    alive = Exchange.of(request).service.live
    return json_reply({"status": "alive" if alive else "failed"}, 200 if alive else 503, {"vary": "accept"})


@router.get("/v2/health/live")
async def live(request: Request) -> Response:
    """Fails only after a device error that takes a restart to clear."""
    fault = Exchange.of(request).service.backend.fault
    return json_reply({"live": True}) if fault is None else json_reply({"live": False, "error": fault}, 503)


@router.get("/v2/health/ready")
async def ready(request: Request) -> Response:
    """200 once every model given at start-up is loaded and warm, until the server is told to stop."""
    service = Exchange.of(request).service
    return json_reply({"live": service.live, "ready": service.ready}, 200 if service.ready else 503)


@model_route(router, "GET", "/v2/models/{name}/ready")
@router.get("/v1/models/{name}")
async def model_ready(request: Request) -> Response:
    """200 if the model is loaded and warm, and for a pipeline its models too."""
    service, name = Exchange.of(request).service, request.path_params["name"]
    try:
        is_ready = service.is_ready(name, request.path_params.get("version"))
    except NotFoundError:  # probes need no key, so they do not list the models
        return json_reply({"name": name, "ready": False, "error": "no such model or version"}, 404)
    return json_reply({"name": name, "ready": is_ready}, 200 if is_ready else 503)


@router.get("/metrics")
async def metrics() -> Response:
    """Prometheus metrics."""
    return Response(generate_latest(REGISTRY), media_type=CONTENT_TYPE_PLAIN_0_0_4)
