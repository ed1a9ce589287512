"""JSON with large tensors in it, written a piece at a time so that it never has to be in memory whole."""

import io
import json
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import orjson
from numpy.typing import NDArray

PIECE = 8192
"""Numbers that are written in one go."""


def write_json(value: Any) -> Iterator[bytes]:
    """Arrays become nested lists. NaN and Infinity are bare words, as TensorFlow Serving writes them."""
    try:
        return iter([orjson.dumps(value)])
    except TypeError:  # there is an array in it
        return _pieces(value)


def whole_json(value: Any, keep: Callable[[int], object]) -> bytes:
    """For JSON that must be in memory whole. `keep` is told its size as it grows, and may refuse."""
    text = io.BytesIO()
    for piece in write_json(value):
        keep(len(piece))
        text.write(piece)
    return text.getvalue()


def _pieces(value: Any) -> Iterator[bytes]:
    if isinstance(value, np.ndarray) and value.size <= PIECE:
        yield _small_array(value)
    elif isinstance(value, np.ndarray) and (rows := PIECE // value[0].size):
        for start in range(0, len(value), rows):
            yield (b"," if start else b"[") + _small_array(value[start : start + rows])[1:-1]
        yield b"]"
    elif isinstance(value, list | np.ndarray | Iterator):
        yield b"["
        for index, item in enumerate(value):
            yield b"," if index else b""
            yield from _pieces(item)
        yield b"]"
    elif isinstance(value, dict) and value:
        for index, (key, item) in enumerate(value.items()):
            yield (b"," if index else b"{") + orjson.dumps(key) + b":"
            yield from _pieces(item)
        yield b"}"
    else:
        yield orjson.dumps(value)


def _small_array(array: NDArray[Any]) -> bytes:
    if array.ndim and array.size and np.isfinite(array).all():
        return orjson.dumps(np.ascontiguousarray(array), option=orjson.OPT_SERIALIZE_NUMPY)
    return json.dumps(array.tolist(), separators=(",", ":")).encode()  # orjson would write null for NaN
