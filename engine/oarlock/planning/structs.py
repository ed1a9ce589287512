"""Reads the kernels' argument structs from their C headers, so that each is defined only once."""

from __future__ import annotations

import re
import struct
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

_COMMENT = re.compile(r"//.*")
_DEFINITION = re.compile(r"\b(struct|enum)\s+(\w+)\s*(?::\s*\w+\s*)?\{([^{}]*)\};|constexpr\s+\w+\s+(\w+)\s*=\s*(\d+);")
_FIELD = re.compile(r"(?:const\s+)?(\w+)([\s*]+)(\w+)(?:\[(\w+)\])?")


@dataclass(frozen=True)
class _Field:
    kind: Struct | type[int] | type[float]
    length: int | None


@dataclass(frozen=True, eq=False)
class Struct:
    name: str
    fields: Mapping[str, _Field]

    def words(self, values: Mapping[str, Any]) -> list[Any]:
        """The struct as 8-byte words.

        A value is a size, a float, an address, a mapping for a nested struct, or a sequence for an array. What is left
        out, or None, is zero.
        """
        if unknown := values.keys() - self.fields.keys():
            raise KeyError(f"struct {self.name} has no field {min(unknown)}")
        words: list[Any] = []
        for name, field in self.fields.items():
            value = values.get(name)
            items = [value] if field.length is None else list(value or ())
            if len(items) > (field.length or 1):
                raise ValueError(f"{self.name}.{name} holds at most {field.length} items")
            for item in items + [None] * ((field.length or 1) - len(items)):
                if isinstance(field.kind, Struct):
                    words += field.kind.words(item or {})
                elif item is None:
                    words.append(0)
                elif field.kind is float:
                    words += struct.unpack("q", struct.pack("d", item))
                elif isinstance(item, float):
                    raise TypeError(f"{self.name}.{name} is an integer, not {item}")
                else:
                    words.append(item)
        return words


class Header:
    """The structs, enumerators and `constexpr` integers of some C source. Every field must take 8 bytes."""

    def __init__(self, *sources: str) -> None:
        self.structs: dict[str, Struct] = {}
        self.constants: dict[str, int] = {}
        for keyword, name, body, constant, number in _DEFINITION.findall(_COMMENT.sub("", "\n".join(sources))):
            if constant:
                self.constants[constant] = int(number)
            elif keyword == "enum":
                self._read_enum(body)
            else:
                self.structs[name] = Struct(name, dict(self._read_field(line) for line in body.split(";")[:-1]))

    def enumerator(self, name: str) -> int:
        """The value of kHardSwish for "hard_swish"."""
        return self.constants[_as_constant(name)]

    def has_enumerator(self, name: str) -> bool:
        return _as_constant(name) in self.constants

    def _read_enum(self, body: str) -> None:
        value = -1
        for name, given in re.findall(r"(\w+)(?:\s*=\s*(\d+))?", body):
            self.constants[name] = value = int(given) if given else value + 1

    def _read_field(self, declaration: str) -> tuple[str, _Field]:
        if not (match := _FIELD.fullmatch(declaration.strip())):
            raise ValueError(f"not a simple declaration: {declaration.strip()}")
        type_, stars, name, length = match.groups()
        kinds: dict[str, Struct | type[int] | type[float]] = {"int64_t": int, "double": float, **self.structs}
        count = None if length is None else int(self.constants.get(length, length))
        return name, _Field(int if "*" in stars else kinds[type_], count)


def _as_constant(name: str) -> str:
    return "k" + name.title().replace("_", "")
