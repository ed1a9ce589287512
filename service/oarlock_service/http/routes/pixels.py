"""The picture as the server sees it."""

from dataclasses import dataclass
from typing import Annotated

from fastapi import APIRouter, Request, Response

from oarlock import InputError
from oarlock_service.http.exchange import Exchange
from oarlock_service.http.openapi import PICTURE_BODY, model_route
from oarlock_service.http.routes.pictures import read_upload
from oarlock_service.keys import LOWER_CASE, Key, keys_of, refuse_unknown, validated
from oarlock_service.pictures.encoding import Format, encoded_page
from oarlock_service.protocols.picture import Order

router = APIRouter(tags=["Inference"])

_API = {
    "parameters": [
        {"name": "page", "in": "query", "description": "Of a PDF or TIFF, from 1.", "schema": {"type": "integer"}},
        {"name": "format", "in": "query", "schema": {"type": "string", "enum": ["png", "jpeg"]}},
    ],
    "requestBody": PICTURE_BODY,
    "responses": {"200": {"content": {"image/png": {}, "image/jpeg": {}}}},
}


@dataclass(frozen=True)
class _Order(Order):
    format: Annotated[Format, LOWER_CASE, Key("png or jpeg")] = "png"


@model_route(router, "POST", "/v1/models/{name}/picture", _API)
async def picture(http: Request) -> Response:
    """Post a file, get the upright picture in whose pixels /image answers. No model runs."""
    exchange = Exchange.of(http)
    exchange.admit(http.path_params)  # It waits in the model's queue, under the same limits.
    _read_order(dict(http.query_params))  # A wrong one is refused before the body is read.
    data, options = await read_upload(exchange)
    order = _read_order({**http.query_params, **options})
    exchange.request.set_timeout(order.timeout / 1e6 or None)
    encoded = await encoded_page(exchange.request, data, order.page, order.format)
    return await exchange.reply([encoded], f"image/{order.format}")


def _read_order(options: dict[str, object]) -> _Order:
    refuse_unknown(options, list(keys_of(_Order)), "option", InputError)
    return _Order(**validated(keys_of(_Order), options, InputError))
