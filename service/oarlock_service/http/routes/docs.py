"""The API's page, and the OpenAPI document behind it."""

from importlib.resources import files

from fastapi import APIRouter, Request, Response
from fastapi.responses import HTMLResponse

from oarlock_service.errors import UnauthorizedError
from oarlock_service.http.examples import add_examples
from oarlock_service.http.exchange import Exchange
from oarlock_service.http.openapi import describe_api
from oarlock_service.http.replies import json_reply

router = APIRouter(include_in_schema=False)


@router.get("/docs")
async def page() -> Response:
    return HTMLResponse(files("oarlock_service.http").joinpath("docs.html").read_bytes())


@router.get("/openapi.json")
async def document(request: Request) -> Response:
    """It is open to all, but only a caller who may know the models gets examples."""
    exchange = Exchange.of(request)
    described = describe_api(request.app, needs_key=bool(exchange.service.api_key))
    try:
        exchange.service.authorize(exchange.headers)
    except UnauthorizedError:
        described["info"]["description"] = "Give this server's API key under **Authorize** to see examples."
        add_examples(described, None)
    else:
        add_examples(described, exchange.service)
    return json_reply(described, headers={"cache-control": "no-store"})
