"""`:predict`, as KServe and TensorFlow Serving have it."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import orjson

from oarlock import InputError
from oarlock_service.core.jobs import Tensors
from oarlock_service.core.request import Request
from oarlock_service.core.servable import Servable
from oarlock_service.errors import quote
from oarlock_service.protocols import picture
from oarlock_service.protocols.json_writer import whole_json, write_json
from oarlock_service.protocols.several import each_that_fits
from oarlock_service.protocols.tensors import find_spec, require_size, to_array
from oarlock_service.protocols.upload import decode_file

_BYTES_PER_TENSOR = 512  # the objects around an output, which count once there is one for each instance


@dataclass(frozen=True)
class Prediction:
    runs: Iterable[Tensors]
    """The inputs of each run. There is one run, unless `apart`."""
    in_rows: bool
    apart: bool = False
    """Each instance runs alone and gets its outputs whole, because they cannot be split by instance: boxes, say."""


@dataclass(frozen=True)
class Pictures:
    files: list[bytes]
    options: Mapping[str, object]
    in_rows: bool


def decode(document: Any, request: Request, servable: Servable) -> Prediction | Pictures:
    if not isinstance(document, dict) or ("instances" in document) == ("inputs" in document):
        raise InputError('the body must be a JSON object with either "instances" (rows) or "inputs" (columns)')
    if (signature := document.get("signature_name")) is not None and str(signature) not in ("", "serving_default"):
        raise InputError(f"signature_name {quote(signature)}: Oarlock does not support signatures")
    in_rows = "instances" in document
    columns = _to_columns(document["instances"]) if in_rows else document["inputs"]
    if texts := _b64_values(columns):
        parameters = document.get("parameters")
        options = picture.options_among(servable, parameters if isinstance(parameters, dict) else {})
        picture.require_few(len(texts))
        files = [decode_file(request, text, '"b64"') for text in texts]
        return Pictures(files, options, in_rows or request.limits.is_kserve_paddle)

    model = servable.as_model().model
    if not isinstance(columns, dict):
        if len(model.inputs) != 1:
            names = [spec.name for spec in model.inputs]
            raise InputError(f"the model has several inputs, so give objects with the keys {names}")
        columns = {model.inputs[0].name: columns}

    inputs: Tensors = {}
    for name, data in columns.items():
        spec = find_spec(name, model.inputs, "input")
        inputs[spec.name] = to_array(data, spec)
        require_size(spec, inputs[spec.name].shape, request.limits.max_tensor_size)

    if request.limits.is_kserve_paddle:
        return Prediction([inputs], in_rows=True)
    if in_rows and len(model.outputs) > 1 and not model.rows_are_independent:
        rows = range(len(document["instances"]))
        return Prediction(({name: t[row : row + 1] for name, t in inputs.items()} for row in rows), True, apart=True)
    return Prediction([inputs], in_rows)


def _to_columns(instances: Any) -> Any:
    if not isinstance(instances, list | np.ndarray) or not len(instances):
        raise InputError('"instances" must be a list with at least one item')
    if not isinstance(instances[0], dict):
        return instances
    names = instances[0].keys()
    if not all(isinstance(instance, dict) and instance.keys() == names for instance in instances):
        raise InputError(f"every instance must have the keys of the first: {quote(list(names))}")
    return {name: [instance[name] for instance in instances] for name in names}


def _b64_values(columns: Any) -> list[str]:
    """The pictures of a lone column, whatever its name. Empty if the columns hold numbers."""
    named = columns if isinstance(columns, dict) else {"": columns}
    for name, column in named.items():
        values = column if isinstance(column, list) else [column]
        if name != "b64" and not any(isinstance(value, dict) and "b64" in value for value in values[:1]):
            continue
        if name != "b64":
            values = [value.get("b64") if isinstance(value, dict) and len(value) == 1 else None for value in values]
        if len(named) > 1 or not values or not all(isinstance(value, str) for value in values):
            raise InputError('each picture must be {"b64": "<base64>"} alone; options go in "parameters"')
        return values
    return []


async def answer(request: Request, servable: Servable, asked: Prediction | Pictures) -> Iterator[bytes]:
    if isinstance(asked, Pictures):
        return await _read_pictures(request, servable, asked)
    answers = []
    for inputs in asked.runs:
        answers.append(await request.run(servable.as_model(), inputs))
        request.keep_output(_BYTES_PER_TENSOR * len(servable.outputs))
    if request.limits.is_kserve_paddle:
        return write_json({"predictions": answers[0][servable.outputs[0].name]})
    return _encode(asked, answers)


async def _read_pictures(request: Request, servable: Servable, asked: Pictures) -> Iterator[bytes]:
    async def read(data: bytes) -> bytes:
        reply = await picture.read(request, servable, data, asked.options)
        return await request.work("encode", whole_json, reply, request.keep_output)

    replies = await each_that_fits(request, read, asked.files)
    return write_json({"predictions" if asked.in_rows else "outputs": map(orjson.Fragment, replies)})


def _encode(request: Prediction, answers: list[Tensors]) -> Iterator[bytes]:
    """A lone output goes without its name."""
    outputs = answers[0]
    if request.apart:
        return write_json({"predictions": answers})
    if len(outputs) == 1:
        return write_json({"predictions" if request.in_rows else "outputs": next(iter(outputs.values()))})
    if not request.in_rows:
        return write_json({"outputs": outputs})
    rows = range(len(next(iter(outputs.values()))))
    return write_json({"predictions": ({name: t[row, ...] for name, t in outputs.items()} for row in rows)})
