"""`:predict`, as KServe and TensorFlow Serving have it."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from oarlock import InputError
from oarlock.model import Model
from oarlock_service.core.jobs import Tensors
from oarlock_service.errors import quote
from oarlock_service.protocols.json_writer import write_json
from oarlock_service.protocols.tensors import find_spec, require_size, to_array


@dataclass(frozen=True)
class Prediction:
    runs: Iterable[Tensors]
    """The inputs of each run. There is one run, unless `apart`."""
    in_rows: bool
    apart: bool = False
    """Each instance runs alone and gets its outputs whole, because they cannot be split by instance: boxes, say."""


def decode(document: Any, model: Model, max_tensor_size: int) -> Prediction:
    if not isinstance(document, dict) or ("instances" in document) == ("inputs" in document):
        raise InputError('the body must be a JSON object with either "instances" (rows) or "inputs" (columns)')
    if str(signature := document.get("signature_name") or "serving_default") != "serving_default":
        raise InputError(f"signature_name {quote(signature)}: Oarlock does not support signatures")
    in_rows = "instances" in document
    columns = _to_columns(document["instances"]) if in_rows else document["inputs"]
    if not isinstance(columns, dict):
        if len(model.inputs) != 1:
            names = [spec.name for spec in model.inputs]
            raise InputError(f"the model has several inputs, so give objects with the keys {names}")
        columns = {model.inputs[0].name: columns}

    inputs: Tensors = {}
    for name, data in columns.items():
        if name == "b64":
            raise InputError('Oarlock does not support "b64" values here; post pictures to the /image route')
        spec = find_spec(name, model.inputs, "input")
        inputs[spec.name] = to_array(data, spec)
        require_size(spec, inputs[spec.name].shape, max_tensor_size)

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


def encode(request: Prediction, answers: list[Tensors]) -> Iterator[bytes]:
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
