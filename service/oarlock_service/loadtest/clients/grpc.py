"""Open Inference v2 over gRPC. A picture goes as a BYTES tensor."""

import itertools
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Any

import grpc
import numpy as np
from google.protobuf.message import DecodeError
from numpy.typing import NDArray
from yarl import URL

from oarlock_service.loadtest.clients.base import (
    KEY_HINT,
    LOOKUP_SECONDS,
    QueryFailure,
    ServerAnswer,
    ServerInfo,
    authorization,
)
from oarlock_service.loadtest.errors import LoadTestError
from oarlock_service.loadtest.options import LoadTestOptions
from oarlock_service.loadtest.queries import DTYPES, Query, QueryTensor
from oarlock_service.loadtest.shapes import DeclaredInput
from oarlock_service.loadtest.text import plain
from oarlock_service.protocols.grpc_schema import CONTENTS_FIELDS, INFERENCE_SERVICE, MESSAGES

_OPTIONS = [
    ("grpc.max_receive_message_length", -1),
    ("grpc.use_local_subchannel_pool", 1),
    ("grpc.enable_http_proxy", 0),
]
_SERVER_ERRORS = ("UNAVAILABLE", "INTERNAL", "UNKNOWN", "ABORTED", "DATA_LOSS", "CANCELLED")


@asynccontextmanager
async def connect(url: URL, options: LoadTestOptions) -> AsyncIterator["GrpcClient"]:
    if options.encoding == "json":
        raise LoadTestError("gRPC has no JSON; leave out --encoding")
    async with _channel(url, options) as channel:
        yield GrpcClient(url, options, channel)


def _channel(url: URL, options: LoadTestOptions) -> grpc.aio.Channel:
    address = f"{url.host_subcomponent}:{url.port}"
    if url.scheme == "grpc":
        return grpc.aio.insecure_channel(address, _OPTIONS)
    trusted = options.ca_file.read_bytes() if options.ca_file else None
    return grpc.aio.secure_channel(address, grpc.ssl_channel_credentials(trusted), _OPTIONS)


class GrpcClient:
    metrics_url: URL | None = None  # They are on another port, which only --metrics-url can give.

    def __init__(self, url: URL, options: LoadTestOptions, channel: grpc.aio.Channel) -> None:
        assert options.model
        self.url, self._options, self._channel = url, options, channel
        self._name, _, self._version = options.model.strip("/").partition("/versions/")
        self._metadata = tuple(authorization(options).items())

    async def server_info(self) -> ServerInfo:
        failure, content = await self._call(self._channel, "ServerMetadata", b"", LOOKUP_SECONDS)
        if failure and failure.kind == "no answer":
            raise LoadTestError(f"cannot reach {self.url}: {failure}")
        server = MESSAGES["ServerMetadata"].FromString(content or b"")
        return ServerInfo(server.name, server.version, binary=True)

    async def model_inputs(self) -> list[DeclaredInput]:
        asked = MESSAGES["ModelName"](name=self._name, version=self._version).SerializeToString()
        failure, content = await self._call(self._channel, "ModelMetadata", asked, LOOKUP_SECONDS)
        if failure:
            raise LoadTestError(f"cannot read the metadata of model {self._options.model!r}: {failure}")
        inputs = MESSAGES["ModelMetadata"].FromString(content).inputs
        return [DeclaredInput(name=each.name, datatype=each.datatype, shape=list(each.shape)) for each in inputs]

    async def send(self, query: Query) -> ServerAnswer:
        message, tensors = MESSAGES["InferRequest"](model_name=self._name, model_version=self._version), query.tensors
        if picture := query.picture:
            try:
                file = b"".join(picture.pieces())
            except OSError as error:  # a picture that was removed during the test
                return ServerAnswer(QueryFailure("unreadable file", plain(str(error)), "refused"))
            tensors = [QueryTensor("input", "BYTES", (1, 1), [len(file).to_bytes(4, "little"), file])]
            message.parameters["page"].integer = picture.page
        for tensor in tensors:
            message.inputs.add(name=tensor.name, datatype=tensor.datatype, shape=tensor.shape)
            message.raw_input_contents.append(b"".join(tensor.pieces))
        async with AsyncExitStack() as stack:
            channel = self._channel
            if self._options.new_connections:
                channel = await stack.enter_async_context(_channel(self.url, self._options))
            return await self._call(channel, "ModelInfer", message.SerializeToString(), self._options.timeout)

    def outputs(self, answer: ServerAnswer) -> dict[str, NDArray[Any]]:
        try:
            reply, outputs = MESSAGES["InferResponse"].FromString(answer.content), {}
            for tensor, raw in itertools.zip_longest(reply.outputs, reply.raw_output_contents):
                dtype = DTYPES.get(tensor.datatype)
                if raw is None:
                    values = np.array(getattr(tensor.contents, CONTENTS_FIELDS[tensor.datatype]), dtype or object)
                else:
                    values = np.frombuffer(raw, dtype or np.uint8)
                outputs[tensor.name] = values if dtype is None else values.reshape(tensor.shape)
        except (DecodeError, KeyError, AttributeError) as error:
            raise ValueError(error) from None
        return outputs

    async def _call(self, channel: grpc.aio.Channel, method: str, message: bytes, seconds: float) -> ServerAnswer:
        stub: Any = channel.unary_unary(f"/{INFERENCE_SERVICE}/{method}")
        try:
            return ServerAnswer(None, await stub(message, timeout=seconds, metadata=self._metadata))
        except grpc.aio.AioRpcError as error:
            code, details = error.code().name, plain(error.details() or "")
        if code == "DEADLINE_EXCEEDED":
            return ServerAnswer(QueryFailure("timeout", f"no answer in {seconds:g} s", "no answer"))
        if code == "UNAVAILABLE" and channel.get_state() is not grpc.ChannelConnectivity.READY:
            return ServerAnswer(QueryFailure("no connection", details, "no answer"))
        details += f"; {KEY_HINT}" * (code == "UNAUTHENTICATED")
        return ServerAnswer(
            QueryFailure(f"gRPC {code}", details, "server error" if code in _SERVER_ERRORS else "refused")
        )
