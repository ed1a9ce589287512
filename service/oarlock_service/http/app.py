"""The ASGI application."""

from importlib.metadata import version

from fastapi import FastAPI
from fastapi_offline import FastAPIOffline
from starlette.exceptions import HTTPException

from oarlock_service.http.gateway import Gateway
from oarlock_service.http.refusals import refuse_route
from oarlock_service.http.routes import (
    docs,
    documents,
    health,
    inference,
    metadata,
    paddlex,
    pictures,
    pixels,
    repository,
)
from oarlock_service.service import Service

# Routes are tried in this order, so those that must be quick come first.
ROUTERS = (
    inference.router,
    pictures.router,
    documents.router,
    paddlex.router,
    health.router,
    metadata.router,
    repository.router,
    pixels.router,
    docs.router,
)


def create_app(service: Service) -> FastAPI:
    app = FastAPIOffline(  # /docs then works in a cluster that cannot reach a CDN
        title="Oarlock",
        version=version("oarlock"),
        summary="PaddlePaddle models over the Open Inference Protocol, KServe's v1 protocol and PaddleX's.",
        docs_url=None,
        redoc_url=None,
        static_url="/docs/static",
        exception_handlers={HTTPException: refuse_route},
    )
    # FastAPIOffline insists on its own route for the document, and ours depends on who asks.
    app.router.routes[:] = [route for route in app.routes if getattr(route, "path", "") != app.openapi_url]
    for router in ROUTERS:
        app.include_router(router)
    app.add_middleware(Gateway, service=service)
    return app
