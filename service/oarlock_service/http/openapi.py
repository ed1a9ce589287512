"""The OpenAPI document. Routes read their own bodies, for speed and bounded memory, so they are described here."""

import copy
import re
from collections.abc import Callable
from typing import Any, TypeVar

from fastapi import APIRouter, FastAPI
from pydantic import BaseModel

from oarlock_service.http.replies import JSON
from oarlock_service.protocols import upload
from oarlock_service.protocols.v2 import InferenceRequest

Endpoint = TypeVar("Endpoint", bound=Callable[..., Any])
Json = dict[str, Any]

PICTURE = "<base64>"
"""In a route's example, it stands for a real picture."""

_FILE = {"type": "string", "format": "binary"}
_ERROR = {"type": "object", "required": ["error"], "properties": {"error": {"type": "string"}}}
_REFUSAL = {"description": "Refused. 429 and 503 come with Retry-After.", "content": {JSON: {"schema": _ERROR}}}


def json_body(kind: type[BaseModel] | Json, example: Json, reply: Json | None = None) -> Json:
    """A route's `openapi_extra`."""
    schema = kind if isinstance(kind, dict) else kind.model_json_schema()
    content = {JSON: {"schema": _inline(schema, schema.get("$defs", {})), "examples": {"example": {"value": example}}}}
    return {"requestBody": {"content": content}, "responses": {"200": {"content": {JSON: {"example": reply or {}}}}}}


def _inline(schema: Any, definitions: Json) -> Any:
    if isinstance(schema, list):
        return [_inline(item, definitions) for item in schema]
    if not isinstance(schema, dict):
        return schema
    schema = definitions[schema["$ref"].rpartition("/")[2]] if "$ref" in schema else schema
    return {key: _inline(value, definitions) for key, value in schema.items() if key != "$defs"}


INFER = json_body(
    InferenceRequest,
    {"inputs": [{"name": "x", "datatype": "FP32", "shape": [1, 2], "data": [0.5, 1.5]}]},
    {
        "model_name": "classifier",
        "model_version": "1",
        "outputs": [{"name": "y", "datatype": "FP32", "shape": [1, 1], "data": [0.9]}],
    },
)
PICTURE_BODY = {
    "required": True,
    "content": {
        # The API page starts with the first, and only this one can have an example.
        JSON: {
            "schema": {"type": "object", "properties": {upload.KEY: {"type": "string", "format": "byte"}}},
            "examples": {"example": {"value": {upload.KEY: PICTURE}}},
        },
        "multipart/form-data": {
            "schema": {"type": "object", "required": [upload.KEY], "properties": {upload.KEY: _FILE}}
        },
        "application/octet-stream": {"schema": _FILE},
    },
}
PREDICT = json_body(
    {
        "type": "object",
        "properties": {
            "instances": {"type": "array", "items": {}, "description": "Rows: nested lists, or objects of them."},
            "inputs": {"type": ["array", "object"], "description": "Columns: nested lists, or an object of them."},
        },
    },
    {"instances": [[0.5, 1.5]]},
    {"predictions": [[0.9]]},
)


def model_route(router: APIRouter, method: str, path: str, extra: Json | None = None) -> Callable[[Endpoint], Endpoint]:
    """Add a route for a model's newest version, and one for a given version."""

    def add(endpoint: Endpoint) -> Endpoint:
        for form in (path, path.replace("{name}", "{name}/versions/{version}")):
            router.add_api_route(form, endpoint, methods=[method], openapi_extra=extra)
        return endpoint

    return add


def describe_api(app: FastAPI, needs_key: bool) -> Json:
    document = copy.deepcopy(app.openapi())
    for path, operations in document["paths"].items():
        for operation in operations.values():
            names = re.findall(r"{(\w+)}", path)
            operation["parameters"] = [
                *({"name": name, "in": "path", "required": True, "schema": {"type": "string"}} for name in names),
                *(parameter for parameter in operation.get("parameters", ()) if parameter["in"] != "path"),
            ]
            operation["responses"].pop("422", None)
            operation["responses"]["default"] = _REFUSAL
            operation.setdefault("description", "")
    if needs_key:
        document["components"] = {"securitySchemes": {"key": {"type": "http", "scheme": "bearer"}}}
        document["security"] = [{"key": []}]
    return document
