"""The OpenAPI document. Routes read their own bodies, for speed and bounded memory, so they are described here."""

import math
import re
from collections.abc import Callable
from typing import Any, TypeVar

from fastapi import APIRouter, FastAPI
from pydantic import BaseModel

from oarlock import Model
from oarlock_service.core.servable import ServedModel
from oarlock_service.http.replies import JSON
from oarlock_service.protocols.examples import example_inputs, example_request
from oarlock_service.protocols.v2 import InferenceRequest
from oarlock_service.service import Service

Endpoint = TypeVar("Endpoint", bound=Callable[..., Any])
Json = dict[str, Any]

_MAX_EXAMPLE_NUMBERS = 20_000  # beyond this the page's editor crawls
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


def describe_api(app: FastAPI, service: Service) -> Json:
    """With examples that work on this server, unless its models are behind a key."""
    app.openapi_schema = None
    document = FastAPI.openapi(app)
    models = (
        [] if service.api_key else [each for each in service.repository.servables() if isinstance(each, ServedModel)]
    )
    small = [each for each in models if sum(map(math.prod, each.model.example_shapes.values())) <= _MAX_EXAMPLE_NUMBERS]
    first = next(iter(small + models), None)
    path_examples = {"name": first.name, "version": first.version} if first else {}
    for path, operations in document["paths"].items():
        for operation in operations.values():
            operation["parameters"] = [
                *(_path_parameter(name, path_examples.get(name)) for name in re.findall(r"{(\w+)}", path)),
                *(parameter for parameter in operation.get("parameters", ()) if parameter["in"] != "path"),
            ]
            operation["responses"].pop("422", None)
            operation["responses"]["default"] = _REFUSAL
            if small and path.endswith(("/infer", ":predict")):
                make = example_request if path.endswith("/infer") else _example_columns
                examples = {each.name: {"value": make(each.model)} for each in small[:5]}
                operation["requestBody"]["content"][JSON]["examples"] = examples
    if service.api_key:
        document["components"] = {"securitySchemes": {"key": {"type": "http", "scheme": "bearer"}}}
        document["security"] = [{"key": []}]
    return document


def _example_columns(model: Model) -> Json:
    return {"inputs": {name: tensor.tolist() for name, tensor in example_inputs(model).items()}}


def _path_parameter(name: str, example: str | None) -> Json:
    given = {"example": example} if example else {}
    return {"name": name, "in": "path", "required": True, "schema": {"type": "string"}, **given}
