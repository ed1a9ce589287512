"""Inference in the Open Inference Protocol, with Triton's binary tensors."""

import math
import uuid
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Annotated, Any, TypeVar

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field, ValidationError, WithJsonSchema

from oarlock import InputError
from oarlock.model import TensorSpec
from oarlock_service.core.jobs import Tensors
from oarlock_service.core.request import Request
from oarlock_service.core.servable import Servable
from oarlock_service.errors import quote
from oarlock_service.protocols import picture, v2_pictures
from oarlock_service.protocols.json_writer import write_json
from oarlock_service.protocols.tensors import BYTES, DTYPES, datatype, find_spec, require_size, to_array
from oarlock_service.settings import Settings

LENGTH_HEADER = "inference-header-content-length"

Count = Annotated[int, Field(ge=0, lt=2**63)]
Data = Annotated[Any, WithJsonSchema({"type": "array", "items": {}, "description": "Row-major; flat or nested."})]

_COPIES_OF_TEXT = 2  # A reply's elements are framed, or decoded and written as JSON.
_BYTES_TO_CHECK = 4  # for each converted value: the masks that show whether it was lost
_UNSUPPORTED = {
    "priority": "request priorities",
    "sequence_": "sequences",
    "shared_memory_": "shared memory",
    "classification": "the classification extension",
    "triton_": "Triton's reserved parameters",
}


class Message(BaseModel):
    """Unknown keys are let through: KServe's client adds some."""

    model_config = ConfigDict(strict=True, extra="allow")


class RequestParameters(Message):
    binary_data_output: bool = Field(default=False, description="Send every output as a binary tensor.")
    timeout: Count | None = Field(default=None, description="Microseconds; 0 is no limit.")
    triton_enable_empty_final_response: bool = Field(default=False, description="No effect: each answer is final.")


class InputParameters(Message):
    binary_data_size: Count | None = Field(
        default=None, description="Bytes of this tensor after the JSON, in place of data."
    )


class OutputParameters(Message):
    binary_data: bool | None = None


class RequestInput(Message):
    name: str
    datatype: str = Field(examples=["FP32"])
    shape: Annotated[list[Count], Field(max_length=32, fail_fast=True)]
    parameters: InputParameters | None = None
    data: Data = None


class RequestOutput(Message):
    name: str
    parameters: OutputParameters | None = None


class InferenceRequest(Message):
    id: str | None = Field(default=None, max_length=1024, description="Comes back in the reply.")
    parameters: RequestParameters | None = None
    inputs: Annotated[list[RequestInput], Field(max_length=4096, fail_fast=True)]
    outputs: Annotated[list[RequestOutput], Field(max_length=4096, fail_fast=True)] | None = None


M = TypeVar("M", bound=Message)


def validate(kind: type[M], document: Any) -> M:
    if not isinstance(document, dict):
        raise InputError("the body must be a JSON object")
    try:
        return kind.model_validate(document)
    except ValidationError as error:
        first = error.errors(include_url=False)[0]
        where = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in first["loc"]).lstrip(".")
        problem = "Input should be an object" if first["type"] == "model_type" else first["msg"]
        got = "" if first["type"] == "missing" else f"; got {quote(first['input'])}"
        raise InputError(f"{where}: {problem.replace('Input should', 'should')}{got}") from None


@dataclass(frozen=True)
class WantedOutput:
    name: str
    """As the request spelt it."""
    source: str
    binary: bool


@dataclass(frozen=True)
class Inference:
    inputs: Tensors
    outputs: list[WantedOutput]
    id: str | None = None
    timeout_seconds: float | None = None
    parameters: Mapping[str, object] = field(default_factory=dict)
    """Those that the protocol itself does not define."""


def decode(document: Any, binary: memoryview, servable: Servable, settings: Settings) -> Inference:
    """An input's `data` may also be a memoryview of its raw contents. Binary tensors are views, not copies."""
    request = validate(InferenceRequest, document)
    parameters = request.parameters or RequestParameters()
    parts: list[InferenceRequest | RequestInput | RequestOutput] = [request, *request.inputs, *(request.outputs or ())]
    for part in parts:
        _refuse_unsupported(part.parameters)

    contents = _contents(request.inputs, binary)
    if [given.datatype for given in request.inputs] == ["BYTES"] and picture.task_of(servable):
        inputs = {v2_pictures.INPUT.name: v2_pictures.tensor_of(contents[0], request.inputs[0].shape)}
        outputs: Sequence[TensorSpec] = [v2_pictures.OUTPUT]
    else:
        inputs, outputs = _tensors(request.inputs, contents, servable.as_model().inputs, settings), servable.outputs

    asked, identity = request.outputs, request.id
    if settings.is_kserve_paddle:
        asked, identity = asked or [RequestOutput(name="output-0")], identity or str(uuid.uuid4())
    wanted = _wanted_outputs(asked, outputs, parameters.binary_data_output)
    timeout = parameters.timeout / 1e6 if parameters.timeout else None
    return Inference(inputs, wanted, identity, timeout, parameters.model_extra or {})


def decode_raw(body: memoryview, servable: Servable, settings: Settings) -> Inference:
    """Triton's form without any JSON: the body is one item of the only input, whose open size follows from it."""
    if not servable.inputs:
        inputs = {v2_pictures.INPUT.name: v2_pictures.tensor_of([body], [1, 1])}
        return Inference(inputs, _wanted_outputs(None, [v2_pictures.OUTPUT], binary=True))
    shape = [size for spec in servable.inputs for size in spec.shape]
    if shape.count(-1) > 1 and shape[0] == -1:
        shape[0] = 1
    if len(servable.inputs) != 1 or shape.count(-1) > 1:
        raise InputError(
            "Inference-Header-Content-Length: 0 needs a model with one input, with one open size besides the batch"
        )
    (spec,) = servable.inputs
    if -1 in shape:
        shape[shape.index(-1)] = len(body) // max(-math.prod(shape) * spec.dtype.itemsize, 1)
    require_size(spec, shape, settings.max_tensor_size)
    return Inference({spec.name: _from_bytes(body, spec, shape)}, _wanted_outputs(None, servable.outputs, binary=True))


async def answer(request: Request, servable: Servable, inference: Inference) -> Tensors:
    if inference.timeout_seconds:
        request.set_timeout(inference.timeout_seconds)
    files = inference.inputs.get(v2_pictures.INPUT.name)
    if files is None or files.dtype != BYTES:
        return await request.run(servable.as_model(), await _converted(request, servable.inputs, inference.inputs))
    replies = await v2_pictures.answer(request, servable, list(files.flat), inference.parameters)
    request.keep_output(_COPIES_OF_TEXT * sum(map(len, replies)))
    return {v2_pictures.OUTPUT.name: np.fromiter(replies, BYTES).reshape(files.shape)}


async def _converted(request: Request, specs: Sequence[TensorSpec], inputs: Tensors) -> Tensors:
    for spec in specs:
        if (tensor := inputs.get(spec.name)) is not None and tensor.dtype != spec.dtype:
            request.memory.keep(tensor.size * spec.dtype.itemsize)
            with request.hold(_BYTES_TO_CHECK * tensor.size):
                inputs = inputs | {spec.name: await request.work("decode", to_array, tensor, spec)}
    return inputs


def _contents(inputs: list[RequestInput], binary: memoryview) -> list[Any]:
    """For each input its `data`, or its part of the bytes that follow the JSON."""
    contents = []
    for given in inputs:
        size = given.parameters.binary_data_size if given.parameters else None
        if (size is None) == (given.data is None):
            raise InputError(
                f"input {quote(given.name)} needs either data or parameters.binary_data_size, and not both"
            )
        if size is None:
            contents.append(given.data)
        elif size > len(binary):
            raise InputError(
                f"input {quote(given.name)} has binary_data_size {size}, but only {len(binary)} bytes are left after "
                "the JSON; Inference-Header-Content-Length must give the length of the JSON"
            )
        else:
            contents.append(binary[:size])
            binary = binary[size:]
    if len(binary):
        raise InputError(f"the body has {len(binary)} bytes more than its binary_data_size parameters add up to")
    return contents


def _tensors(
    inputs: list[RequestInput], contents: list[Any], specs: Sequence[TensorSpec], settings: Settings
) -> Tensors:
    tensors: Tensors = {}
    for given, data in zip(inputs, contents, strict=True):
        is_any_name = settings.is_kserve_paddle and len(inputs) == len(specs) == 1
        spec = specs[0] if is_any_name else find_spec(given.name, specs, "input")
        if spec.name in tensors:
            raise InputError(f"input {spec.name!r} is given twice")
        if given.datatype != datatype(spec.dtype) and not (settings.is_kserve_paddle and given.datatype in DTYPES):
            raise InputError(f"input {spec.name!r} must be {datatype(spec.dtype)}, not {quote(given.datatype)}")
        require_size(spec, given.shape, settings.max_tensor_size)
        if not isinstance(data, memoryview):
            tensors[spec.name] = _from_json(data, spec, given.shape)
        elif given.datatype == datatype(spec.dtype):
            tensors[spec.name] = _from_bytes(data, spec, given.shape)
        else:  # `answer` converts it, on a worker and within the budget.
            tensors[spec.name] = _from_bytes(data, replace(spec, dtype=DTYPES[given.datatype]), given.shape)
    return tensors


def _refuse_unsupported(parameters: Message | None) -> None:
    for key, value in (parameters.model_extra or {}).items() if parameters else ():
        for prefix, feature in _UNSUPPORTED.items():
            if key.startswith(prefix) and not (isinstance(value, int) and value == 0):
                raise InputError(f"parameter {quote(key)}: Oarlock does not support {feature}")


def _wanted_outputs(asked: list[RequestOutput] | None, specs: Sequence[TensorSpec], binary: bool) -> list[WantedOutput]:
    wanted: dict[str, WantedOutput] = {}
    for output in asked or ():
        if output.name in wanted:
            raise InputError(f"output {quote(output.name)} is asked for twice")
        own = output.parameters.binary_data if output.parameters else None
        source = find_spec(output.name, specs, "output").name
        wanted[output.name] = WantedOutput(output.name, source, binary if own is None else own)
    return list(wanted.values()) or [WantedOutput(spec.name, spec.name, binary) for spec in specs]


def _from_json(data: Any, spec: TensorSpec, shape: Sequence[int]) -> NDArray[Any]:
    tensor, count = to_array(data, spec), math.prod(shape)
    if tensor.size != count:
        raise InputError(f"input {spec.name!r} of shape {shape} needs {count} values, but has {tensor.size}")
    return tensor.reshape(shape)


def _from_bytes(data: memoryview, spec: TensorSpec, shape: Sequence[int]) -> NDArray[Any]:
    needed = math.prod(shape) * spec.dtype.itemsize
    if len(data) != needed:
        raise InputError(
            f"input {spec.name!r} of shape {shape} and type {datatype(spec.dtype)} needs {needed} bytes, "
            f"but has {len(data)}"
        )
    if spec.dtype == np.bool_:  # kernels take a BOOL to be exactly 0 or 1
        return np.frombuffer(data, np.uint8).astype(np.bool_).reshape(shape)
    tensor = np.frombuffer(data, spec.dtype).reshape(shape)
    return tensor if tensor.flags.aligned else tensor.copy()


def raw(tensor: NDArray[Any]) -> memoryview:
    """A tensor's binary form."""
    return v2_pictures.framed(tensor.flat) if tensor.dtype == BYTES else tensor.ravel().view(np.uint8).data


def encode(name: str, version: str, request: Inference, outputs: Tensors) -> tuple[Iterator[bytes], list[memoryview]]:
    """The reply's JSON, and the binary tensors that follow it."""
    entries, blobs = [], []
    for wanted in request.outputs:
        tensor = outputs[wanted.source]
        entry: dict[str, Any] = {"name": wanted.name, "datatype": datatype(tensor.dtype), "shape": tensor.shape}
        if wanted.binary:
            blobs.append(raw(tensor))
            entry["parameters"] = {"binary_data_size": len(blobs[-1])}
        elif tensor.dtype == BYTES:
            entry["data"] = (element.decode() for element in tensor.flat)
        else:
            entry["data"] = tensor.ravel()
        entries.append(entry)
    identity = {} if request.id is None else {"id": request.id}
    return write_json({"model_name": name, "model_version": version, **identity, "outputs": entries}), blobs
