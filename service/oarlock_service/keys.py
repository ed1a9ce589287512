"""Keys of oarlock.yaml and options of a request. A dataclass owns those of its fields that are marked with a `Key`."""

import difflib
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated, Any, get_type_hints

from pydantic import BeforeValidator, Field, TypeAdapter, ValidationError

from oarlock_service.errors import quote

MAX_SIDE = 16_384

Refusal = Callable[[str], Exception]
"""Makes the error for a wrong value, which depends on who gave it."""


@dataclass(frozen=True)
class Key:
    expected: str
    """Completes "... must be"."""
    per_request: bool = False
    from_lines: Callable[[list[str]], object] | None = None
    """For a list that oarlock.yaml may leave to a file: how its lines become the value."""
    hint: Any = None
    """What a value is checked against; by default the field's own type."""
    most_per_request: int = 0
    """For a size, whose cost the caller must not be free to choose."""

    @cached_property
    def as_option(self) -> "Key":
        if not (most := self.most_per_request):
            return self
        return replace(self, expected=f"a whole number from 1 to {most}", hint=Annotated[self.hint, Field(le=most)])

    @cached_property
    def adapter(self) -> TypeAdapter[Any]:
        return TypeAdapter(self.hint)


Keys = Mapping[str, Key]


def _number(value: object) -> object:
    """YAML and URLs give text, which may be a fraction such as Paddle's `1./255.`."""
    if isinstance(value, bool):
        raise ValueError
    if not isinstance(value, str):
        return value
    numerator, slash, denominator = value.partition("/")
    return float(numerator) / (float(denominator) or float("nan")) if slash else float(value)


NUMERIC = BeforeValidator(_number)
LOWER_CASE = BeforeValidator(lambda value: value.lower() if isinstance(value, str) else value)
LISTED = BeforeValidator(lambda value: value if isinstance(value, list | tuple) else [value])

Fraction = Annotated[float, Field(ge=0, le=1), NUMERIC]
Threshold = Annotated[Fraction, Key("a number from 0 to 1", per_request=True)]
Pixels = Annotated[int, Field(ge=1, le=MAX_SIDE), NUMERIC]
SIDE = Key(f"a whole number from 1 to {MAX_SIDE}", per_request=True)
Side = Annotated[Pixels, SIDE]
"""One that can only shrink a picture."""
TargetSide = Annotated[Pixels, replace(SIDE, most_per_request=4096)]


_KEYS: dict[type, Keys] = {}


def keys_of(owner: type) -> Keys:
    if owner not in _KEYS:
        _KEYS[owner] = {
            name: replace(key, hint=key.hint or hint)
            for name, hint in get_type_hints(owner, include_extras=True).items()
            for key in getattr(hint, "__metadata__", ())
            if isinstance(key, Key)
        }
    return _KEYS[owner]


def per_request(keys: Keys) -> Keys:
    return {name: key.as_option for name, key in keys.items() if key.per_request}


def validated(keys: Keys, values: Mapping[str, object], refusal: Refusal) -> dict[str, Any]:
    """Those of the values that belong to these keys, converted."""
    converted = {}
    for name in values.keys() & keys.keys():
        try:
            converted[name] = keys[name].adapter.validate_python(values[name])
        except ValidationError:
            raise refusal(f"{name} must be {keys[name].expected}, not {quote(values[name])}") from None
    return converted


def refuse_unknown(names: Collection[str], known: Collection[str], what: str, refusal: Refusal) -> None:
    for name in names:
        if name not in known:
            similar = difflib.get_close_matches(name[:100].lower(), known, n=1)
            hint = f"did you mean {similar[0]}?" if similar else f"the {what}s are {', '.join(known)}"
            raise refusal(f"unknown {what} {quote(name)}; {hint}")
