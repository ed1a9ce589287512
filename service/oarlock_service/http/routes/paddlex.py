"""The routes of `paddlex --serve`, and PaddleHub's for OCR."""

from fastapi import APIRouter, Request, Response

from oarlock_service.errors import UnavailableError
from oarlock_service.http.body import Limit
from oarlock_service.http.exchange import Exchange
from oarlock_service.http.openapi import json_body
from oarlock_service.http.refusals import ENVELOPE
from oarlock_service.http.replies import json_reply
from oarlock_service.protocols import paddlehub, paddlex
from oarlock_service.protocols.json_writer import write_json

router = APIRouter(tags=["PaddleX"])


@router.get("/health")
async def health(http: Request) -> Response:
    """Readiness, in PaddleX's envelope."""
    if not Exchange.of(http).service.ready:
        raise UnavailableError("the server is not ready")
    return json_reply(paddlex.Envelope().around(0, "Healthy"))


_HUB = json_body(
    {"type": "object", "properties": {"images": {"type": "array", "items": {"type": "string", "format": "byte"}}}},
    {"images": ["<base64>"]},
    {
        "status": "000",
        "msg": "",
        "results": [
            [{"text": "Gate 27", "confidence": 0.95, "text_region": [[19, 86], [142, 86], [142, 131], [19, 131]]}]
        ],
    },
)


@router.post("/predict/{module}", include_in_schema=False)
@router.post(f"/predict/{paddlehub.MODULE}", openapi_extra=_HUB)
async def predict(http: Request) -> Response:
    """PaddleHub's OCR: the lines of text in each picture."""
    exchange = Exchange.of(http)
    request, module = exchange.request, http.path_params.get("module", paddlehub.MODULE)
    servable = request.admit(paddlehub.choose(module, exchange.service.repository))
    reply = await paddlehub.answer(request, servable, await _read_body(exchange))
    return await exchange.reply(write_json(reply))


async def _read_body(exchange: Exchange) -> bytearray:
    limit = Limit(exchange.service.settings.max_json_size, "the JSON", "send a smaller file or raise --max-json-size")
    return await exchange.body.read(limit)


def _add(route: paddlex.AnyRoute) -> None:
    async def infer(http: Request) -> Response:
        exchange = Exchange.of(http)
        envelope = http.scope[ENVELOPE] = paddlex.Envelope()
        request = exchange.request
        servable = request.admit(route.choose(exchange.service.repository))
        reply = await paddlex.answer(request, route, servable, await _read_body(exchange), envelope)
        with request.stage("encode"):
            return await exchange.reply(write_json(reply))

    example = {route.fields.model_fields["encoded"].alias or "": "<base64>", "visualize": False}
    extra = json_body(route.fields, example, paddlex.Envelope("1").success({}))
    router.post(f"/{route.name}", name=route.name, description=route.answer.__doc__, openapi_extra=extra)(infer)


for _route in paddlex.ROUTES:
    _add(_route)
