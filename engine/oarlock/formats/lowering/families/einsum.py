"""Einstein sums, as matrix products taken from left to right."""

import re
from collections.abc import Collection
from dataclasses import dataclass

from oarlock.errors import ModelError
from oarlock.formats.lowering import Node, lowers
from oarlock.formats.lowering import tensors as t
from oarlock.formats.lowering.families.linear import multiply
from oarlock.formats.lowering.families.matrices import diagonal_of
from oarlock.program.rules import Rules
from oarlock.program.sizes import Shape, product
from oarlock.program.values import Value

_TERM = r"[a-zA-Z]*(?:\.\.\.[a-zA-Z]*)?"
# Axes under an ellipsis are labelled with digits, so that the last is 9 in every operand.
_DIGITS = "0123456789"


@dataclass(frozen=True)
class _Factor:
    value: Value
    labels: str

    def sizes(self, labels: str) -> Shape:
        return tuple(self.value.shape[self.labels.index(label)] for label in labels)

    def arranged(self, op: Node, labels: str) -> Value:
        return t.transpose(op, self.value, [self.labels.index(label) for label in labels])


@lowers("einsum", pir="einsum", inputs="Operands")
def einsum(op: Node) -> Value:
    factors, wanted = _parse(op.text("equation").replace(" ", ""), op.inputs("Operands"))
    result, *others = (_without_repeats(op, factor) for factor in factors)
    while others:
        other = others.pop(0)
        result = _contract(op, result, other, wanted + "".join(factor.labels for factor in others))
    return t.as_declared(op, _keeping(op, result, wanted).arranged(op, wanted))


def _parse(equation: str, operands: list[Value]) -> tuple[list[_Factor], str]:
    """The factors, and the result's labels."""
    misfit = ModelError(f"its equation {equation[:60]!r} does not fit its inputs")
    left, arrow, right = equation.partition("->")
    terms = left.split(",")
    if len(terms) != len(operands) or not all(re.fullmatch(_TERM, term) for term in [*terms, right]):
        raise misfit
    factors = [
        _Factor(x, term.replace("...", _DIGITS[len(_DIGITS) - x.rank + len(term) - 3 :]))
        for x, term in zip(operands, terms, strict=True)
    ]
    labels = "".join(factor.labels for factor in factors)
    if not arrow:
        right = "..." + "".join(sorted(label for label in labels if label.isalpha() and labels.count(label) == 1))
    wanted = right.replace("...", "".join(digit for digit in _DIGITS if digit in labels))
    if any(len(f.labels) != f.value.rank for f in factors) or len(set(wanted) & set(labels)) != len(wanted):
        raise misfit
    return factors, wanted


def _without_repeats(op: Node, factor: _Factor) -> _Factor:
    for first, label in enumerate(factor.labels):
        if (second := factor.labels.find(label, first + 1)) >= 0:
            diagonal = diagonal_of(op, factor.value, first, second)
            return _without_repeats(op, _Factor(diagonal, factor.labels.replace(label, "", 2) + label))
    return factor


def _keeping(op: Node, factor: _Factor, needed: Collection[str]) -> _Factor:
    """Summed over every other label."""
    axes = [axis for axis, label in enumerate(factor.labels) if label not in needed]
    kept = "".join(label for label in factor.labels if label in needed)
    return _Factor(t.reduce(op, "sum", factor.value, axes, keep=False), kept)


def _contract(op: Node, x: _Factor, y: _Factor, needed: str) -> _Factor:
    x, y = _keeping(op, x, needed + y.labels), _keeping(op, y, needed + x.labels)
    batch = "".join(label for label in x.labels if label in y.labels and label in needed)
    summed = "".join(label for label in x.labels if label in y.labels and label not in needed)
    rows = "".join(label for label in x.labels if label not in y.labels)
    columns = "".join(label for label in y.labels if label not in x.labels)
    inner = Rules().broadcast(x.sizes(summed), y.sizes(summed))
    left = t.expand(op, x.arranged(op, batch + rows + summed), (*x.sizes(batch + rows), *inner))
    right = t.expand(op, y.arranged(op, batch + summed + columns), (*y.sizes(batch), *inner, *y.sizes(columns)))
    result = multiply(
        op,
        t.reshape(op, left, (*x.sizes(batch), product(x.sizes(rows)), product(inner))),
        t.reshape(op, right, (*y.sizes(batch), product(inner), product(y.sizes(columns)))),
    )
    return _Factor(
        t.reshape(op, result, (*result.shape[:-2], *x.sizes(rows), *y.sizes(columns))), batch + rows + columns
    )
