"""Pictures in, boxes and text out."""

import orjson
from fastapi import APIRouter, Request, Response

from oarlock_service.http.body import Limit
from oarlock_service.http.exchange import Exchange
from oarlock_service.http.openapi import PICTURE_BODY, model_route
from oarlock_service.http.replies import JSON
from oarlock_service.protocols import picture, upload

router = APIRouter(tags=["Inference"])

_COPIES_TO_UNWRAP = 4
_EXAMPLE = {
    "model_name": "shapes",
    "model_version": "1",
    "width": 320,
    "height": 200,
    "results": [{"label": "circle", "class_id": 0, "score": 0.9, "box": [24.0, 28.0, 108.0, 112.0]}],
}
_API = {
    "parameters": [
        {"name": name, "in": "query", "description": description, "schema": {"type": kind}}
        for name, kind, description in [
            ("threshold", "number", "The lowest score to report. The task's other keys can be set in the same way."),
            ("page", "integer", "Of a PDF or TIFF, from 1."),
            ("timeout", "integer", "Microseconds; 0 is no limit."),
        ]
    ],
    "requestBody": PICTURE_BODY,
    "responses": {"200": {"content": {JSON: {"example": _EXAMPLE}}}},
}


@model_route(router, "POST", "/v1/models/{name}/image", _API)
async def image(http: Request) -> Response:
    """Post a picture, get boxes, classes, masks or text, in the pixels of the upright picture."""
    exchange = Exchange.of(http)
    request, servable = exchange.request, exchange.admit(http.path_params)
    picture.read_options(request, servable, http.query_params)  # A wrong one is refused before the body is read.
    data, options = await read_upload(exchange)
    reply = await picture.answer(request, servable, data, {**http.query_params, **options})
    with request.stage("encode"):
        return await exchange.reply([orjson.dumps(reply)])


async def read_upload(exchange: Exchange) -> tuple[bytes | bytearray, upload.Options]:
    request, content_type = exchange.request, exchange.headers.get("content-type", "")
    body = await exchange.body.read()
    if upload.is_json(body):
        Limit(request.limits.max_json_size, "the JSON", "send the picture as the body itself").check(len(body))
    elif not upload.is_multipart(content_type):
        return upload.unwrap(body, content_type)

    def unwrap() -> tuple[bytes | bytearray, upload.Options]:
        with request.hold(_COPIES_TO_UNWRAP * len(body)):  # The picture then takes the body's place in the budget.
            return upload.unwrap(body, content_type)

    return await request.parse(len(body), unwrap)
