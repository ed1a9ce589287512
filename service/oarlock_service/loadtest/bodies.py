"""Request bodies. A tensor is a window on one block of noise, so a new shape costs the tester no time and no memory."""

import math
import random
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import orjson
from numpy.typing import NDArray

from oarlock_service.loadtest.errors import LoadTestError
from oarlock_service.loadtest.shapes import PICTURE_FACTS, Input, Shape, Signature

JSON_LENGTH = "Inference-Header-Content-Length"
NOISE_ELEMENTS = 65_521  # a prime, so that the noise does not repeat in step with a tensor's rows
DTYPES: dict[str, np.dtype[Any]] = {
    "BOOL": np.dtype(bool),
    **{f"FP{bits}": np.dtype(f"<f{bits // 8}") for bits in (16, 32, 64)},
    **{f"INT{bits}": np.dtype(f"<i{bits // 8}") for bits in (8, 16, 32, 64)},
    **{f"UINT{bits}": np.dtype(f"<u{bits // 8}") for bits in (8, 16, 32, 64)},
}

Chunk = bytes | memoryview


@dataclass(frozen=True, slots=True)
class Request:
    shapes: tuple[Shape, ...]
    size: int  # elements of the largest tensor, or pixels
    headers: dict[str, str]
    length: int
    chunks: Callable[[], Iterable[Chunk]]  # called once there is a connection: a request that waits holds no body


def picture_request(path: Path, width: int, height: int) -> Request:
    headers = {"Content-Type": "application/octet-stream"}
    return Request(((height, width),), width * height, headers, path.stat().st_size, lambda: [path.read_bytes()])


class Noise:
    """Random values of one type, ready to send. In JSON each takes the same number of bytes, its comma included."""

    def __init__(self, dtype: np.dtype[Any], binary: bool, seed: int) -> None:
        rng = np.random.default_rng(seed)
        if dtype.kind == "f":
            values, form = rng.random(NOISE_ELEMENTS).astype(dtype), "{:.3f},"
        else:  # wide integers are mostly indices, and only the smallest are safe in every table
            values, form = rng.integers(256 if dtype == np.uint8 else 2, size=NOISE_ELEMENTS).astype(dtype), "{:3},"
        if binary:
            self._block = memoryview(values.tobytes())
        else:
            texts = map(("false,", " true,").__getitem__ if dtype.kind == "b" else form.format, values.tolist())
            self._block = memoryview("".join(texts).encode())
        self._width = len(self._block) // NOISE_ELEMENTS

    def window(self, start: int, count: int) -> Iterator[Chunk]:
        while count > 0:
            stop = min(start + count, NOISE_ELEMENTS)
            yield self._block[start * self._width : stop * self._width]
            start, count = 0, count - (stop - start)


class TensorEncoder:
    """Makes Open Inference v2 requests. Their values differ, so that an answer left over from another one shows."""

    def __init__(self, signature: Signature, binary: bool, seed: int) -> None:
        for each in signature.inputs:
            if each.datatype not in DTYPES:
                raise LoadTestError(f"input {each.name!r} is {each.datatype}; only numbers and BOOL can be generated")
        self._signature, self._binary = signature, binary
        self._noise = {each.datatype: Noise(DTYPES[each.datatype], binary, seed) for each in signature.inputs}
        self._rng = random.Random(seed)

    def encode(self, given: dict[str, Shape]) -> Request:
        shapes = self._signature.complete(given)
        main = max(shapes.values(), key=lambda shape: (len(shape) > 2, math.prod(shape)))
        tensors = [
            (
                {"name": each.name, "shape": shapes[each.name], "datatype": each.datatype},
                self._values(each, shapes, main),
            )
            for each in self._signature.inputs
        ]
        headers, chunks = _binary_body(tensors) if self._binary else _json_body(tensors)
        return Request(tuple(shapes.values()), math.prod(main), headers, sum(map(len, chunks)), lambda: chunks)

    def _values(self, input: Input, shapes: dict[str, Shape], main: Shape) -> list[Chunk]:
        shape = shapes[input.name]
        values: NDArray[Any]
        if input.name.endswith(".lod"):
            values = np.linspace(0, shapes.get(input.name.removesuffix(".lod"), main)[0], math.prod(shape))
        elif input.name == "scale_factor":
            values = np.ones(shape)
        elif input.name in PICTURE_FACTS and shape:
            values = np.resize([*main[-2:], 1][: shape[-1]], shape)  # height, width and, in im_info, the scale
        else:
            return list(self._noise[input.datatype].window(self._rng.randrange(NOISE_ELEMENTS), math.prod(shape)))
        values = values.astype(DTYPES[input.datatype])
        return [values.tobytes() if self._binary else orjson.dumps(values.ravel().tolist())[1:-1] + b","]


Tensor = tuple[dict[str, Any], list[Chunk]]


def _binary_body(tensors: list[Tensor]) -> tuple[dict[str, str], list[Chunk]]:
    inputs = [{**fields, "parameters": {"binary_data_size": sum(map(len, data))}} for fields, data in tensors]
    head = orjson.dumps({"inputs": inputs, "parameters": {"binary_data_output": True}})
    headers = {"Content-Type": "application/octet-stream", JSON_LENGTH: str(len(head))}
    return headers, [head, *(chunk for _, data in tensors for chunk in data)]


def _json_body(tensors: list[Tensor]) -> tuple[dict[str, str], list[Chunk]]:
    chunks: list[Chunk] = [b'{"inputs":[']
    for fields, data in tensors:
        without_last_comma = [*data[:-1], *(chunk[:-1] for chunk in data[-1:])]
        chunks += [orjson.dumps(fields)[:-1], b',"data":[', *without_last_comma, b"]},"]
    return {"Content-Type": "application/json"}, [*chunks[:-1], b"]}]}"]
