"""Inference in the Open Inference Protocol, with Triton's binary tensors."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, TypeVar

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field, ValidationError, WithJsonSchema

from oarlock import InputError
from oarlock.model import Model, TensorSpec
from oarlock_service.core.jobs import Tensors
from oarlock_service.errors import quote
from oarlock_service.protocols.json_writer import write_json
from oarlock_service.protocols.tensors import datatype, find_spec, require_size, to_array

LENGTH_HEADER = "inference-header-content-length"

Count = Annotated[int, Field(ge=0, lt=2**63)]
Data = Annotated[Any, WithJsonSchema({"type": "array", "items": {}, "description": "Row-major; flat or nested."})]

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


def decode(document: Any, binary: memoryview, model: Model, max_tensor_size: int) -> Inference:
    """The binary tensors are views of the body, not copies."""
    request = validate(InferenceRequest, document)
    parameters = request.parameters or RequestParameters()
    parts: list[InferenceRequest | RequestInput | RequestOutput] = [request, *request.inputs, *(request.outputs or ())]
    for part in parts:
        _refuse_unsupported(part.parameters)

    inputs: Tensors = {}
    for given in request.inputs:
        spec = find_spec(given.name, model.inputs, "input")
        if spec.name in inputs:
            raise InputError(f"input {spec.name!r} is given twice")
        if given.datatype != datatype(spec.dtype):
            raise InputError(f"input {spec.name!r} must be {datatype(spec.dtype)}, not {quote(given.datatype)}")
        require_size(spec, given.shape, max_tensor_size)
        size = given.parameters.binary_data_size if given.parameters else None
        if (size is None) == (given.data is None):
            raise InputError(f"input {spec.name!r} needs either data or parameters.binary_data_size, and not both")
        if size is None:
            inputs[spec.name] = _from_json(given, spec)
        elif size > len(binary):
            raise InputError(
                f"input {spec.name!r} has binary_data_size {size}, but only {len(binary)} bytes are left after the "
                "JSON; Inference-Header-Content-Length must give the length of the JSON"
            )
        else:
            inputs[spec.name], binary = _from_bytes(binary[:size], spec, given.shape), binary[size:]
    if len(binary):
        raise InputError(f"the body has {len(binary)} bytes more than its binary_data_size parameters add up to")

    outputs = _wanted_outputs(request.outputs, model, parameters.binary_data_output)
    return Inference(inputs, outputs, request.id, parameters.timeout / 1e6 if parameters.timeout else None)


def decode_raw(body: memoryview, model: Model, max_tensor_size: int) -> Inference:
    """Triton's form without any JSON: the body is one item of the only input, whose open size follows from it."""
    shape = [size for spec in model.inputs for size in spec.shape]
    if shape.count(-1) > 1 and shape[0] == -1:
        shape[0] = 1
    if len(model.inputs) != 1 or shape.count(-1) > 1:
        raise InputError(
            "Inference-Header-Content-Length: 0 needs a model with one input, with one open size besides the batch"
        )
    (spec,) = model.inputs
    if -1 in shape:
        shape[shape.index(-1)] = len(body) // max(-math.prod(shape) * spec.dtype.itemsize, 1)
    require_size(spec, shape, max_tensor_size)
    return Inference({spec.name: _from_bytes(body, spec, shape)}, _wanted_outputs(None, model, binary=True))


def _refuse_unsupported(parameters: Message | None) -> None:
    for key, value in (parameters.model_extra or {}).items() if parameters else ():
        for prefix, feature in _UNSUPPORTED.items():
            if key.startswith(prefix) and not (isinstance(value, int) and value == 0):
                raise InputError(f"parameter {quote(key)}: Oarlock does not support {feature}")


def _wanted_outputs(asked: list[RequestOutput] | None, model: Model, binary: bool) -> list[WantedOutput]:
    wanted: dict[str, WantedOutput] = {}
    for output in asked or ():
        if output.name in wanted:
            raise InputError(f"output {quote(output.name)} is asked for twice")
        own = output.parameters.binary_data if output.parameters else None
        source = find_spec(output.name, model.outputs, "output").name
        wanted[output.name] = WantedOutput(output.name, source, binary if own is None else own)
    return list(wanted.values()) or [WantedOutput(spec.name, spec.name, binary) for spec in model.outputs]


def _from_json(given: RequestInput, spec: TensorSpec) -> NDArray[Any]:
    tensor, count = to_array(given.data, spec), math.prod(given.shape)
    if tensor.size != count:
        raise InputError(f"input {spec.name!r} of shape {given.shape} needs {count} values, but has {tensor.size}")
    return tensor.reshape(given.shape)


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


def encode(name: str, version: str, request: Inference, outputs: Tensors) -> tuple[Iterator[bytes], list[memoryview]]:
    """The reply's JSON, and the binary tensors that follow it."""
    entries, blobs = [], []
    for wanted in request.outputs:
        tensor = outputs[wanted.source]
        entry: dict[str, Any] = {"name": wanted.name, "datatype": datatype(tensor.dtype), "shape": tensor.shape}
        if wanted.binary:
            entry["parameters"] = {"binary_data_size": tensor.nbytes}
            blobs.append(tensor.ravel().view(np.uint8).data)
        else:
            entry["data"] = tensor.ravel()
        entries.append(entry)
    identity = {} if request.id is None else {"id": request.id}
    return write_json({"model_name": name, "model_version": version, **identity, "outputs": entries}), blobs
