"""A request's JSON to fields and a file, and a result or an error to PaddleX's envelope."""

import json
import uuid
from dataclasses import dataclass
from typing import Any

from pydantic import ValidationError

from oarlock import InputError
from oarlock_service.core.request import Request
from oarlock_service.core.servable import Servable
from oarlock_service.pictures.files import Bytes
from oarlock_service.protocols.json_reader import parse_json
from oarlock_service.protocols.paddlex.route import MAX_LOG_ID, AnyRoute, F, Fields, Json
from oarlock_service.protocols.upload import decode_file

INVALID_FILE = "Invalid input file"
_MAX_PROBLEMS = 20


@dataclass
class Envelope:
    """Made before the request is read, since an error can come at any time."""

    log_id: str = ""

    def success(self, result: Json) -> Json:
        return self.around(0, "Success", result=result)

    def failure(self, status: int, message: str) -> Json:
        """`errorCode` is also the status to send over HTTP."""
        return self.around(422 if status == 400 else status, message)

    def around(self, code: int, message: str, **content: Json) -> Json:
        return {"logId": self.log_id or str(uuid.uuid4()), **content, "errorCode": code, "errorMsg": message}


async def answer(request: Request, route: AnyRoute, servable: Servable, text: Bytes, envelope: Envelope) -> Json:
    """The reply may hold arrays and iterators, and so is for `write_json`."""

    def decode(document: Any) -> tuple[Fields, bytes]:
        if isinstance(document, dict) and isinstance(log_id := document.get("logId"), str):
            envelope.log_id = log_id[:MAX_LOG_ID]
        fields = _validate(route.fields, document)
        encoded, fields.encoded = fields.encoded, ""
        return fields, decode_file(request, encoded, f"{INVALID_FILE}: it")

    fields, data = await parse_json(request, text, decode)
    return envelope.success(await route.answer(request, servable, fields, data))


def _validate(kind: type[F], document: Any) -> F:
    """PaddleX's message for wrong fields is itself JSON."""
    try:
        return kind.model_validate(document)
    except ValidationError as error:
        problems = [
            {"type": each["type"], "loc": ".".join(map(str, ("body", *each["loc"])))[:200], "msg": each["msg"]}
            for each in error.errors(include_url=False, include_context=False, include_input=False)[:_MAX_PROBLEMS]
        ]
        raise InputError(json.dumps(problems)) from None
