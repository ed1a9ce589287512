"""A model's recipe: oarlock.yaml wins over the side-car file, and that over the task's defaults."""

import io
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path, PurePath
from typing import Protocol

import numpy as np

from oarlock.errors import ModelError
from oarlock.formats.config import CONFIG_FILE, Config
from oarlock.formats.settings import read_settings, read_small_file
from oarlock_service.images.recipes.recipe import DEFAULTS, Recipe
from oarlock_service.images.recipes.sidecars import SIDECAR_FILES, read_sidecar, task_of
from oarlock_service.images.recipes.steps import Resize, exactly

__all__ = [
    "FINDING_TEXT",
    "SIZE_INPUTS",
    "Recipe",
    "SidecarError",
    "Tensor",
    "check_dictionary",
    "is_channels_last",
    "overridden",
    "picture_input",
    "picture_shape",
    "read_recipe",
    "unused_keys",
]

SIZE_INPUTS = ("im_shape", "scale_factor", "im_size")

_PREPARING = ("width", "height", "channels", "mean", "std")
FINDING_TEXT = ("min_side", "max_side", "pixel_threshold", "unclip_ratio")
_KEYS = {
    "detection": (*_PREPARING, "max_side", "labels", "threshold"),
    "classification": (*_PREPARING, "max_side", "labels", "threshold", "top_k"),
    "segmentation": (*_PREPARING, "max_side", "labels"),
    "text-detection": (*_PREPARING, *FINDING_TEXT, "threshold"),
    "text-recognition": (*_PREPARING, "dictionary", "threshold"),
    "ocr": (*FINDING_TEXT, "threshold", "detector", "recognizer", "orientation"),
}


class SidecarError(ModelError):
    """The file that Paddle exported cannot be followed, which is no fault of the user's settings."""


class Tensor(Protocol):
    @property
    def name(self) -> str: ...
    @property
    def dtype(self) -> np.dtype: ...
    @property
    def shape(self) -> tuple[int, ...]: ...


def read_recipe(folder: Path, config: Config, inputs: Sequence[Tensor]) -> Recipe | None:
    """None for a model that nothing describes as taking pictures. Raises ModelError if the description cannot work."""
    try:
        recipe = _from_sidecar(folder, config.task)
    except ModelError as error:
        raise SidecarError(str(error)) from error
    if recipe is None and config.task is None:
        return None
    _, height, width = picture_shape(picture_input(inputs))
    if recipe is None:
        recipe = DEFAULTS[str(config.task)]
        if width > 0 and height > 0:
            recipe = _sized(recipe, width, height, folder)
        elif recipe.task == "text-recognition" and height > 0:
            recipe = replace(recipe, line_height=height)
    if config.width or config.height:
        recipe = _sized(recipe, config.width, config.height, folder)
    reads_text = recipe.task == "text-recognition"
    names = config.dictionary if reads_text else config.labels
    if isinstance(names, str):
        lines = _read_lines(folder, names)
        names = lines if reads_text else tuple(line.strip() for line in lines)
    recipe = replace(recipe, labels=names or recipe.labels)
    if reads_text and not recipe.labels:
        raise ModelError(f"{folder / CONFIG_FILE}: text recognition needs `dictionary: <file>`")
    keys = ("threshold", "top_k", "channels", "mean", "std", *FINDING_TEXT)
    return overridden(recipe, config, keys)


def unused_keys(config: Config, task: str | None) -> list[str]:
    """The keys for pictures that oarlock.yaml sets, and that mean nothing to this task."""
    others = {key for keys in _KEYS.values() for key in keys}.difference(_KEYS.get(task or "", ()))
    return sorted(key for key in others if getattr(config, key) is not None)


def check_dictionary(dictionary: Sequence[str], classes: int) -> None:
    """A recogniser's classes are the blank, the dictionary, and in most models a space."""
    if classes - len(dictionary) not in (1, 2):
        raise ModelError(
            f"the dictionary has {len(dictionary)} characters, but the model has {classes} classes: "
            f"it was trained with a dictionary of {classes - 2} or {classes - 1}"
        )
    # With one line too many, a dictionary looks like that of a model without a space, and every character is wrong.
    if classes - len(dictionary) == 1 and dictionary[0] in ("", "blank", "<blank>"):
        raise ModelError(f"the dictionary starts with {dictionary[0]!r}, which is no character: leave the blank out")


def overridden(recipe: Recipe, config: Config, keys: Sequence[str]) -> Recipe:
    return replace(recipe, **{key: value for key in keys if (value := getattr(config, key)) is not None})


def picture_input(inputs: Sequence[Tensor]) -> Tensor:
    others = [tensor for tensor in inputs if tensor.name not in SIZE_INPUTS]
    if len(others) != 1 or len(others[0].shape) != 4 or picture_shape(others[0])[0] not in (-1, 1, 3):
        found = ", ".join(f"{tensor.name} {list(tensor.shape)}" for tensor in inputs)
        raise ModelError(
            f"a picture fills one input of 4 axes with 1 or 3 channels, and any of {', '.join(SIZE_INPUTS)}; "
            f"this model takes {found}"
        )
    return others[0]


def is_channels_last(tensor: Tensor) -> bool:
    return tensor.shape[3] in (1, 3) and tensor.shape[1] not in (1, 3)


def picture_shape(tensor: Tensor) -> tuple[int, ...]:
    """Channels, height and width as the program declares them; -1 where it leaves one open."""
    return (tensor.shape[3], *tensor.shape[1:3]) if is_channels_last(tensor) else tensor.shape[1:]


def _from_sidecar(folder: Path, task: str | None) -> Recipe | None:
    for name in SIDECAR_FILES:
        if (folder / name).exists():
            file = read_settings(folder / name)
            if task in (None, task_of(file)):
                return read_sidecar(file, name)
    return None


def _sized(recipe: Recipe, width: int | None, height: int | None, folder: Path) -> Recipe:
    if recipe.task == "text-recognition":
        return replace(recipe, line_width=width or recipe.line_width, line_height=height or recipe.line_height)
    if not (width and height):
        raise ModelError(f"{folder / CONFIG_FILE}: give both width and height")
    resize = Resize(exactly(width, height))
    for step in recipe.steps:
        if isinstance(step, Resize):
            resize = replace(step, rule=resize.rule)
    return replace(recipe, steps=(resize,), max_side=0)


def _read_lines(folder: Path, name: str) -> tuple[str, ...]:
    if PurePath(name).is_absolute() or ".." in PurePath(name).parts:
        raise ModelError(f"{folder / CONFIG_FILE}: {name!r} is outside the model's folder")
    try:
        text = io.TextIOWrapper(io.BytesIO(read_small_file(folder / name)), "utf-8-sig").read()
    except UnicodeDecodeError as error:
        raise ModelError(f"{folder / name}: not UTF-8 text: {error.reason} at byte {error.start}") from error
    # Not splitlines or strip: other separators and spaces are characters of a dictionary.
    return tuple(text.rstrip("\n").split("\n")) if text else ()
