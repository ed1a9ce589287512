"""The two protocols for tensors."""

import re
from functools import partial

from fastapi import APIRouter, Request, Response

from oarlock import InputError
from oarlock_service.core.servable import Servable
from oarlock_service.errors import quote
from oarlock_service.http.exchange import Exchange
from oarlock_service.http.openapi import INFER, PREDICT, model_route
from oarlock_service.http.replies import BINARY, Part, in_pieces
from oarlock_service.protocols import v1, v2
from oarlock_service.protocols.json_reader import parse_json

router = APIRouter(tags=["Inference"])

_ANNOUNCES_BINARY = re.compile(rb'.{0,4096}?"binary_data_size"\s{0,9}:\s{0,9}[1-9]', re.DOTALL)


@model_route(router, "POST", "/v2/models/{name}/infer", INFER)
async def infer(http: Request) -> Response:
    """Run a model, by the Open Inference Protocol. Tensors are JSON, or binary as in Triton. Pictures are BYTES."""
    exchange = Exchange.of(http)
    request, servable = exchange.request, exchange.admit(http.path_params)
    inference = await _read_inference(exchange, servable)
    outputs = await v2.answer(request, servable, inference)
    with request.stage("encode"):
        text, blobs = v2.encode(servable.name, servable.version, inference, outputs)
        if not blobs:
            return await exchange.reply(text)
        head: list[Part] = []
        async for piece in in_pieces(text):  # Its length goes first, so it must be whole.
            request.keep_output(len(piece))
            head.append(piece)
        return await exchange.reply([*head, *blobs], BINARY, {v2.LENGTH_HEADER: str(sum(map(len, head)))})


async def _read_inference(exchange: Exchange, servable: Servable) -> v2.Inference:
    request = exchange.request
    decode = partial(v2.decode, servable=servable, settings=request.limits)
    header = exchange.headers.get(v2.LENGTH_HEADER)
    if header is None:
        text = await exchange.body.read(exchange.json_limit)
        try:
            return await parse_json(request, text, partial(decode, binary=memoryview(b"")))
        except InputError as error:
            if v2.LENGTH_HEADER in str(error).lower() or not _ANNOUNCES_BINARY.match(text):
                raise
            raise InputError(
                "binary tensors need the header Inference-Header-Content-Length, the JSON's length"
            ) from None
    if not header.isdecimal() or len(header) > 18:
        raise InputError(f"Inference-Header-Content-Length must be a number of bytes, not {quote(header)}")
    body = await exchange.body.read_aligned(length := int(header))
    if length > len(body):
        raise InputError(f"Inference-Header-Content-Length is {length}, but the body has only {len(body)} bytes")
    if not length:
        with request.stage("decode"):
            return v2.decode_raw(body, servable, request.limits)
    exchange.json_limit.check(length)
    return await parse_json(request, body[:length], partial(decode, binary=body[length:]))


@model_route(router, "POST", "/v1/models/{name}:predict", PREDICT)
async def predict(http: Request) -> Response:
    """Run a model on nested lists or `b64` pictures: `instances` gives `predictions`, and `inputs` gives `outputs`."""
    exchange = Exchange.of(http)
    request, servable = exchange.request, exchange.admit(http.path_params)
    asked = await exchange.read_json(partial(v1.decode, request=request, servable=servable))
    return await exchange.reply(await v1.answer(request, servable, asked))
