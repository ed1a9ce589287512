"""PaddleHub's `/predict/ocr_system`."""

from typing import Any

import orjson

from oarlock import InputError
from oarlock_service.core.repository import Repository
from oarlock_service.core.request import Request
from oarlock_service.core.servable import Servable
from oarlock_service.errors import NotFoundError, quote
from oarlock_service.pictures.files import Bytes
from oarlock_service.pictures.reading import reader_for
from oarlock_service.protocols import paddlex, picture, upload
from oarlock_service.protocols.json_reader import parse_json
from oarlock_service.protocols.json_writer import whole_json
from oarlock_service.protocols.paddlex.pages import only_page
from oarlock_service.protocols.several import each_that_fits

MODULE = "ocr_system"

_SUCCESS, _FAILURE, _NO_MODULE, _NOT_JSON = "000", "101", "111", "112"
_LOWEST_SCORE = 0.5


def choose(module: str, repository: Repository) -> str:
    """The pipeline that has the module's name, or else the one that answers /ocr."""
    if module != MODULE:
        raise NotFoundError(f"there is no module {quote(module)}; the only one is {MODULE}")
    if repository.knows(MODULE) and paddlex.OCR.suits(repository.get(MODULE)):
        return MODULE
    return paddlex.OCR.choose(repository)


def failure(status: int, message: str) -> tuple[paddlex.Json, int]:
    """The body, and its status over HTTP. PaddleHub sends a wrong request's error as 200; limits keep their status."""
    body = {"status": _NO_MODULE if status == 404 else _FAILURE, "msg": message, "results": ""}
    return body, 200 if status in (400, 404) else status


async def answer(request: Request, servable: Servable, text: Bytes) -> paddlex.Json:
    if not upload.is_json(text):
        request.counts_as = 400
        return {"status": _NOT_JSON, "msg": 'the body must be JSON: {"images": ["<base64>"]}', "results": ""}
    read = reader_for(request, servable, {})

    def decode(document: Any) -> list[bytes]:
        images = document.get("images") if isinstance(document, dict) else None
        if not (isinstance(images, list) and images and all(isinstance(image, str) for image in images)):
            raise InputError('expected {"images": ["<base64>"]}')
        picture.require_few(len(images))
        return [upload.decode_file(request, image, f"images[{index}]") for index, image in enumerate(images)]

    async def read_lines(data: bytes) -> orjson.Fragment:
        async with only_page(request, data) as pixels:
            lines = [
                {"text": line["text"], "confidence": line["score"], "text_region": line["polygon"]}
                for line in await read(request, pixels)
                if line["score"] >= _LOWEST_SCORE
            ]
        return orjson.Fragment(await request.work("encode", whole_json, lines, request.keep_output))

    results = await each_that_fits(request, read_lines, await parse_json(request, text, decode))
    return {"status": _SUCCESS, "msg": "", "results": iter(results)}
