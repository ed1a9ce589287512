"""What a shape rule can ask for: guards on sizes, and new symbols for sizes that depend on data."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import zip_longest
from typing import TypeAlias

from oarlock.errors import ModelError
from oarlock.program.evaluation import Evaluator
from oarlock.program.sizes import Expr, Shape, Size, Symbol, any_of, equal, select, symbols_in
from oarlock.program.values import describe_shape

Detail: TypeAlias = Size | Shape


@dataclass(frozen=True)
class Origin:
    """The Paddle op that an op came from, for messages."""

    type: str = ""
    name: str = ""

    def __str__(self) -> str:
        return f"{self.type} ({self.name})" if self.name else self.type


@dataclass(frozen=True)
class Guard:
    """A condition that a request's sizes must meet, and the words for when they do not."""

    condition: Expr
    message: str
    details: tuple[Detail, ...]
    origin: Origin = Origin()

    @property
    def symbols(self) -> frozenset[Symbol]:
        return symbols_in([self.condition, *(size for detail in self.details for size in _as_shape(detail))])

    def explain(self, known: Mapping[Symbol, int]) -> str:
        evaluated = (Evaluator(_as_shape(detail))(known) for detail in self.details)
        pairs = zip(self.details, evaluated, strict=True)
        return _word(self.message, [sizes if isinstance(detail, tuple) else sizes[0] for detail, sizes in pairs])


class Rules:
    """Collects what one op's shape rule requires and introduces."""

    def __init__(self, origin: Origin | None = None) -> None:
        self._origin = origin or Origin()
        self.guards: list[Guard] = []
        self.symbols: list[Symbol] = []

    def require(self, condition: Size, message: str, *details: Detail) -> None:
        """Refuse the model if the condition never holds, or else each request for which it does not.

        Each `{}` in the message stands for one of the details: a size or a shape.
        """
        if isinstance(condition, Expr):
            self.guards.append(Guard(condition, message, details, self._origin))
        elif not condition:
            raise ModelError(_word(message, list(details)))

    def same(self, a: Size, b: Size, message: str, *details: Detail) -> Size:
        """Require two sizes to be equal, and return the simpler. The details default to the two sizes."""
        self.require(equal(a, b), message, *(details or (a, b)))
        return a if isinstance(b, Expr) else b

    def broadcast(self, *shapes: Shape) -> Shape:
        result = shapes[0]
        for shape in shapes[1:]:
            pairs = list(zip_longest(result[::-1], shape[::-1], fillvalue=1))[::-1]
            result = tuple(self._broadcast(a, b, result, shape) for a, b in pairs)
        return result

    def unknown(self, hint: int = 100, *, signed: bool = False) -> Size:
        """A size that only running the op can tell. Use it as a whole axis of an output; the op then ends a segment."""
        self.symbols.append(symbol := Symbol("n", hint, signed=signed))
        return symbol.size

    def _broadcast(self, a: Size, b: Size, left: Shape, right: Shape) -> Size:
        if a == b or b == 1:
            return a
        if a == 1:
            return b
        a_is_one, b_is_one = equal(a, 1), equal(b, 1)
        message = "shapes {} and {} do not match ({} against {})"
        self.require(any_of(equal(a, b), a_is_one, b_is_one), message, left, right, a, b)
        if not isinstance(b, Expr) or (b_is_one == 0 and a_is_one != 0):
            return b
        return select(a_is_one, b, a)


def _as_shape(detail: Detail) -> Shape:
    return detail if isinstance(detail, tuple) else (detail,)


def _word(message: str, details: list[Detail]) -> str:
    words = (describe_shape(_as_shape(detail)) for detail in details)
    pairs = zip(details, words, strict=True)
    return message.format(*(word if isinstance(detail, tuple) else word[1:-1] for detail, word in pairs))
