"""The engine's keys of oarlock.yaml. docs/configuration.md describes each."""

import difflib
import reprlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar

from oarlock.errors import ModelError
from oarlock.formats.settings import Section, read_settings

CONFIG_FILE = "oarlock.yaml"
ENGINES = ("native", "onnxruntime", "tensorrt")
PRECISIONS = ("fp32", "bf16", "fp16")

ShapeRanges = dict[str, tuple[tuple[int, ...], ...]]
"""An input's minimum, optimum and maximum shape, under its name."""


@dataclass(frozen=True)
class Config:
    KEYS: ClassVar = ("outputs", "precision", "engine", "shape_ranges", "min_subgraph_size")

    outputs: tuple[str, ...] = ()
    precision: str = ""
    engine: str = ""
    shape_ranges: ShapeRanges = field(default_factory=dict)
    min_subgraph_size: int = 3
    others: Mapping[str, Any] = field(default_factory=dict)
    """The remaining keys, as text, lists and mappings. They are the service's."""


def read_config(folder: Path) -> Config:
    """The folder's oarlock.yaml, or the defaults where there is none."""
    path = folder / CONFIG_FILE
    if not path.exists():
        if (misnamed := path.with_suffix(".yml")).exists():
            raise ModelError(f"{misnamed} is not read: rename it to {CONFIG_FILE}")
        return Config()
    file = read_settings(path)
    others = {key: value for key, value in file.values.items() if key in file and key not in Config.KEYS}
    for key in others:
        if similar := difflib.get_close_matches(key.lower(), Config.KEYS, n=1, cutoff=0.8):
            raise ModelError(f"{path}: unknown key {reprlib.repr(key)}; did you mean {similar[0]}?")
    return Config(
        file.texts("outputs"),
        file.choice("precision", PRECISIONS),
        file.choice("engine", ENGINES),
        shape_ranges(file, "shape_ranges"),
        file.integer("min_subgraph_size", Config.min_subgraph_size),
        others,
    )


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
