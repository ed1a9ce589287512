"""The Open Inference Protocol's protobuf form, as the document that its JSON form gives."""

from collections.abc import Iterator, Mapping
from itertools import count
from typing import Any

import numpy as np
from google.protobuf.message import DecodeError

from oarlock import InputError, TooLargeError
from oarlock_service.core.jobs import Tensors
from oarlock_service.core.servable import Servable
from oarlock_service.errors import quote
from oarlock_service.protocols import v2
from oarlock_service.protocols.grpc_schema import CONTENTS_FIELDS, MESSAGES
from oarlock_service.protocols.tensors import datatype

MAX_FIELDS = 20_000
BYTES_PER_BYTE = 32
"""What a message may grow to, but for its raw tensors: a number of one byte takes 8, in two lists that grow."""

_RAW_INPUT_CONTENTS = 7
_VARINT, _LENGTH_DELIMITED, _FIXED_WIDTHS = 0, 2, {1: 8, 5: 4}


def without_raw_contents(data: bytes) -> tuple[bytes, list[memoryview]]:
    """An InferRequest's other fields, and its raw tensors as views: a parser would copy them twice.

    A message of millions of tiny fields is refused here, since each would become an object.
    """
    rest, raw = [], []
    for number, field, content in _fields(memoryview(data), MESSAGES["InferRequest"].DESCRIPTOR, count()):
        if number == _RAW_INPUT_CONTENTS and content is not None:
            raw.append(content)
        else:
            rest.append(field)
    return b"".join(rest), raw


def _fields(data: memoryview, kind: Any, seen: Iterator[int]) -> list[tuple[int, memoryview, memoryview | None]]:
    """Each field's number, all its bytes, and its content if it has a length."""
    found, end = [], 0
    while (start := end) < len(data):
        if next(seen) == MAX_FIELDS:
            raise TooLargeError(f"the message has more than the limit of {MAX_FIELDS:,} fields; pack its numbers")
        tag, end = _varint(data, start)
        (number, form), content = divmod(tag, 8), None
        if form == _LENGTH_DELIMITED:
            length, begin = _varint(data, end)
            content = data[begin : (end := begin + length)]
            if (field := kind.fields_by_number.get(number)) and field.message_type:
                _fields(content, field.message_type, seen)
        else:
            end = _varint(data, end)[1] if form == _VARINT else end + _FIXED_WIDTHS.get(form, len(data))
        if end > len(data):
            raise InputError("the message is not valid protobuf")
        found.append((number, data[start:end], content))
    return found


def _varint(data: memoryview, start: int) -> tuple[int, int]:
    value = 0
    for index, byte in enumerate(data[start : start + 10]):
        value |= (byte & 0x7F) << 7 * index
        if byte < 0x80:
            return value, start + index + 1
    raise InputError("the message is not valid protobuf")


def parse(kind: str, data: bytes) -> Any:
    try:
        return MESSAGES[kind].FromString(data)
    except DecodeError:
        raise InputError("the message is not valid protobuf") from None


def as_document(message: Any, raw: list[memoryview]) -> dict[str, Any]:
    if raw and (len(raw) != len(message.inputs) or any(each.contents.ListFields() for each in message.inputs)):
        raise InputError("raw_input_contents must have one entry for each input, and no input may then have contents")
    inputs = [
        {
            "name": each.name,
            "datatype": each.datatype,
            "shape": list(each.shape),
            # KServe's client passes on the sizes that it notes for HTTP.
            "parameters": parameters_of(each) | {"binary_data_size": None},
            "data": raw[index] if raw else _typed_contents(each),
        }
        for index, each in enumerate(message.inputs)
    ]
    outputs = [{"name": each.name, "parameters": parameters_of(each)} for each in message.outputs]
    return {"id": message.id or None, "parameters": parameters_of(message), "inputs": inputs, "outputs": outputs}


def parameters_of(message: Any) -> dict[str, object]:
    parameters: Mapping[str, Any] = message.parameters
    return {name: value for name, parameter in parameters.items() for _, value in parameter.ListFields()}


def _typed_contents(tensor: Any) -> object:
    if not (field := CONTENTS_FIELDS.get(tensor.datatype)):
        raise InputError(f"input {quote(tensor.name)} of type {quote(tensor.datatype)} needs raw_input_contents")
    values = getattr(tensor.contents, field)
    return list(values) if tensor.datatype == "BYTES" else np.asarray(values)


def fill_response(message: Any, servable: Servable, inference: v2.Inference, outputs: Tensors) -> None:
    """Always with raw tensors, since Triton's client reads no others."""
    message.model_name, message.model_version, message.id = servable.name, servable.version, inference.id or ""
    for wanted in inference.outputs:
        tensor = outputs[wanted.source]
        message.outputs.add(name=wanted.name, datatype=datatype(tensor.dtype), shape=tensor.shape)
        message.raw_output_contents.append(bytes(v2.raw(tensor)))
