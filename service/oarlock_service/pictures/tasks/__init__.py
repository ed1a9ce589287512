"""One module for each task, and the choice among them."""

import io
from collections.abc import Mapping
from pathlib import Path, PurePath

from oarlock import ModelError
from oarlock.model import CONFIG_FILE, read_settings, read_small_file
from oarlock_service.core.servable import ServedModel
from oarlock_service.keys import Refusal, keys_of
from oarlock_service.pictures.recipe import picture_input, picture_shape
from oarlock_service.pictures.sidecars import is_normalised
from oarlock_service.pictures.tasks.anomaly_detection import AnomalyDetection
from oarlock_service.pictures.tasks.classification import Classification
from oarlock_service.pictures.tasks.detection import Detection
from oarlock_service.pictures.tasks.keypoints import Keypoints
from oarlock_service.pictures.tasks.line_orientation import LineOrientation
from oarlock_service.pictures.tasks.segmentation import Segmentation
from oarlock_service.pictures.tasks.table import TableStructure
from oarlock_service.pictures.tasks.task import Task
from oarlock_service.pictures.tasks.text_detection import TextDetection
from oarlock_service.pictures.tasks.text_recognition import TextRecognition

# A side-car belongs to the last task that it names: the special ones share their toolkit's keys.
TASKS: dict[str, type[Task]] = {
    task.name: task
    for task in (
        Detection,
        Classification,
        Segmentation,
        TextDetection,
        TextRecognition,
        TableStructure,
        LineOrientation,
        Keypoints,
        AnomalyDetection,
    )
}
_SIDECAR_FILES = ("infer_cfg.yml", "inference.yml", "deploy.yaml")


class SidecarError(ModelError):
    """The file that Paddle exported cannot be followed, which is no fault of the user's settings."""


def open_task(model: ServedModel, name: str, values: Mapping[str, object], refusal: Refusal) -> Task | None:
    """`name` and `values` are those of oarlock.yaml. None for a model that nothing describes as taking pictures."""
    try:
        task = _from_sidecar(model, name)
    except ModelError as error:
        raise SidecarError(str(error)) from error
    if task is None and not name:
        return None
    _, height, width = picture_shape(picture_input(model.inputs))
    if task and task.unfollowed:
        has_size = min(width, height) > 0 or values.keys() & {"width", "height", "max_side"}
        if not (name and has_size and (is_normalised(task) or values.keys() >= {"mean", "std"})):
            raise SidecarError(
                f"{task.unfollowed}; to do without it, give task, width, height, mean and std in {CONFIG_FILE}"
            )
    if task is None or task.unfollowed:
        task = task or TASKS[name](model=model, inputs=model.inputs)
        task = task.sized(max(width, 0), max(height, 0)) or task
    values = {name: value for name, value in values.items() if value != []}
    for name, key in keys_of(type(task)).items():
        if key.from_lines and isinstance(file := values.get(name), str):
            values[name] = key.from_lines(_read_lines(model.source.folder, file, refusal))
    return task.with_keys(values, refusal).checked().in_program()


def _from_sidecar(model: ServedModel, name: str) -> Task | None:
    for path in filter(Path.exists, map(model.source.folder.joinpath, _SIDECAR_FILES)):
        sidecar = read_settings(path)
        named = (kind for kind in reversed(TASKS.values()) if kind.is_named_by(sidecar))
        kind = TASKS[name] if name else next(named, None)
        if kind and kind.can_follow(sidecar):
            return kind(model=model, inputs=model.inputs, steps=()).following(sidecar, path.name)
        if not name:
            post = sidecar.section("PostProcess")
            found = post.text("name") or ", ".join(post.values)
            raise ModelError(f"{path}: " + (f"unknown post-processing {found!r}" if found else "describes no task"))
    return None


def _read_lines(folder: Path, name: str, refusal: Refusal) -> list[str]:
    if PurePath(name).is_absolute() or ".." in PurePath(name).parts:
        raise refusal(f"{name!r} is outside the model's folder")
    try:
        text = io.TextIOWrapper(io.BytesIO(read_small_file(folder / name)), "utf-8-sig").read()
    except UnicodeDecodeError as error:
        raise ModelError(f"{folder / name}: not UTF-8 text: {error.reason} at byte {error.start}") from error
    # Not splitlines or strip: other separators and spaces are characters of a dictionary.
    return text.rstrip("\n").split("\n") if text else []
