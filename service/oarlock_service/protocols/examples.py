"""Requests that a model accepts, for the start-up message and the API page."""

import base64
import json
import math
import shlex
import sys
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from io import BytesIO
from typing import Any

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from oarlock import InputError
from oarlock.model import Model
from oarlock_service.core.jobs import Tensors
from oarlock_service.protocols.tensors import describe

_LOD = ".lod"
_MAX_SHORT_NUMBERS = 400  # The API page gives each number a line.
_SHORT_SIDES = (4, 8, 16, 32)


def example_inputs(model: Model, shapes: Mapping[str, tuple[int, ...]]) -> Tensors:
    """Ones suit any scale, and zeros any index."""
    return {
        spec.name: np.array([0, shapes[spec.name.removesuffix(_LOD)][0]], spec.dtype)
        if spec.name.endswith(_LOD)
        else np.full(shapes[spec.name], spec.dtype.kind == "f", spec.dtype)
        for spec in model.inputs
    }


def short_example_inputs(model: Model) -> Tensors | None:
    """The model's example, with its open axes cut short if it is too long to read. None if it takes nothing short."""
    for side in (sys.maxsize, *_SHORT_SIDES):
        shapes = {
            spec.name: tuple(
                min(size, side) if declared < 0 else size
                for size, declared in zip(model.example_shapes[spec.name], spec.shape, strict=False)
            )
            for spec in model.inputs
        }
        if sum(map(math.prod, shapes.values())) <= _MAX_SHORT_NUMBERS:
            with suppress(InputError):
                model.prepare(inputs := example_inputs(model, shapes))
                return inputs
    return None


def example_request(model: Model, inputs: Tensors) -> dict[str, Any]:
    return {
        "inputs": [
            {**describe(spec), "shape": list(inputs[spec.name].shape), "data": inputs[spec.name].ravel().tolist()}
            for spec in model.inputs
        ]
    }


@cache
def example_picture() -> bytes:
    """A word and a disc, in a PNG of a few hundred bytes, in base64."""
    draw = ImageDraw.Draw(picture := Image.new("1", (192, 64), 1))
    draw.text((10, 16), "Hello", 0, ImageFont.load_default(28))
    draw.ellipse((136, 10, 180, 54), 0)
    picture.save(file := BytesIO(), "PNG")
    return base64.b64encode(file.getvalue())


def example_command(model: Model) -> str:
    """A shell command that prints the body of a v2 request. Written out, the body would fill the screen."""
    entries = []
    for entry in example_request(model, example_inputs(model, model.example_shapes))["inputs"]:
        data = entry.pop("data")
        values = f"[{data[0]}]*{len(data)}" if len(set(data)) == 1 else str(data)
        entries.append(json.dumps(entry)[:-1] + f', "data": {values}}}')
    return "python3 -c " + shlex.quote(f'import json; print(json.dumps({{"inputs": [{", ".join(entries)}]}}))')
