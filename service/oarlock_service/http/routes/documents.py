"""A file in, all its pages out."""

from collections.abc import AsyncGenerator
from contextlib import aclosing

from fastapi import APIRouter, Request, Response
from starlette.types import Receive, Scope, Send

from oarlock_service.http.exchange import Exchange
from oarlock_service.http.openapi import PICTURE_BODY, model_route
from oarlock_service.http.replies import StreamedReply
from oarlock_service.http.routes.pictures import read_upload
from oarlock_service.protocols.document import MEDIA_TYPES, Conversion

router = APIRouter(tags=["Inference"])

_API = {
    "parameters": [
        {"name": name, "in": "query", "description": description, "schema": schema}
        for name, description, schema in [
            ("pages", "Such as 1-3,7. By default all.", {"type": "string"}),
            ("format", "All but json and ndjson need a pipeline that reads text.", {"enum": [*MEDIA_TYPES]}),
            ("text_layer", "Whether a PDF's own text may be used.", {"enum": ["auto", "off"]}),
            ("timeout", "Microseconds; 0 is no limit.", {"type": "integer"}),
        ]
    ],
    "requestBody": PICTURE_BODY,
    "responses": {"200": {"content": {kind.partition(";")[0]: {} for kind in MEDIA_TYPES.values()}}},
}


@model_route(router, "POST", "/v1/models/{name}/document", _API)
async def document(http: Request) -> Response:
    """Post a PDF, a TIFF or a picture, and get every page: as JSON, text, Markdown or a searchable PDF."""
    exchange = Exchange.of(http)
    request, servable = exchange.request, exchange.admit(http.path_params)
    Conversion(request, servable, http.query_params)  # A wrong option is refused before the body is read.
    data, options = await read_upload(exchange)
    conversion = Conversion(request, servable, {**http.query_params, **options})
    if conversion.order.format == "ndjson":
        return _Lines(conversion, conversion.lines(data))
    return await exchange.reply([*await conversion.whole(data)], MEDIA_TYPES[conversion.order.format])


class _Lines(Response):
    """The status waits for the first page, so that a file that cannot be read is refused as usual."""

    def __init__(self, conversion: Conversion, lines: AsyncGenerator[bytes]) -> None:
        super().__init__()
        self._conversion, self._lines = conversion, lines

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async with aclosing(self._lines):
            first = await anext(self._lines)
            headers = {"x-accel-buffering": "no"}  # nginx would hold the lines back
            await StreamedReply([first], self._rest(), MEDIA_TYPES["ndjson"], headers)(scope, receive, send)

    async def _rest(self) -> AsyncGenerator[bytes]:
        self._conversion.start_clock()  # A reply's start has stopped it, but this one is not made yet.
        async for line in self._lines:
            yield line
