"""The ASGI application."""

from functools import partial
from importlib.metadata import version

from fastapi import FastAPI
from fastapi.exceptions import RequestValidationError
from fastapi_offline import FastAPIOffline
from starlette.exceptions import HTTPException

from oarlock_service.images import route as images
from oarlock_service.service import Service
from oarlock_service.web.gateway import Gateway
from oarlock_service.web.openapi import describe_api
from oarlock_service.web.refusals import refuse_parameters, refuse_route
from oarlock_service.web.routes import health, inference, metadata, repository

# Routes are tried in this order, so those that must be quick come first.
ROUTERS = (inference.router, images.router, health.router, metadata.router, repository.router)


def create_app(service: Service) -> FastAPI:
    app = FastAPIOffline(  # /docs then works in a cluster that cannot reach a CDN
        title="Oarlock",
        version=version("oarlock"),
        summary="PaddlePaddle models over the Open Inference Protocol and KServe's v1 protocol.",
        redoc_url=None,
        static_url="/docs/static",
        exception_handlers={HTTPException: refuse_route, RequestValidationError: refuse_parameters},
    )
    for router in ROUTERS:
        app.include_router(router)
    app.add_middleware(Gateway, service=service, direct=inference.router)
    app.openapi = partial(describe_api, app, service)  # type: ignore[method-assign]
    return app
