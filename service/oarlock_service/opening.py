"""From a folder to a servable: what its oarlock.yaml and its side-car file make of it."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Annotated

from pydantic import Field

import oarlock
from oarlock import ModelError
from oarlock.model import CONFIG_FILE, Config, read_config
from oarlock_service.core.hub import Address
from oarlock_service.core.servable import Servable
from oarlock_service.core.sources import Source
from oarlock_service.errors import quote
from oarlock_service.keys import LOWER_CASE, NUMERIC, Key, keys_of, refuse_unknown, validated
from oarlock_service.logs import log
from oarlock_service.pictures.opencv import load_opencv
from oarlock_service.pictures.reading import PictureModel
from oarlock_service.pictures.tasks import TASKS, SidecarError, open_task
from oarlock_service.pipelines import PIPELINES
from oarlock_service.pipelines.pipeline import ServedPipeline
from oarlock_service.settings import Settings

_KEYS = {name: keys_of(task) for name, task in TASKS.items()} | {name: each.keys for name, each in PIPELINES.items()}
_PICTURE_KEYS = list(dict.fromkeys(key for keys in _KEYS.values() for key in keys))


@dataclass(frozen=True)
class _Serving:
    max_batch_size: Annotated[int, Field(ge=0, le=100_000), NUMERIC, Key("a whole number from 0 to 100000")] = 1
    task: Annotated[str, LOWER_CASE, Key("the name of a task")] = ""


def open_servable(source: Source, settings: Settings) -> Servable:
    """Load and warm it. Slow: runs on the repository's own thread."""

    def refusal(message: str) -> ModelError:
        return ModelError(f"{source.folder / CONFIG_FILE}: {message}")

    config = read_config(source.folder)
    values = config.others
    refuse_unknown(values, [*Config.KEYS, *keys_of(_Serving), *_PICTURE_KEYS], "key", refusal)
    serving = _Serving(**validated(keys_of(_Serving), values, refusal))
    if serving.task and serving.task not in _KEYS:
        raise refusal(f"task must be one of {', '.join(_KEYS)}, not {quote(serving.task)}")
    if serving.task:
        load_opencv()  # Other models may never get a picture, so they leave this to their first.
    if pipeline := PIPELINES.get(serving.task):
        _warn_of_unused_keys(source, values, pipeline.name)
        names = {role: _served_names(values[role]) for role in pipeline.roles if role in values}
        return ServedPipeline(source, pipeline, {**values, **names}, refusal)

    model = oarlock.load(
        source.folder, settings.device, precision=settings.precision, engine=settings.engine, config=config
    )
    served = PictureModel(source, model, serving.max_batch_size)
    try:
        served.task = open_task(served, serving.task, values, refusal)
    except ModelError as error:
        # Whoever wrote settings for pictures wants pictures, so an older version that takes them should serve on.
        if not isinstance(error, SidecarError) and values.keys() & {"task", *_PICTURE_KEYS}:
            model.close()
            raise
        served.why_no_pictures = str(error)
        log.warning("%s takes tensors but no pictures: %s", source.name, error)
    _warn_of_unused_keys(source, values, served.task_name)
    if serving.max_batch_size > 1 and not served.max_batch_size:
        log.warning("%s: max_batch_size is ignored, since the outputs are not one row a request", source.name)
    return served


@lru_cache(maxsize=1024)  # With --watch, every folder is asked twice a second.
def hub_members(source: Source) -> list[Address]:
    """The models that a pipeline names by an official name or an hf:// address."""
    try:
        values = read_config(source.folder).others
    except ModelError:  # Opening it reports that.
        return []
    pipeline = PIPELINES.get(str(values.get("task")).lower())
    members = [values.get(role) for role in pipeline.roles] if pipeline else []
    names = [name for member in members for name in (member if isinstance(member, list) else [member])]
    return [address for name in names if isinstance(name, str) and (address := Address.parse(name))]


def _served_names(member: object) -> object:
    if isinstance(member, list):
        return list(map(_served_names, member))
    return address.name if isinstance(member, str) and (address := Address.parse(member)) else member


def _warn_of_unused_keys(source: Source, values: Mapping[str, object], task: str | None) -> None:
    if unused := sorted((values.keys() & _PICTURE_KEYS) - _KEYS.get(task or "", {}).keys()):
        log.warning("%s: its task has no use for these keys of %s: %s", source.name, CONFIG_FILE, ", ".join(unused))
