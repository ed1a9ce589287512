"""What is sent, whatever the transport.

A tensor is a window on one block of noise, so a new shape costs the tester no time and no memory.
"""

import math
import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import orjson
from numpy.typing import NDArray

from oarlock_service.loadtest.errors import LoadTestError
from oarlock_service.loadtest.shapes import PICTURE_FACTS, DeclaredInput, ModelInputs, Shape

NOISE_ELEMENTS = 65_521  # a prime, so that the noise does not repeat in step with a tensor's rows
DTYPES: dict[str, np.dtype[Any]] = {
    "BOOL": np.dtype(bool),
    **{f"FP{bits}": np.dtype(f"<f{bits // 8}") for bits in (16, 32, 64)},
    **{f"INT{bits}": np.dtype(f"<i{bits // 8}") for bits in (8, 16, 32, 64)},
    **{f"UINT{bits}": np.dtype(f"<u{bits // 8}") for bits in (8, 16, 32, 64)},
}

Piece = bytes | memoryview


class QueryTensor(NamedTuple):
    name: str
    datatype: str
    shape: Shape
    pieces: list[Piece]  # its little-endian bytes; or, for JSON, its values with a comma after each


class QueryPicture(NamedTuple):
    source: Path | bytes
    length: int
    page: int = 1
    is_pdf: bool = False

    def pieces(self) -> Iterator[Piece]:
        """Read once there is a connection: a request that waits holds no file."""
        yield self.source if isinstance(self.source, bytes) else self.source.read_bytes()


@dataclass(frozen=True, slots=True)
class Query:
    """One request of the test: tensors, or a picture."""

    shapes: tuple[Shape, ...]
    size: int  # elements of the largest tensor, or pixels
    tensors: Sequence[QueryTensor] = ()
    binary: bool = True
    picture: QueryPicture | None = None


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

    def window(self, start: int, count: int) -> Iterator[Piece]:
        while count > 0:
            stop = min(start + count, NOISE_ELEMENTS)
            yield self._block[start * self._width : stop * self._width]
            start, count = 0, count - (stop - start)


class TensorQueries:
    """Makes queries for given shapes. Their values differ, so that an answer left over from another one shows."""

    def __init__(self, declared: ModelInputs, binary: bool, seed: int) -> None:
        for each in declared.inputs:
            if each.datatype not in DTYPES:
                raise LoadTestError(f"input {each.name!r} is {each.datatype}; only numbers and BOOL can be generated")
        self._declared, self._binary = declared, binary
        self._noise = {each.datatype: Noise(DTYPES[each.datatype], binary, seed) for each in declared.inputs}
        self._rng = random.Random(seed)

    def make(self, given: dict[str, Shape]) -> Query:
        shapes = self._declared.complete(given)
        main = max(shapes.values(), key=lambda shape: (len(shape) > 2, math.prod(shape)))
        tensors = [
            QueryTensor(each.name, each.datatype, shapes[each.name], self._values(each, shapes, main))
            for each in self._declared.inputs
        ]
        return Query(tuple(shapes.values()), math.prod(main), tensors, self._binary)

    def _values(self, input: DeclaredInput, shapes: dict[str, Shape], main: Shape) -> list[Piece]:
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
