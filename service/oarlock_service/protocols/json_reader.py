"""JSON with large tensors in it.

A parser holds the GIL until it is done, and makes an object of every number: for one picture that is a quarter of a
second and 60 MB. So long lists are lifted out of the text and parsed a piece at a time, straight into arrays.
Long strings, such as files in base64, are lifted out too.
"""

import codecs
import math
import re
import secrets
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray
from pydantic_core import from_json

from oarlock import InputError, TooLargeError
from oarlock_service.core.request import Request
from oarlock_service.sizes import KIB, MIB, format_size

T = TypeVar("T")
Text = bytes | bytearray

PIECE = 32 * KIB
"""A list or a string this long is lifted out, and parsed in pieces of this size."""
MAX_REST = 4 * MIB
"""All the other JSON is parsed in one go."""

_BYTES_PER_NUMBER = 8  # in an array; parsing takes twice as much again
_BYTES_PER_CHARACTER = 50  # of the rest, once it is Python's objects
_COPIES_OF_A_STRING = 3  # cut out, without its escapes, and as a str
_STRING = re.compile(rb'"(?:[^"\\]++|\\.)*+"?', re.DOTALL)
_IN_STRING = re.compile(rb'(?:[^"\\]++|\\.)*+', re.DOTALL)
_PLACEHOLDER = secrets.token_hex(16)
_NOT_PUNCTUATION = bytes(set(range(256)) - set(b"[],"))
_BRACKETS_TO_SPACES = bytes.maketrans(b"[]", b"  ")
_NESTING = np.zeros(256, np.int8)
_NESTING[list(b"[{")], _NESTING[list(b"]}")] = 1, -1


async def parse_json(request: Request, given: Text | memoryview, decode: Callable[[Any], T]) -> T:
    """The decode stage of a request with tensors or files in its JSON."""

    def parse() -> T:
        if not isinstance(given, memoryview):
            return parse_text(given)
        with request.hold(len(given)):
            return parse_text(bytes(given))

    def parse_text(text: Text) -> T:
        commas = sum(text.count(b",", start, start + PIECE) for start in range(0, len(text), PIECE))
        request.memory.keep(commas * _BYTES_PER_NUMBER)
        with request.hold(2 * commas * _BYTES_PER_NUMBER), ExitStack() as held:
            document = read_json(text, request.limits.max_json_depth, lambda n: held.enter_context(request.hold(n)))
            return decode(document)

    return await request.parse(len(given), parse)


def read_json(text: Text, max_depth: int, reserve: Callable[[int], object]) -> Any:
    """As `json.loads`, NaN and Infinity included, except that a long list of numbers comes back as an array."""
    start = len(codecs.BOM_UTF8) if text.startswith(codecs.BOM_UTF8) else 0
    if text.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise InputError("the body is UTF-16 text; send it as UTF-8")
    rest, lifted = bytearray(), dict[str, Any]()
    for begin, end in _long_values(text):
        _require_short(len(rest) + begin - start)
        key = f"{_PLACEHOLDER}{len(lifted)}"
        rest += text[start:begin] + f'"{key}"'.encode()
        is_string, start = text.startswith(b'"', begin), end
        lifted[key] = _read_string(text, begin, end, reserve) if is_string else _read_array(text, begin, end, max_depth)
    _require_short(len(rest) + len(text) - start)
    rest += text[start:]
    reserve(_BYTES_PER_CHARACTER * len(rest))
    if rest.count(b"[") + rest.count(b"{") > max_depth:
        steps = _NESTING[np.frombuffer(_STRING.sub(b"", rest), np.uint8)]
        _require_shallow(int(steps.cumsum(dtype=np.int32).max(initial=0)), max_depth)
    document = _parse(rest)
    return _put_back(document, lifted) if lifted else document


def _parse(text: Text) -> Any:
    try:
        return from_json(text, cache_strings=False)
    except ValueError as error:
        raise InputError(f"the body is not valid JSON: {error}") from None


def _long_values(text: Text) -> Iterator[tuple[int, int]]:
    """Strings, and the lists of numbers that lie in the gaps between them."""
    position = skipped = 0
    while len(text) - position >= PIECE:
        gap_end = _find(text, b'"', position, len(text))
        skipped += gap_end - position
        if gap_end - position >= PIECE:
            begin = _find(text, b"[", position, gap_end)
            end = text.rfind(b"]", begin, _find(text, b"}", begin, _find(text, b"{", begin, gap_end))) + 1
            if end - begin >= PIECE:
                skipped -= end - begin
                yield begin, end
        position = _string_end(text, gap_end)
        if position - gap_end >= PIECE:
            yield gap_end, position
        else:
            skipped += position - gap_end
        _require_short(skipped)


def _string_end(text: Text, begin: int) -> int:
    """A piece at a time, since a search holds the GIL too."""
    position = begin + 1
    while (inside := _IN_STRING.match(text, position, position + PIECE)) and inside.end() > position:
        position = inside.end()
    return min(position + 1, len(text))


def _read_string(text: Text, begin: int, end: int, reserve: Callable[[int], object]) -> Any:
    reserve(_COPIES_OF_A_STRING * (end - begin))
    string = text[begin:end]
    if not string.isascii() or b"\\u" in string:  # One wide character makes all of a str's characters wide.
        reserve(4 * len(string))
    return _parse(string)


def _find(text: Text, wanted: bytes, start: int, end: int) -> int:
    found = text.find(wanted, start, end)
    return end if found < 0 else found


def _read_array(text: Text, begin: int, end: int, max_depth: int) -> NDArray[Any]:
    parts, punctuation = [], bytearray()
    while begin < end:
        cut = _find(text, b",", min(begin + PIECE, end), end)
        _require_short(cut - begin)
        piece = text[begin:cut]
        punctuation += piece.translate(None, _NOT_PUNCTUATION) + b","
        try:
            parts.append(np.array(from_json(b"[" + piece.translate(_BRACKETS_TO_SPACES) + b"]")))
        except ValueError:
            raise InputError(f"the body is not valid JSON: a list of numbers is damaged near byte {begin}") from None
        if parts[-1].dtype.kind not in "biuf":
            raise InputError(f"the list near byte {begin} holds a null, or an integer of more than 64 bits")
        begin = cut + 1
    shape = _shape(punctuation[:-1], max_depth)
    if shape is None or math.prod(shape) != sum(map(len, parts)):
        raise InputError(f"the nested lists that end at byte {end} are not all of one length and depth")
    return np.concatenate(parts).reshape(shape)


def _shape(punctuation: bytearray, max_depth: int) -> list[int] | None:
    """Read the sizes off the first list at each depth, as in `[[,,],[,,]]`. None unless all others are like it."""
    head = punctuation[: max_depth + 1]
    rank = len(head) - len(head.lstrip(b"["))
    _require_shallow(rank, min(max_depth, 64))
    shape, expected = list[int](), b""
    for depth in range(1, rank + 1):
        length = punctuation.find(b"]" * depth) + depth - (rank - depth)
        shape.insert(0, (length - 1) // (len(expected) + 1))
        expected = b"[" + (expected + b",") * (shape[0] - 1) + expected + b"]"
    return shape if expected == punctuation and min(shape) > 0 else None


def _put_back(value: Any, lifted: dict[str, Any]) -> Any:
    if isinstance(value, dict):
        if any(isinstance(lifted.get(key), np.ndarray) for key in value):
            raise InputError("the body is not valid JSON: a list stands where a key must be")
        return {_put_back(key, lifted): _put_back(item, lifted) for key, item in value.items()}
    if isinstance(value, list):
        return [_put_back(item, lifted) for item in value]
    return lifted.get(value, value) if isinstance(value, str) else value


def _require_short(length: int) -> None:
    if length > MAX_REST:
        raise TooLargeError(
            f"the body has more than {format_size(MAX_REST)} of JSON besides long lists of numbers and long strings"
        )


def _require_shallow(depth: int, max_depth: int) -> None:
    if depth > max_depth:
        raise InputError(f"the JSON is nested more than {max_depth} deep (--max-json-depth)")
