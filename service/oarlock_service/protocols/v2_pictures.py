"""Pictures in a BYTES tensor. Each element is a picture file, or the JSON of a request to PaddleX."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from oarlock import InputError, TooLargeError
from oarlock.model import TensorSpec
from oarlock_service.core.request import Request
from oarlock_service.core.servable import Servable
from oarlock_service.errors import quote
from oarlock_service.pictures.files import Bytes
from oarlock_service.protocols import paddlex, picture, upload
from oarlock_service.protocols.json_writer import whole_json
from oarlock_service.protocols.several import each_that_fits
from oarlock_service.protocols.tensors import BYTES
from oarlock_service.sizes import format_size

INPUT, OUTPUT = TensorSpec("input", np.dtype(BYTES), (-1, 1)), TensorSpec("output", np.dtype(BYTES), (-1, 1))
_LENGTH = 4  # bytes before each element in the binary form


def tensor_of(data: Any, shape: Sequence[int]) -> NDArray[Any]:
    """From the binary form, or from lists of strings or of bytes."""
    if not (count := math.prod(shape)):
        raise InputError(f"a BYTES input needs at least one picture, and its shape is {list(shape)}")
    picture.require_few(count)
    elements = list(islice(_unframed(data) if isinstance(data, memoryview) else _flattened(data), count + 1))
    if len(elements) != count:
        found = "more" if len(elements) > count else len(elements)
        raise InputError(f"the BYTES input of shape {list(shape)} needs {count} elements, but has {found}")
    return np.fromiter(elements, BYTES).reshape(shape)


def framed(elements: Iterable[bytes]) -> memoryview:
    return memoryview(b"".join(part for each in elements for part in (len(each).to_bytes(_LENGTH, "little"), each)))


def _unframed(data: memoryview) -> Iterator[Bytes]:
    while len(data):
        end = _LENGTH + int.from_bytes(data[:_LENGTH], "little")
        if end > len(data):
            raise InputError("in a binary BYTES input, each element must follow its length in 4 bytes, little-endian")
        yield data[_LENGTH:end]
        data = data[end:]


def _flattened(data: Any) -> Iterator[Bytes]:
    if isinstance(data, list):
        for item in data:
            yield from _flattened(item)
    elif isinstance(data, str | bytes | memoryview):
        yield data.encode() if isinstance(data, str) else data
    else:
        raise InputError(f"a BYTES input must hold only strings; got {quote(data)}")


async def answer(
    request: Request, servable: Servable, elements: Sequence[Bytes], parameters: Mapping[str, object] | None = None
) -> list[bytes]:
    """JSON for each element. Those of the request's `parameters` that are options apply to the picture files."""
    options = picture.options_among(servable, parameters or {})

    async def answer_one(element: Bytes) -> bytes:
        if upload.is_json(element):
            reply = await _answer_as_paddlex(request, servable, element)
        else:
            reply = await picture.read(request, servable, await upload.as_file(request, element), options)
        return await request.work("encode", whole_json, reply, request.keep_output)

    return await each_that_fits(request, answer_one, elements)


async def _answer_as_paddlex(request: Request, servable: Servable, text: Bytes) -> paddlex.Json:
    """PaddleX's clients look for a bad request's error in the envelope. Limits and deadlines fail the whole call."""
    if len(text) > (limit := request.limits.max_json_size):
        raise TooLargeError(f"an element's JSON is over the limit of {format_size(limit)} (--max-json-size)")
    envelope = paddlex.Envelope()
    try:
        return await paddlex.answer(request, paddlex.route_of(servable), servable, text, envelope)
    except TooLargeError:
        raise
    except InputError as error:
        request.counts_as, message = request.explain(error)
        return envelope.failure(request.counts_as, message)
