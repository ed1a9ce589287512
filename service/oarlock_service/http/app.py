"""The ASGI application."""

from functools import partial
from importlib.metadata import version

from fastapi import FastAPI
from fastapi_offline import FastAPIOffline
from starlette.exceptions import HTTPException

from oarlock_service.http.gateway import Gateway
from oarlock_service.http.openapi import describe_api
from oarlock_service.http.refusals import refuse_route
from oarlock_service.http.routes import health, inference, metadata, paddlex, pictures, repository
from oarlock_service.service import Service

# Routes are tried in this order, so those that must be quick come first.
ROUTERS = (inference.router, pictures.router, paddlex.router, health.router, metadata.router, repository.router)


def create_app(service: Service) -> FastAPI:
    app = FastAPIOffline(  # /docs then works in a cluster that cannot reach a CDN
        title="Oarlock",
        version=version("oarlock"),
        summary="PaddlePaddle models over the Open Inference Protocol, KServe's v1 protocol and PaddleX's.",
        redoc_url=None,
        static_url="/docs/static",
        exception_handlers={HTTPException: refuse_route},
    )
    for router in ROUTERS:
        app.include_router(router)
    app.add_middleware(Gateway, service=service)
    app.openapi = partial(describe_api, app, service)  # type: ignore[method-assign]
    return app
