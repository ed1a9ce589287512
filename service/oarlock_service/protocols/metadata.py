"""What the server and its models are, in the JSON form of Triton's messages."""

from collections.abc import Sequence
from importlib.metadata import version
from typing import Any

from oarlock.model import TensorSpec
from oarlock_service.core.repository import Repository
from oarlock_service.core.servable import Servable, ServedModel
from oarlock_service.protocols import v2_pictures
from oarlock_service.protocols.picture import MAX_PICTURES, task_of
from oarlock_service.protocols.tensors import datatype, describe

Json = dict[str, Any]

PLATFORM = "paddle"
EXTENSIONS = ["binary_tensor_data", "model_configuration", "model_repository", "statistics"]


def server() -> Json:
    return {"name": "oarlock", "version": version("oarlock"), "extensions": EXTENSIONS}


def model(servable: Servable, versions: Sequence[Servable]) -> Json:
    """`versions` are all that have its name, newest first."""
    inputs, outputs = _tensors(servable)
    properties = _picture_properties(servable)
    return {
        "name": servable.name,
        "versions": [other.version for other in reversed(versions)],
        "platform": PLATFORM,
        "inputs": [describe(spec) for spec in inputs],
        "outputs": [describe(spec) for spec in outputs],
        **({"properties": properties} if properties else {}),
    }


def config(servable: Servable) -> Json:
    inputs, outputs = _tensors(servable)
    max_batch_size = servable.max_batch_size if isinstance(servable, ServedModel) else MAX_PICTURES
    parameters = {name: {"string_value": value} for name, value in _picture_properties(servable).items()}

    def entry(spec: TensorSpec) -> Json:
        kind = datatype(spec.dtype).replace("BYTES", "STRING")
        dims = spec.shape[1:] if max_batch_size else spec.shape
        return {"name": spec.name, "data_type": f"TYPE_{kind}", "dims": list(dims), "is_shape_tensor": False}

    return {
        "name": servable.name,
        "platform": PLATFORM,
        "backend": "oarlock",
        "max_batch_size": max_batch_size,
        "input": [{**entry(spec), "optional": False} for spec in inputs],
        "output": [entry(spec) for spec in outputs],
        **({"dynamic_batching": {"max_queue_delay_microseconds": 0}} if servable.max_batch_size else {}),
        **({"parameters": parameters} if parameters else {}),
    }


def statistics(repository: Repository, name: str | None = None, version: str | None = None) -> Json:
    """Of one version, of all that have a name, or of all."""
    asked = [repository.get(name, version)] if name else []
    chosen = asked if asked and version else repository.servables(name)
    return {
        "model_stats": [{"name": each.name, "version": each.version, **each.statistics.as_json()} for each in chosen]
    }


def index(repository: Repository, only_ready: bool) -> list[Json]:
    rows = (row for row in repository.index() if row.state == "READY" or not only_ready)
    return [{"name": row.name, "version": row.version, "state": row.state, "reason": row.reason} for row in rows]


def _tensors(servable: Servable) -> tuple[Sequence[TensorSpec], Sequence[TensorSpec]]:
    """Clients fill every input that is listed, so a model that also takes pictures lists only its own tensors."""
    if isinstance(servable, ServedModel):
        return servable.inputs, servable.outputs
    return [v2_pictures.INPUT], [v2_pictures.OUTPUT]


def _picture_properties(servable: Servable) -> dict[str, str]:
    if task := task_of(servable):
        return {"task": task, "picture_input": v2_pictures.INPUT.name, "picture_output": v2_pictures.OUTPUT.name}
    return {}
