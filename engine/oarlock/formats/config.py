"""oarlock.yaml: what a model's own files cannot say. docs/configuration.md describes each key."""

import difflib
import reprlib
from collections.abc import Callable
from dataclasses import dataclass, field, fields
from functools import partial
from pathlib import Path
from typing import Any

from oarlock.errors import ModelError
from oarlock.formats.settings import Section, read_settings

CONFIG_FILE = "oarlock.yaml"
TASKS = ("detection", "classification", "segmentation", "text-detection", "text-recognition", "ocr")
PRECISIONS = ("fp32", "bf16", "fp16")
ENGINES = ("native", "onnxruntime", "tensorrt")
MAX_SIDE = 16_384

ShapeRanges = dict[str, tuple[tuple[int, ...], ...]]
"""An input's minimum, optimum and maximum shape, under its name."""


def _key(read: Callable[[Section, str], object], default: object = None) -> Any:
    return field(default=default, metadata={"read": read})


def _names_or_file(settings: Section, key: str) -> tuple[str, ...] | str:
    return settings.texts(key) if isinstance(settings.values[key], list) else settings.text(key)


def _per_channel(settings: Section, key: str, low: float) -> tuple[float, ...]:
    numbers = settings.numbers(key, low, 1)
    return numbers if len(numbers) in (1, 3) else settings.refuse(key, "one number, or three")


def shape_ranges(settings: Section, key: str) -> ShapeRanges:
    inputs, ranges = settings.section(key), {}
    for name, shapes in inputs.values.items():
        rows = [Section({name: row}, inputs.place).numbers(name, 0, 2**31) for row in shapes if isinstance(row, list)]
        is_triple = len(rows) == len(shapes) == 3 and len(set(map(len, rows))) == 1
        if not is_triple or not all(
            a <= b <= c and a % 1 == b % 1 == c % 1 == 0 for a, b, c in zip(*rows, strict=True)
        ):
            inputs.refuse(name, "three shapes of one rank: the minimum, the optimum and the maximum")
        ranges[name] = tuple(tuple(map(int, row)) for row in rows)
    return ranges


_count = partial(Section.integer, default=1)
_side = partial(Section.integer, default=1, high=MAX_SIDE)
_fraction = partial(Section.number, default=0, low=0, high=1)


@dataclass(frozen=True)
class Config:
    """None leaves a value to the model's own files, and then to the task's default."""

    outputs: tuple[str, ...] = _key(Section.texts, ())
    max_batch_size: int = _key(partial(_count, low=0), 1)
    precision: str | None = _key(partial(Section.choice, choices=PRECISIONS))
    engine: str | None = _key(partial(Section.choice, choices=ENGINES))
    shape_ranges: ShapeRanges | None = _key(shape_ranges)  # noqa: RUF009 (it is a field)
    min_subgraph_size: int = _key(_count, 3)

    task: str | None = _key(partial(Section.choice, choices=TASKS))
    labels: tuple[str, ...] | str | None = _key(_names_or_file)
    dictionary: tuple[str, ...] | str | None = _key(_names_or_file)
    threshold: float | None = _key(_fraction)
    top_k: int | None = _key(_count)
    width: int | None = _key(_side)
    height: int | None = _key(_side)
    channels: str | None = _key(partial(Section.choice, choices=("rgb", "bgr")))
    mean: tuple[float, ...] | None = _key(partial(_per_channel, low=0))
    std: tuple[float, ...] | None = _key(partial(_per_channel, low=1e-6))
    min_side: int | None = _key(_side)
    max_side: int | None = _key(_side)
    pixel_threshold: float | None = _key(_fraction)
    unclip_ratio: float | None = _key(partial(Section.number, default=0, low=0, high=10))

    detector: str | None = _key(Section.text)
    recognizer: str | None = _key(Section.text)
    orientation: str | None = _key(Section.text)


def read_config(folder: Path | str) -> Config:
    """The folder's oarlock.yaml, or the defaults where there is none."""
    path = Path(folder) / CONFIG_FILE
    if not path.exists():
        if (misnamed := path.with_suffix(".yml")).exists():
            raise ModelError(f"{misnamed} is not read: rename it to {CONFIG_FILE}")
        return Config()
    settings = read_settings(path)
    readers = {key.name: key.metadata["read"] for key in fields(Config)}
    for key in settings.values:
        if key not in readers:
            similar = difflib.get_close_matches(key.lower(), readers, n=1)
            hint = f"did you mean {similar[0]}?" if similar else f"the keys are {', '.join(readers)}"
            raise ModelError(f"{path}: unknown key {reprlib.repr(key)}; {hint}")
    return Config(**{key: read(settings, key) for key, read in readers.items() if key in settings})
