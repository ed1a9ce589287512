"""Sizes that may be symbols: integer polynomials over a few kinds of atom.

Expressions are kept in a canonical form and interned, so `a == b` means "equal for every request" and `a != b` only
"not known to be equal". Questions whose answer depends on the request are expressions too (`less`, `equal`), worth 1
or 0. Every function here takes plain integers as well, and returns one whenever the result is known.
"""

from __future__ import annotations

import itertools
import math
import threading
from collections.abc import Callable, Iterable, Mapping
from typing import Literal, TypeAlias
from weakref import WeakValueDictionary

from oarlock.errors import ModelError

Function: TypeAlias = Literal["floordiv", "min", "max", "negative", "zero", "select"]
Monomial: TypeAlias = "tuple[Atom, ...]"

FUNCTIONS: dict[Function, Callable[..., int]] = {
    # Division by zero gives 0, so that guards can be evaluated on any sizes.
    "floordiv": lambda a, b: a // b if b else 0,
    "min": min,
    "max": max,
    "negative": lambda a: int(a < 0),
    "zero": lambda a: int(a == 0),
    "select": lambda condition, a, b: a if condition else b,
}
# Real models stay far below these. A damaged one could otherwise square an expression at every op.
_MAX_TERMS, _MAX_DEGREE, _MAX_MAGNITUDE = 4096, 64, 2**256

_serials = itertools.count()
_interning = threading.Lock()
_atoms: WeakValueDictionary[object, Applied] = WeakValueDictionary()
_expressions: WeakValueDictionary[object, Expr] = WeakValueDictionary()


class Atom:
    """A factor that the polynomials cannot look into. `hint` is its value for a typical request."""

    symbols: frozenset[Symbol]

    def __init__(self, hint: int, low: float, high: float) -> None:
        self.hint, self.low, self.high = hint, low, high
        self.serial = next(_serials)


class Symbol(Atom):
    """An integer known only at run time. `declared` says that the hint is the size which the model's file gives."""

    def __init__(self, name: str, hint: int, *, signed: bool = False, declared: bool = False) -> None:
        super().__init__(hint, -math.inf if signed else 0, math.inf)
        self.name, self.declared = name, declared
        self.symbols = frozenset([self])

    @property
    def size(self) -> Size:
        return _polynomial({(self,): 1})

    def __repr__(self) -> str:
        return self.name


class Applied(Atom):
    """One of FUNCTIONS applied to sizes."""

    def __init__(self, function: Function, arguments: Shape, low: float, high: float) -> None:
        super().__init__(FUNCTIONS[function](*map(hint, arguments)), low, high)
        self.function, self.arguments = function, arguments
        self.symbols = symbols_in(arguments)

    def __repr__(self) -> str:
        return f"{self.function}(...)"


class Expr:
    """A sum of integer multiples of products of atoms."""

    __slots__ = ("__weakref__", "high", "hint", "low", "symbols", "terms")

    def __init__(self, terms: Mapping[Monomial, int]) -> None:
        self.terms = terms
        self.symbols: frozenset[Symbol] = frozenset().union(*(atom.symbols for atoms in terms for atom in atoms))
        self.hint: int = sum(factor * math.prod(atom.hint for atom in atoms) for atoms, factor in terms.items())
        if abs(self.hint) > _MAX_MAGNITUDE or max(map(abs, terms.values())) > _MAX_MAGNITUDE:
            raise ModelError("a size is too large to be computed")
        ranges = [_term_range(atoms, factor) for atoms, factor in terms.items()]
        self.low: float = sum(low for low, _ in ranges)
        self.high: float = sum(high for _, high in ranges)

    def __add__(self, other: Size) -> Size:
        total = dict(self.terms)
        for atoms, factor in _terms(other).items():
            total[atoms] = total.get(atoms, 0) + factor
        return _polynomial(total)

    def __mul__(self, other: Size) -> Size:
        if other == 1:
            return self
        if len(self.terms) * len(_terms(other)) > _MAX_TERMS:
            raise ModelError("a size is too intricate to be computed")
        total: dict[Monomial, int] = {}
        for (left, a), (right, b) in itertools.product(self.terms.items(), _terms(other).items()):
            atoms = tuple(sorted(left + right, key=lambda atom: atom.serial)) if left and right else left + right
            if len(atoms) > _MAX_DEGREE:
                raise ModelError("a size is too intricate to be computed")
            total[atoms] = total.get(atoms, 0) + a * b
        return _polynomial(total)

    __radd__ = __add__
    __rmul__ = __mul__

    def __neg__(self) -> Size:
        return self * -1

    def __sub__(self, other: Size) -> Size:
        return self + -other

    def __rsub__(self, other: Size) -> Size:
        return -self + other

    def __floordiv__(self, other: Size) -> Size:
        return floordiv(self, other)

    def __rfloordiv__(self, other: Size) -> Size:
        return floordiv(other, self)

    def __mod__(self, other: Size) -> Size:
        return self - floordiv(self, other) * other

    def __rmod__(self, other: Size) -> Size:
        return other - floordiv(other, self) * self

    def __bool__(self) -> bool:
        raise TypeError("a symbolic size has no truth value at load")

    def __repr__(self) -> str:
        parts = (
            [str(factor)] * (factor != 1 or not atoms) + [*map(repr, atoms)] for atoms, factor in self.terms.items()
        )
        return " + ".join("*".join(part) for part in parts)


Size: TypeAlias = int | Expr
Shape: TypeAlias = tuple[Size, ...]


def hint(size: Size) -> int:
    return size.hint if isinstance(size, Expr) else size


def low(size: Size) -> float:
    return size.low if isinstance(size, Expr) else size


def high(size: Size) -> float:
    return size.high if isinstance(size, Expr) else size


def symbols_in(sizes: Iterable[object]) -> frozenset[Symbol]:
    return frozenset().union(*(size.symbols for size in sizes if isinstance(size, Expr)))


def as_symbol(size: Size) -> Symbol | None:
    """The symbol, if `size` is nothing but one."""
    atom = _lone_atom(size)
    return atom if isinstance(atom, Symbol) else None


def is_declared(size: Size) -> bool:
    """Whether the hint follows from sizes that the model's file fixes."""
    return all(symbol.declared for symbol in symbols_in([size]))


def product(sizes: Iterable[Size]) -> Size:
    total: Size = 1
    for size in sizes:
        total = total * size
    return total


def floordiv(a: Size, b: Size) -> Size:
    if not isinstance(b, Expr):
        if not isinstance(a, Expr) or b == 0:
            return FUNCTIONS["floordiv"](a, b)
        return _divide_by_constant(a, int(b)) if b > 0 else floordiv(-a, -b)
    if (quotient := _exact_quotient(a, b)) is not None:
        return quotient
    return _call("floordiv", (a, b), 0 if low(a) >= 0 and b.low >= 0 else -math.inf, math.inf)


def ceildiv(a: Size, b: Size) -> Size:
    """For a positive `b`."""
    return floordiv(a + b - 1, b)


def maximum(first: Size, *others: Size) -> Size:
    kept = _undominated([first, *others], 1)
    return kept[0] if len(kept) == 1 else _call("max", kept, max(map(low, kept)), max(map(high, kept)))


def minimum(first: Size, *others: Size) -> Size:
    kept = _undominated([first, *others], -1)
    return kept[0] if len(kept) == 1 else _call("min", kept, min(map(low, kept)), min(map(high, kept)))


def less(a: Size, b: Size) -> Size:
    gap = a - b
    if high(gap) < 0 or low(gap) >= 0:
        return int(high(gap) < 0)
    return _call("negative", (gap,), 0, 1)


def at_least(a: Size, b: Size) -> Size:
    return less(b - 1, a)


def equal(a: Size, b: Size) -> Size:
    gap = a - b
    if not isinstance(gap, Expr):
        return int(gap == 0)
    step = math.gcd(*(factor for atoms, factor in gap.terms.items() if atoms))
    if gap.low > 0 or gap.high < 0 or gap.terms.get((), 0) % step:
        return 0
    leading = max(gap.terms, key=lambda atoms: [atom.serial for atom in atoms])
    return _call("zero", (floordiv(gap, step if gap.terms[leading] > 0 else -step),), 0, 1)


def select(condition: Size, a: Size, b: Size) -> Size:
    if not isinstance(condition, Expr):
        return a if condition else b
    return a if a == b else _call("select", (condition, a, b), min(low(a), low(b)), max(high(a), high(b)))


def any_of(*conditions: Size) -> Size:
    return maximum(0, *conditions)


def all_of(*conditions: Size) -> Size:
    return minimum(1, *conditions)


def _terms(size: Size) -> Mapping[Monomial, int]:
    return size.terms if isinstance(size, Expr) else {(): int(size)}


def _polynomial(terms: Mapping[Monomial, int]) -> Size:
    terms = {atoms: factor for atoms, factor in terms.items() if factor}
    if not any(terms):
        return terms.get((), 0)
    key = frozenset(terms.items())
    with _interning:
        if (expression := _expressions.get(key)) is None:
            expression = _expressions[key] = Expr(terms)
    return expression


def _call(function: Function, arguments: Shape, low: float, high: float) -> Size:
    if low == high:
        return int(low)
    key = (function, frozenset(arguments) if function in ("min", "max") else arguments)
    with _interning:
        if (atom := _atoms.get(key)) is None:
            atom = _atoms[key] = Applied(function, arguments, low, high)
    return _polynomial({(atom,): 1})


def _lone_atom(size: Size) -> Atom | None:
    match list(_terms(size).items()):
        case [((atom,), 1)]:
            return atom
    return None


def _term_range(atoms: Monomial, factor: int) -> tuple[float, float]:
    least: float = factor
    most: float = factor
    for atom in atoms:
        corners = [a * b if a and b else 0 for a in (least, most) for b in (atom.low, atom.high)]
        least, most = min(corners), max(corners)
    return least, most


def _undominated(sizes: list[Size], sign: int) -> Shape:
    """The sizes that could be the largest (sign 1) or the smallest (sign -1)."""

    def dominates(a: Size, b: Size) -> bool:
        return sign * (hint(a) - hint(b)) >= 0 and low(a - b if sign > 0 else b - a) >= 0

    kept: list[Size] = []
    for size in sizes:
        if not any(dominates(other, size) for other in kept):
            kept = [other for other in kept if not dominates(size, other)] + [size]
    return tuple(kept)


def _divide_by_constant(a: Expr, divisor: int) -> Size:
    carry, constant = divmod(a.terms.get((), 0), divisor)
    whole = {atoms: factor // divisor for atoms, factor in a.terms.items() if atoms and factor % divisor == 0}
    rest = {atoms: factor for atoms, factor in a.terms.items() if atoms and factor % divisor}
    quotient = _polynomial(whole) + carry
    if not rest:
        return quotient
    common = math.gcd(divisor, *rest.values())
    divisor, constant = divisor // common, constant // common
    varying = _polynomial({atoms: factor // common for atoms, factor in rest.items()})
    inner = _lone_atom(varying)
    if isinstance(inner, Applied) and inner.function == "floordiv" and isinstance(first := inner.arguments[1], int):
        # Two strides of 2 and one of 4 then give the same expression.
        return quotient + floordiv(inner.arguments[0] + constant * first, first * divisor)
    dividend = varying + constant
    least, most = (bound if math.isinf(bound) else bound // divisor for bound in (low(dividend), high(dividend)))
    return quotient + _call("floordiv", (dividend, divisor), least, most)


def _exact_quotient(a: Size, b: Expr) -> Size | None:
    """Long division of polynomials; None if it leaves a remainder."""

    def leading(size: Size) -> tuple[Monomial, int]:
        return max(_terms(size).items(), key=lambda term: (len(term[0]), [atom.serial for atom in term[0][::-1]]))

    divisor_atoms, divisor_factor = leading(b)
    quotient: Size = 0
    while a != 0:
        atoms, factor = leading(a)
        left = list(atoms)
        for atom in divisor_atoms:
            if atom not in left:
                return None
            left.remove(atom)
        if factor % divisor_factor:
            return None
        term = _polynomial({tuple(left): factor // divisor_factor})
        quotient, a = quotient + term, a - term * b
    return quotient
