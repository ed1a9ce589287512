"""The picture in a request's body, with its options: the body itself, a multipart upload, or base64 in JSON."""

import binascii
import codecs
import logging
import math
import re
from contextlib import suppress
from io import BytesIO
from typing import Any, cast

import orjson
import python_multipart
from python_multipart.exceptions import FormParserError
from python_multipart.multipart import parse_options_header

from oarlock import InputError
from oarlock_service.core.request import Request
from oarlock_service.pictures.files import Bytes

Options = dict[str, object]

KEY = "image"
_MAX_FIELDS = 64
_MAX_JSON_VALUES = 2048  # room for a threshold for each class
_JSON_START = re.compile(rb"(\xef\xbb\xbf)?\s{0,1000}[{\[]")
_URL = re.compile(r"\s{0,1000}[a-z]{2,10}://", re.IGNORECASE)
_ENCODED = re.compile(rb"data:|[a-z]{2,10}://|[\w+/-]{40}")  # No file of pictures starts like this.
_COPIES_TO_DECODE = 4
_NO_URLS = "the server fetches no URLs; send the file itself"
_FROM_URL_SAFE = bytes.maketrans(b"-_", b"+/")

logging.getLogger("python_multipart").setLevel(logging.CRITICAL)  # It logs each error that it then raises.


def is_json(body: Bytes) -> bool:
    """Told by the body, since clients send any Content-Type. No picture starts like JSON."""
    return bool(_JSON_START.match(body))


def is_multipart(content_type: str) -> bool:
    return content_type.lower().startswith("multipart/form-data")


def unwrap(body: bytearray, content_type: str) -> tuple[bytes | bytearray, Options]:
    if is_json(body):
        return _from_json(body)
    if is_multipart(content_type) and body[:1000].lstrip().startswith(b"--"):
        return _from_form(body, content_type)
    if _URL.match(body[:100].decode("latin-1")):
        raise InputError(_NO_URLS)
    return body, {}


def _from_json(body: bytearray) -> tuple[bytes, Options]:
    # Base64 has none of these, and without them a parser makes few objects, however long the text.
    if sum(map(body.count, (b",", b"[", b"{"))) > _MAX_JSON_VALUES:
        raise InputError(f'expected {{"{KEY}": "<base64>"}}; tensors go to /v2/models/NAME/infer')
    try:
        document = orjson.loads(memoryview(body)[3 * body.startswith(codecs.BOM_UTF8) :])
    except orjson.JSONDecodeError as error:
        raise InputError(f"the body is not valid JSON: {error}") from None
    text = document.pop(KEY, None) if isinstance(document, dict) else None
    if not isinstance(text, str):
        raise InputError(f'expected {{"{KEY}": "<base64>"}}')
    return from_base64(text, KEY), {name: value for name, value in document.items() if value is not None}


async def as_file(request: Request, element: Bytes) -> Bytes:
    """A file as it is, or in base64."""
    if not _ENCODED.match(element):
        return element

    def decode() -> bytes:
        with request.hold(len(element)):
            return decode_file(request, str(element, "latin-1"), "the picture")

    return await request.parse(len(element), decode)


def decode_file(request: Request, text: str, name: str) -> bytes:
    """From base64, counted until the request ends."""
    request.memory.keep(len(text) * 3 // 4)
    with suppress(ValueError):  # Plain base64 needs no copies.
        return binascii.a2b_base64(text, strict_mode=True)
    with request.hold(_COPIES_TO_DECODE * len(text)):
        return from_base64(text, name)


def from_base64(text: str, name: str) -> bytes:
    if _URL.match(text):
        raise InputError(_NO_URLS)
    if not text.isascii():
        raise InputError(f"{name} is not base64: it has characters that are not ASCII")
    encoded = text.partition(",")[2] if text.startswith("data:") else text
    bare = encoded.encode().translate(_FROM_URL_SAFE, b" \t\r\n").rstrip(b"=")
    try:
        return binascii.a2b_base64(bare + b"=" * (-len(bare) % 4), strict_mode=True)
    except binascii.Error as error:
        raise InputError(f"{name} is not base64: {error}") from None


def _from_form(body: bytearray, content_type: str) -> tuple[bytes, Options]:
    names: list[str] = []
    pictures: list[bytes] = []
    options: Options = {}

    def add(part: Any, content: bytes, is_file: bool) -> None:
        names.append((part.field_name or b"").decode("latin-1"))
        if len(names) > _MAX_FIELDS:
            raise InputError(f"the form has more than the limit of {_MAX_FIELDS} fields")
        if is_file or names[-1] == KEY:
            pictures.append(content)
        elif content:
            options[names[-1]] = content.decode(errors="replace")

    try:
        parser = python_multipart.FormParser(
            "multipart/form-data",
            on_field=lambda field: add(field, field.value or b"", is_file=False),
            on_file=lambda file: add(file, cast(BytesIO, file.file_object).getvalue(), is_file=True),
            boundary=parse_options_header(content_type)[1].get(b"boundary"),
            config={"MAX_MEMORY_FILE_SIZE": math.inf},
        )
        parser.write(bytes(body))
        parser.finalize()
    except (FormParserError, binascii.Error) as error:
        raise InputError(f"the multipart body is damaged: {error}") from None
    if len(pictures) != 1:
        raise InputError(f"the form must hold one complete file, and holds {len(pictures)}")
    return pictures[0], options
