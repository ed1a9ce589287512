"""The examples of the OpenAPI document. Each succeeds as it stands, so what this server cannot answer has none.

An operation's examples are all for one model, since choosing a body does not change the name in the path.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import orjson

from oarlock import OarlockError
from oarlock_service.core.servable import Servable, ServedModel
from oarlock_service.http.openapi import PICTURE, Json
from oarlock_service.http.replies import JSON
from oarlock_service.protocols import paddlehub, paddlex
from oarlock_service.protocols.examples import example_picture, example_request, short_example_inputs
from oarlock_service.protocols.picture import task_of
from oarlock_service.service import Service

Bodies = dict[str, Any]
"""Request bodies, by their titles."""

_CHOOSERS: dict[str, Callable[[Any], str]] = {
    **{f"/{route.name}": route.choose for route in paddlex.ROUTES},
    f"/predict/{paddlehub.MODULE}": partial(paddlehub.choose, paddlehub.MODULE),
}


def add_examples(document: Json, service: Service | None) -> None:
    """Without a service, the routes' own examples are only taken out."""
    for path, operations in document["paths"].items():
        for operation in operations.values():
            content = operation.get("requestBody", {}).get("content", {}).get(JSON, {})
            own = {title: example["value"] for title, example in content.pop("examples", {}).items()}
            if service is None:
                continue
            if not (found := _examples(service, path, own)):
                operation["description"] += "\n\nThis server has no example for it, as it is set up now."
                continue
            servable, bodies = found
            for parameter in operation["parameters"]:
                if servable and parameter["in"] == "path":
                    parameter["example"] = getattr(servable, parameter["name"])
            if bodies:
                content["examples"] = {title: {"value": _with_picture(body)} for title, body in bodies.items()}


def _examples(service: Service, path: str, own: Bodies) -> tuple[Servable | None, Bodies] | None:
    if choose := _CHOOSERS.get(path):
        try:
            choose(service.repository)
        except OarlockError:
            return None
    if "{name}" not in path:
        return None, own
    if path.startswith("/v2/repository/") and not service.settings.model_control:
        return None
    # A pipeline is what its server is for.
    servables = sorted(service.repository.servables(), key=lambda servable: isinstance(servable, ServedModel))
    servables = [each for each in servables if each is service.repository.get(each.name)]
    if path.endswith(("/infer", ":predict")):
        offers = ((each, _inference_bodies(each, path)) for each in servables)
        return next((offer for offer in offers if offer[1]), None)
    takes_picture = own != _with_picture(own)
    return next(((each, own) for each in servables if task_of(each) or not takes_picture), None)


def _inference_bodies(servable: Servable, path: str) -> Bodies:
    bodies: Bodies = {}
    is_v2 = path.endswith("/infer")
    if isinstance(servable, ServedModel) and (inputs := short_example_inputs(servable.model)) is not None:
        columns = {"inputs": {name: tensor.tolist() for name, tensor in inputs.items()}}
        bodies["tensors"] = example_request(servable.model, inputs) if is_v2 else columns
    if task_of(servable):
        tensor = {"name": "input", "datatype": "BYTES", "shape": [1, 1], "data": [PICTURE]}
        bodies["a picture"] = {"inputs": [tensor]} if is_v2 else {"instances": [{"b64": PICTURE}]}
    return bodies


def _with_picture(body: Any) -> Any:
    return orjson.loads(orjson.dumps(body).replace(PICTURE.encode(), example_picture()))
