"""The commonest demand of a shape rule: that an input has a certain shape."""

from __future__ import annotations

from dataclasses import dataclass

from oarlock.errors import ModelError
from oarlock.program.layout import Layout
from oarlock.program.operator import Alias
from oarlock.program.rules import Rules
from oarlock.program.sizes import Shape, Size, all_of, equal
from oarlock.program.values import Array, Type


@dataclass(frozen=True)
class Shaped(Alias):
    """Its input, which must have `shape`. It gives a composition of core operators a shape rule of its own."""

    name: str
    shape: tuple[Size | None, ...]

    def infer(self, rules: Rules, *inputs: Type) -> Type:
        return Type(inputs[0].dtype, expect_shape(rules, self.name, inputs[0], *self.shape))

    def reference(self, *inputs: Array) -> Array:
        return inputs[0]

    def restride(self, source: Layout, shape: Shape) -> Layout | None:
        return Layout(shape, source.strides, source.offset)


def expect_shape(rules: Rules, name: str, type_: Type, *wanted: Size | None) -> Shape:
    """Require the input called `name` to have these sizes, where None allows any, and return its shape."""
    if type_.rank != len(wanted):
        raise ModelError(f"{name} must have {len(wanted)} axes, not {type_.rank}")
    shape = tuple(actual if size is None else size for size, actual in zip(wanted, type_.shape, strict=True))
    rules.require(all_of(*map(equal, shape, type_.shape)), name + " must have shape {}, not {}", shape, type_.shape)
    return shape


def expect_integers(rules: Rules, name: str, type_: Type, count: Size | None = None) -> Size:
    """Require a vector of integers, and return its length."""
    if type_.dtype.kind not in "iu":
        raise ModelError(f"{name} must be integers, not {type_.dtype}")
    return expect_shape(rules, name, type_, count)[0]
