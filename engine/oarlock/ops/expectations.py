"""The commonest demand of a shape rule: that an input has a certain shape."""

from __future__ import annotations

from collections.abc import Sequence

from oarlock.errors import ModelError
from oarlock.program.rules import Rules
from oarlock.program.sizes import Shape, Size, all_of, equal
from oarlock.program.values import Type


def expect_shape(rules: Rules, name: str, type_: Type, *wanted: Size | None) -> Shape:
    """Require the input called `name` to have these sizes, where None allows any, and return its shape."""
    shape, condition, message = shape_condition(name, type_, wanted)
    rules.require(condition, message, shape, type_.shape)
    return shape


def expect_integers(rules: Rules, name: str, type_: Type, count: Size | None = None) -> Size:
    """Require a vector of integers, and return its length."""
    if type_.dtype.kind not in "iu":
        raise ModelError(f"{name} must be integers, not {type_.dtype}")
    return expect_shape(rules, name, type_, count)[0]


def shape_condition(name: str, type_: Type, wanted: Sequence[Size | None]) -> tuple[Shape, Size, str]:
    """The wanted shape in full, whether the input has it, and a message that takes both shapes."""
    if type_.rank != len(wanted):
        raise ModelError(f"{name} must have {len(wanted)} axes, not {type_.rank}")
    shape = tuple(actual if size is None else size for size, actual in zip(wanted, type_.shape, strict=True))
    return shape, all_of(*map(equal, shape, type_.shape)), name + " must have shape {}, not {}"
