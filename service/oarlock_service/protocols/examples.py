"""Requests that a model accepts, for the start-up message and the API page."""

import json
import shlex
from typing import Any

import numpy as np

from oarlock.model import Model
from oarlock_service.core.jobs import Tensors
from oarlock_service.protocols.tensors import describe

_LOD = ".lod"


def example_inputs(model: Model) -> Tensors:
    """Ones suit any scale, and zeros any index."""
    shapes = model.example_shapes
    return {
        spec.name: np.array([0, shapes[spec.name.removesuffix(_LOD)][0]], spec.dtype)
        if spec.name.endswith(_LOD)
        else np.full(shapes[spec.name], spec.dtype.kind == "f", spec.dtype)
        for spec in model.inputs
    }


def example_request(model: Model) -> dict[str, Any]:
    inputs = example_inputs(model)
    return {
        "inputs": [
            {**describe(spec), "shape": list(inputs[spec.name].shape), "data": inputs[spec.name].ravel().tolist()}
            for spec in model.inputs
        ]
    }


def example_command(model: Model) -> str:
    """A shell command that prints the body of a v2 request. Written out, the body would fill the screen."""
    entries = []
    for entry in example_request(model)["inputs"]:
        data = entry.pop("data")
        values = f"[{data[0]}]*{len(data)}" if len(set(data)) == 1 else str(data)
        entries.append(json.dumps(entry)[:-1] + f', "data": {values}}}')
    return "python3 -c " + shlex.quote(f'import json; print(json.dumps({{"inputs": [{", ".join(entries)}]}}))')
