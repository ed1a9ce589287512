"""Tensors in, tensors out."""

from functools import partial

from fastapi import APIRouter, Request, Response

from oarlock.errors import InputError
from oarlock_service.errors import quote
from oarlock_service.protocol import v1, v2
from oarlock_service.repository.model import Model
from oarlock_service.web.exchange import Exchange
from oarlock_service.web.openapi import INFER, PREDICT, model_route
from oarlock_service.web.replies import BINARY

router = APIRouter(tags=["Inference"])

_TEXT_PER_NUMBER = 10


@model_route(router, "POST", "/v2/models/{name}/infer", INFER)
async def infer(request: Request) -> Response:
    """Run a model, by the Open Inference Protocol. Tensors are JSON, or binary as in Triton."""
    exchange = Exchange.of(request)
    model = exchange.begin_inference()
    inference = await _read_inference(exchange, model)
    if inference.timeout_seconds:
        exchange.trace.deadline = exchange.trace.started + inference.timeout_seconds
    outputs = await exchange.run(model, inference.inputs)
    with exchange.trace.stage("encode"):
        numbers = sum(outputs[wanted.source].size for wanted in inference.outputs if not wanted.binary)
        encode = partial(v2.encode, model.name, model.version, inference, outputs)
        head, blobs = await exchange.json_work(numbers * _TEXT_PER_NUMBER, encode)
        if blobs:
            return await exchange.reply([head, *blobs], BINARY, {v2.LENGTH_HEADER: str(len(head))})
        return await exchange.reply([head])


async def _read_inference(exchange: Exchange, model: Model) -> v2.Inference:
    executor, max_tensor_size = model.executor, exchange.service.settings.max_tensor_size
    with exchange.trace.stage("receive"):
        text, binary = await _read_parts(exchange)
    if text is None:
        with exchange.trace.stage("decode"):
            return v2.decode_raw(binary, executor, max_tensor_size)
    return await exchange.parse(text, lambda document: v2.decode(document, binary, executor, max_tensor_size))


async def _read_parts(exchange: Exchange) -> tuple[bytes | bytearray | None, memoryview]:
    """The JSON, if there is any, and the binary tensors."""
    header = exchange.headers.get(v2.LENGTH_HEADER)
    if header is None:
        return await exchange.body.read(exchange.json_limit), memoryview(b"")
    if not header.isdecimal() or len(header) > 18:
        raise InputError(f"Inference-Header-Content-Length must be a number of bytes, not {quote(header)}")
    length = int(header)
    body = await exchange.body.read_aligned(length)
    if length > len(body):
        raise InputError(f"Inference-Header-Content-Length is {length}, but the body has only {len(body)} bytes")
    exchange.json_limit.check(length)
    return bytes(body[:length]) or None, body[length:]


@model_route(router, "POST", "/v1/models/{name}:predict", PREDICT)
async def predict(request: Request) -> Response:
    """Run a model on nested JSON lists: `instances` gives `predictions`, and `inputs` gives `outputs`."""
    exchange = Exchange.of(request)
    model = exchange.begin_inference()
    decode = partial(v1.decode, executor=model.executor, max_tensor_size=exchange.service.settings.max_tensor_size)
    with exchange.trace.stage("receive"):
        text = await exchange.body.read(exchange.json_limit)
    prediction = await exchange.parse(text, decode)
    answers = [await exchange.run(model, inputs) for inputs in prediction.runs]
    with exchange.trace.stage("encode"):
        numbers = sum(tensor.size for answer in answers for tensor in answer.values())
        encode = partial(v1.encode, prediction, answers)
        return await exchange.reply([await exchange.json_work(numbers * _TEXT_PER_NUMBER, encode)])
