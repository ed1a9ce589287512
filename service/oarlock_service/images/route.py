"""The picture route, and the page that a browser gets at the root."""

import base64
import hashlib
import re
from functools import cache
from importlib.resources import files
from typing import Annotated

import orjson
from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import HTMLResponse

from oarlock_service.images import upload
from oarlock_service.images.members import members
from oarlock_service.scheduling.jobs import Runner
from oarlock_service.web.body import Limit
from oarlock_service.web.exchange import Exchange
from oarlock_service.web.openapi import model_route
from oarlock_service.web.replies import JSON

router = APIRouter(tags=["Inference"])

_COPIES_TO_UNWRAP = 4
_FILE = {"type": "string", "format": "binary"}
_EXAMPLE = {
    "model_name": "shapes",
    "model_version": "1",
    "width": 320,
    "height": 200,
    "results": [{"label": "circle", "class_id": 0, "score": 0.9, "box": [24.0, 28.0, 108.0, 112.0]}],
}
_API = {
    "requestBody": {
        "required": True,
        "content": {
            "multipart/form-data": {"schema": {"type": "object", "properties": {upload.KEY: _FILE}}},
            "application/octet-stream": {"schema": _FILE},
            JSON: {"schema": {"type": "object", "properties": {upload.KEY: {"type": "string", "format": "byte"}}}},
        },
    },
    "responses": {"200": {"content": {JSON: {"example": _EXAMPLE}}}},
}


@model_route(router, "POST", "/v1/models/{name}/image", _API)
async def image(
    request: Request,
    threshold: Annotated[float | None, Query(ge=0, le=1, description="The lowest score to report.")] = None,
    page: Annotated[int, Query(ge=1, le=10**9, description="Of a PDF or TIFF.")] = 1,
) -> Response:
    """Post a picture, get boxes, classes, masks or text, in the pixels of the upright picture."""
    exchange = Exchange.of(request)
    model, settings = exchange.begin_inference(), exchange.service.settings
    trace, hold, content_type = exchange.trace, exchange.claim.hold, exchange.headers.get("content-type", "")
    answering = members(model, exchange.keep)
    with trace.stage("receive"):
        body = await exchange.body.read()
    if upload.is_json(body):
        Limit(settings.max_json_size, "the JSON", "send the picture as the body itself").check(len(body))
    wrapped = upload.is_json(body) or upload.is_multipart(content_type)

    # All of it on a worker: pictures wait in the queue compressed, and only as many are decoded as can run.
    def answer(run: Runner) -> bytes:
        from oarlock_service.images.analysis import Analysis

        with trace.stage("decode"), hold(wrapped * _COPIES_TO_UNWRAP * len(body)):
            data = upload.unwrap(body, content_type)
        with hold(wrapped * len(data)):
            reply, _ = Analysis(model, answering, threshold, page, settings.max_pixels)(data, run, hold, trace)
        with trace.stage("encode"):
            return orjson.dumps(reply)

    return await exchange.reply([await exchange.run_errand(model, answer)])


def html_page() -> Response:
    text, policy = _page_and_policy()
    return HTMLResponse(text, headers={"content-security-policy": policy, "vary": "accept"})


@cache
def _page_and_policy() -> tuple[str, str]:
    """The browser may run the page's own script and style, and talk to this server. Nothing else."""
    text = files(__package__).joinpath("page.html").read_text("utf-8")
    own = [
        f"{tag}-src 'sha256-{base64.b64encode(hashlib.sha256(content.encode()).digest()).decode()}'"
        for tag, content in re.findall(r"<(script|style)>(.*?)</\1>", text, re.DOTALL)
    ]
    return text, "; ".join(["default-src 'none'", *own, "connect-src 'self'", "img-src blob: data:"])
