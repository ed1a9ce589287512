"""ModelInfer, and Triton's stream of them."""

import asyncio
from typing import Any

from oarlock_service.core.request import Request
from oarlock_service.errors import UnavailableError
from oarlock_service.grpc.calls import GrpcCall
from oarlock_service.protocols import v2, v2_protobuf
from oarlock_service.protocols.grpc_schema import MESSAGES

_COPIES_OF_OUTPUTS = 3  # in the message, serialised, and in gRPC's buffers


async def infer(call: GrpcCall) -> None:
    response = MESSAGES["InferResponse"]()
    await _answer(call.request, await call.receive(), response)
    await call.send(response)


async def _answer(request: Request, data: bytes, response: Any) -> None:
    with request.stage("decode"):
        rest, raw = v2_protobuf.without_raw_contents(data)
    request.memory.keep(2 * len(data))  # The message, and the copies that align its tensors.
    with request.hold(v2_protobuf.BYTES_PER_BYTE * len(rest)):
        message = v2_protobuf.parse("InferRequest", rest)
        response.id = message.id
        servable = request.admit(message.model_name, message.model_version or None)

        def decode() -> v2.Inference:
            return v2.decode(v2_protobuf.as_document(message, raw), memoryview(b""), servable, request.limits)

        inference = await request.parse(len(rest), decode)
        message = None
        if not raw:
            request.memory.keep(sum(tensor.nbytes for tensor in inference.inputs.values()))
    outputs = await v2.answer(request, servable, inference)
    with request.stage("encode"):
        request.keep_output(_COPIES_OF_OUTPUTS * sum(outputs[wanted.source].nbytes for wanted in inference.outputs))
        v2_protobuf.fill_response(response, servable, inference, outputs)


async def infer_stream(stream: GrpcCall) -> None:
    """Messages run side by side and are answered in order. One that fails does not end the stream."""
    places, latest = asyncio.Semaphore(stream.service.core.workers + 1), None

    async def serve(unread: list[bytes], earlier: asyncio.Task[None] | None) -> None:
        """It empties the list: a refused message is not counted, so it must not wait with its reply."""
        reply = MESSAGES["StreamResponse"]()

        async def answer(call: GrpcCall) -> None:
            await _answer(call.request, unread.pop(), reply.infer_response)

        with (call := stream.another()).request:
            if failure := await call.attempt(answer):
                reply.error_message = failure[1]
            if earlier:
                await earlier
            await call.send(reply)
        places.release()

    try:
        async with stream.intake.long_wait(stream.request), asyncio.TaskGroup() as group:
            while await places.acquire() and (data := await stream.intake.next_in_stream(stream.context)) is not None:
                latest = group.create_task(serve([data], latest))
                del data
    except ExceptionGroup as failures:
        raise failures.exceptions[0] from None
    if stream.intake.closed.done():
        raise UnavailableError("the server is stopping; send the messages that have no answer to another")
