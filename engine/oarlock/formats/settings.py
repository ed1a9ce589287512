"""Typed access to the YAML files beside a model.

Every scalar is loaded as text and converted when its reader says what it expects. So a label `no` or `010` stays as
written, `1e-3` is a number, and no tag builds an object. Aliases are shared and never expanded, so they cannot swell.
"""

import math
import reprlib
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NoReturn

import yaml

from oarlock.errors import ModelError

MAX_FILE_BYTES = 4 << 20
MAX_DEPTH = 32
_NULLS = ("", "~", "null", "Null", "NULL")
_FLAGS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_brief = reprlib.Repr()
_brief.maxlevel = 2


class _Loader(yaml.CBaseLoader):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        mapping = super().construct_mapping(node, deep)
        seen = set()
        for key, _ in node.value:
            if key.value in seen:
                raise yaml.MarkedYAMLError(problem=f"the key {key.value!r} stands twice", problem_mark=key.start_mark)
            seen.add(key.value)
        return mapping


def read_small_file(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise ModelError(f"{path}: {error.strerror}") from error
    if len(content) > MAX_FILE_BYTES:
        raise ModelError(f"{path}: larger than the limit of {MAX_FILE_BYTES >> 20} MiB")
    return content


def read_settings(path: Path) -> "Section":
    content = read_small_file(path)
    try:
        depth = 0
        for event in yaml.parse(content, _Loader):  # The parser does not recurse; the loader does, in C.
            depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
            if depth > MAX_DEPTH:
                raise ModelError(f"{path}: nested deeper than the limit of {MAX_DEPTH} levels")
        document = yaml.load(content, _Loader)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        cause = ", ".join(filter(None, (error.context, error.problem)))
        raise ModelError(f"{path}{line}: not valid YAML: {cause}") from error
    except yaml.reader.ReaderError as error:
        raise ModelError(f"{path}: not UTF-8 text: {error.reason} at byte {error.position}") from error
    return Section.of(document, str(path))


@dataclass(frozen=True)
class Section:
    """One YAML mapping. A key that is absent or null reads as the default; a wrong value raises ModelError."""

    values: dict[str, Any]
    place: str

    @classmethod
    def of(cls, value: object, place: str) -> "Section":
        if value is None or value in _NULLS:
            return cls({}, place)
        if not isinstance(value, dict):
            raise ModelError(f"{place}: expected lines of the form `key: value`, not {_brief.repr(value)}")
        return cls(value, place)

    def __contains__(self, key: str) -> bool:
        return self.values.get(key, "") not in _NULLS

    def refuse(self, key: str, expected: str) -> NoReturn:
        found = f"not {_brief.repr(self.values[key])}" if key in self else "and is missing"
        raise ModelError(f"{self.place}: {key} must be {expected}, {found}")

    def section(self, key: str) -> "Section":
        return Section.of(self.values.get(key), f"{self.place}: {key}")

    def sections(self, key: str) -> list["Section"]:
        if key not in self:
            return []
        if not isinstance(self.values[key], list):
            self.refuse(key, "a list")
        return [Section.of(item, f"{self.place}: {key}[{index}]") for index, item in enumerate(self.values[key])]

    def text(self, key: str, default: str = "") -> str:
        value = self.values[key] if key in self else default
        return value if isinstance(value, str) else self.refuse(key, "one word or name")

    def texts(self, key: str) -> tuple[str, ...]:
        """A list of texts; a lone text counts as a list of one."""
        value = self.values[key] if key in self else []
        items = value if isinstance(value, list) else [value]
        return tuple(items) if all(isinstance(item, str) for item in items) else self.refuse(key, "a list of names")

    def choice(self, key: str, choices: Collection[str], default: str = "") -> str:
        value = self.text(key, default).lower()
        return value if value == default or value in choices else self.refuse(key, f"one of {', '.join(choices)}")

    def flag(self, key: str, default: bool) -> bool:
        return _FLAGS[self.choice(key, _FLAGS)] if key in self else default

    def numbers(self, key: str, low: float = -math.inf, high: float = math.inf) -> tuple[float, ...]:
        """A number or a list of numbers. Each may be a fraction, such as Paddle's `1./255.`."""
        value = self.values[key] if key in self else []
        numbers = tuple(map(_number, value if isinstance(value, list) else [value]))
        if not all(math.isfinite(number) and low <= number <= high for number in numbers):
            bounds = f" from {low:g} to {high:g}" if math.isfinite(high) else ""
            self.refuse(key, ("numbers" if isinstance(value, list) else "a number") + bounds)
        return numbers

    def number(self, key: str, default: float, low: float = -math.inf, high: float = math.inf) -> float:
        numbers = self.numbers(key, low, high) if key in self else (default,)
        return numbers[0] if len(numbers) == 1 else self.refuse(key, "one number")

    def integer(self, key: str, default: int, low: int = 1, high: int = 100_000) -> int:
        number = self.number(key, default, low, high)
        return int(number) if number == int(number) else self.refuse(key, "a whole number")


def _number(value: object) -> float:
    if not isinstance(value, str):
        return math.nan
    numerator, slash, denominator = value.partition("/")
    try:
        return float(numerator) / float(denominator if slash else 1)
    except (ValueError, ZeroDivisionError):
        return math.nan
