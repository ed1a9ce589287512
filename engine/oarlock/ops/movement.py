"""Ops that only rearrange elements. All but Concat are aliases: they cost nothing until a kernel needs a copy."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import cast

import numpy as np

from oarlock.errors import ModelError
from oarlock.ops.elementwise import common_dtype
from oarlock.program.builder import Builder
from oarlock.program.layout import Layout
from oarlock.program.operator import Alias, Dynamic, Movement, Rows
from oarlock.program.rules import Detail, Rules
from oarlock.program.sizes import (
    Shape,
    Size,
    any_of,
    ceildiv,
    equal,
    hint,
    is_declared,
    less,
    maximum,
    minimum,
    product,
    select,
    symbols_in,
)
from oarlock.program.values import Array, Type, Value

# Paddle writes "to the end" as the largest 32-bit or 64-bit integer, give or take one.
_ENDLESS = 2**31 - 2


def check_axes(axes: Sequence[int], x: Type) -> None:
    if len(set(axes)) < len(axes) or not all(0 <= axis < x.rank for axis in axes):
        raise ModelError(f"axes {list(axes)} do not fit {x}")


def plain(sizes: Sequence[Size]) -> tuple[int, ...]:
    """For references, whose sizes are all integers."""
    return cast(tuple[int, ...], tuple(sizes))


@dataclass(frozen=True)
class Reshape(Alias):
    shape: Shape

    def infer(self, rules: Rules, *inputs: Type) -> Type:
        (x,) = inputs
        rules.same(x.count, product(self.shape), "shape {} cannot be reshaped to {}", x.shape, self.shape)
        return Type(x.dtype, self.shape)

    def reference(self, *inputs: Array) -> Array:
        return inputs[0].reshape(plain(self.shape))

    def restride(self, source: Layout, shape: Shape) -> Layout | None:
        return source.reshaped(shape)

    def keeps_rows_apart(self, rows: Rows) -> bool:
        axis = rows.axes[0]
        return axis is not None and product(rows.inputs[0].shape[:axis]) == product(self.shape[: rows.axis])


@dataclass(frozen=True)
class Transpose(Alias):
    axes: tuple[int, ...]

    def infer(self, rules: Rules, *inputs: Type) -> Type:
        (x,) = inputs
        if sorted(self.axes) != list(range(x.rank)):
            raise ModelError(f"{list(self.axes)} is not an order of the axes of {x}")
        return Type(x.dtype, tuple(x.shape[axis] for axis in self.axes))

    def reference(self, *inputs: Array) -> Array:
        return inputs[0].transpose(self.axes)

    def restride(self, source: Layout, shape: Shape) -> Layout | None:
        return source.permuted(self.axes)

    def keeps_rows_apart(self, rows: Rows) -> bool:
        return True


@dataclass(frozen=True)
class Expand(Alias):
    """Broadcasts to exactly `shape`. A fill is the expansion of a constant."""

    shape: Shape

    def infer(self, rules: Rules, *inputs: Type) -> Type:
        (x,) = inputs
        message = "shape {} cannot be expanded to {}"
        rules.require(int(x.rank <= len(self.shape)), message, x.shape, self.shape)
        for size, wanted in zip(x.shape[::-1], self.shape[::-1], strict=False):
            rules.require(any_of(equal(size, wanted), equal(size, 1)), message, x.shape, self.shape)
        return Type(x.dtype, self.shape)

    def reference(self, *inputs: Array) -> Array:
        return np.broadcast_to(inputs[0], plain(self.shape))

    def restride(self, source: Layout, shape: Shape) -> Layout | None:
        return source.broadcast(shape)


@dataclass(frozen=True)
class Slice(Alias):
    """x[start:end:step] along one axis, as in Python: negative bounds count from the end, and all are clamped."""

    axis: int
    start: Size
    end: Size
    step: int = 1

    def infer(self, rules: Rules, *inputs: Type) -> Type:
        (x,) = inputs
        check_axes([self.axis], x)
        if self.step == 0:
            raise ModelError("a slice's step cannot be 0")
        return Type(x.dtype, (*x.shape[: self.axis], self._span(x.shape[self.axis])[1], *x.shape[self.axis + 1 :]))

    def reference(self, *inputs: Array) -> Array:
        return inputs[0][(slice(None),) * self.axis + (slice(self.start, self.end, self.step),)]

    def restride(self, source: Layout, shape: Shape) -> Layout | None:
        return source.narrowed(self.axis, *self._span(source.shape[self.axis]), self.step)

    def keeps_rows_apart(self, rows: Rows) -> bool:
        return rows.aligned and rows.axis != self.axis

    def _span(self, size: Size) -> tuple[Size, Size]:
        return span(size, self.start, self.end, self.step)


def span(size: Size, start: Size, end: Size, step: Size) -> tuple[Size, Size]:
    """The first index of a slice along an axis of this size, and how many indices it has."""
    backwards = less(step, 0)
    least, most = -backwards, size - backwards

    def clamp(bound: Size) -> Size:
        if isinstance(bound, int) and abs(bound) >= _ENDLESS:
            return most if bound > 0 else least
        return select(less(bound, 0), maximum(bound + size, least), minimum(bound, most))

    first, direction = clamp(start), 1 - 2 * backwards
    return first, maximum(ceildiv((clamp(end) - first) * direction, step * direction), 0)


@dataclass(frozen=True)
class Checked(Alias):
    """Its input, in requests whose sizes meet a condition. The message and details are those of `Rules.require`."""

    condition: Size
    message: str
    details: tuple[Detail, ...] = ()

    def infer(self, rules: Rules, *inputs: Type) -> Type:
        rules.require(self.condition, self.message, *self.details)
        return inputs[0]

    def reference(self, *inputs: Array) -> Array:
        return inputs[0]

    def restride(self, source: Layout, shape: Shape) -> Layout | None:
        return source

    def keeps_rows_apart(self, rows: Rows) -> bool:
        return not symbols_in([self.condition]) & symbols_in([rows.output.shape[rows.axis]])


@dataclass(frozen=True)
class Squeeze(Alias):
    """Drops `axes`, which must have size 1. Paddle would drop whichever of `candidates` have size 1 in a request."""

    axes: tuple[int, ...]
    candidates: tuple[int, ...] = ()

    def infer(self, rules: Rules, *inputs: Type) -> Type:
        (x,) = inputs
        check_axes(self.axes, x)
        for axis in self.axes:
            rules.same(x.shape[axis], 1, "axis {} of shape {} must have size 1", axis, x.shape)
        return Type(x.dtype, tuple(size for axis, size in enumerate(x.shape) if axis not in self.axes))

    def reference(self, *inputs: Array) -> Array:
        return inputs[0].squeeze(self.axes)

    def restride(self, source: Layout, shape: Shape) -> Layout | None:
        return source.permuted(tuple(axis for axis in range(len(source.shape)) if axis not in self.axes))

    def keeps_rows_apart(self, rows: Rows) -> bool:
        return True


@dataclass(frozen=True)
class SqueezeOnes(Dynamic):
    """Drops whichever of `axes` have size 1. The rank depends on the request, so only an output can come of it."""

    axes: tuple[int, ...]

    def infer(self, rules: Rules, *inputs: Type) -> Type:
        (x,) = inputs
        return Type(x.dtype, tuple(size for axis, size in enumerate(x.shape) if axis not in self.axes or size != 1))

    def reference(self, *inputs: Array) -> Array:
        (x,) = inputs
        return x.squeeze(tuple(axis for axis in self.axes if x.shape[axis] == 1))


def squeeze(builder: Builder, x: Value, candidates: Sequence[int] | None) -> Value:
    """Paddle's squeeze: drop those of the axes (None for all) that have size 1.

    The ops that follow were written for one rank, so take the view that their author had: a size that the file fixes
    is what it says, and an open one is 1 only if it was named.
    """
    axes = tuple(range(x.rank) if candidates is None else sorted(set(candidates)))
    check_axes(axes, x.type)
    possible = tuple(axis for axis in axes if equal(x.shape[axis], 1) != 0)
    dropped = (a for a in possible if (hint(x.shape[a]) == 1 if is_declared(x.shape[a]) else candidates is not None))
    return builder.emit(Squeeze(tuple(dropped), possible), x)


@dataclass(frozen=True)
class Concat(Movement):
    layout = "follows_inputs"

    axis: int

    def infer(self, rules: Rules, *inputs: Type) -> Type:
        first, *others = inputs
        check_axes([self.axis], first)
        shape = list(first.shape)
        message = "shapes {} and {} cannot be joined along axis {}"
        for other in others:
            rules.require(int(other.rank == first.rank), message, first.shape, other.shape, self.axis)
            for axis, size in enumerate(other.shape):
                if axis == self.axis:
                    shape[axis] += size
                else:
                    shape[axis] = rules.same(shape[axis], size, message, first.shape, other.shape, self.axis)
        return Type(common_dtype(*inputs), tuple(shape))

    def reference(self, *inputs: Array) -> Array:
        return np.concatenate(inputs, self.axis)

    def keeps_rows_apart(self, rows: Rows) -> bool:
        return rows.aligned and rows.axis != self.axis
