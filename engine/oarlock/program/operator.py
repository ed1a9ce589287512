"""What an op does, apart from the values it does it to."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, ClassVar, Literal, NamedTuple, Self

from oarlock.program.layout import Layout
from oarlock.program.rules import Rules
from oarlock.program.sizes import Expr, Shape, Size
from oarlock.program.values import Array, Type, Value

ALL, FIRST = slice(None), slice(1)


class Rows(NamedTuple):
    """The axis along which requests are stacked in an op's output, and in each input that has one."""

    output: Value
    axis: int
    inputs: Sequence[Value]
    axes: Sequence[int | None]

    @property
    def aligned(self) -> bool:
        """Whether it is the same axis in all of them, counted from the last as in broadcasting."""
        pairs = zip(self.inputs, self.axes, strict=True)
        return all(axis is None or x.rank - axis == self.output.rank - self.axis for x, axis in pairs)


@dataclass(frozen=True)
class Operator:
    """A frozen dataclass of attributes, with a shape rule and a NumPy reference.

    An attribute may be a size or a (nested) tuple of sizes. The shape rule sees them as they are, perhaps symbolic.
    The reference runs on a copy in which each is a plain integer.
    """

    layout: ClassVar[Literal["row_major", "channels_last", "follows_inputs"]] = "row_major"
    """Which memory order suits a four-dimensional output."""
    separate_axes: ClassVar[slice] = slice(0)
    """The axes of the output along which no element depends on another. By default there are none."""
    low_inputs: ClassVar[slice] = slice(0)
    """The inputs that are stored in a low precision if the output is. With none, the op stays in FP32."""

    def keeps_rows_apart(self, rows: Rows) -> bool:
        """Whether each request in a batch gets the answer that it would get alone."""
        return rows.aligned and rows.axis in range(rows.output.rank)[self.separate_axes]

    def may_be_low(self, inputs: Sequence[Value]) -> Sequence[Value]:
        """As `low_inputs`, for an operator whose answer depends on its attributes or its weights."""
        return inputs[self.low_inputs]

    def infer(self, rules: Rules, *inputs: Type) -> Type | Sequence[Type]:
        """The outputs' types. Whatever the reference or a kernel needs of the sizes must be required here."""
        raise NotImplementedError

    def reference(self, *inputs: Array) -> Array | Sequence[Array]:
        """The outputs, which the caller casts to their types.

        Inputs may be strided or empty and must not be written to. Raise InputError for values that cannot work.
        """
        raise NotImplementedError

    def on_sizes(self, inputs: Sequence[Type], contents: Sequence[Array]) -> Array | None:
        """The output's contents, if they can be had from object arrays of sizes."""
        return None

    def flops(self, inputs: Sequence[Type], outputs: Sequence[Type]) -> Size:
        return 0

    def sizes(self) -> Iterator[Expr]:
        """The symbolic sizes among the attributes."""
        pending = [getattr(self, field.name) for field in fields(self)]
        while pending:
            if isinstance(item := pending.pop(), Expr):
                yield item
            elif isinstance(item, tuple):
                pending += item

    def with_sizes(self, evaluate: Callable[[Expr], int]) -> Self:
        def bind(item: Any) -> Any:
            if isinstance(item, Expr):
                return evaluate(item)
            return tuple(map(bind, item)) if type(item) is tuple else item

        return replace(self, **{field.name: bind(getattr(self, field.name)) for field in fields(self)})


@dataclass(frozen=True)
class Movement(Operator):
    """Only rearranges elements, so its reference works on arrays of sizes too."""

    separate_axes = low_inputs = ALL

    def on_sizes(self, inputs: Sequence[Type], contents: Sequence[Array]) -> Array | None:
        result = None if any(True for _ in self.sizes()) else self.reference(*contents)
        return None if isinstance(result, Sequence) else result


@dataclass(frozen=True)
class Alias(Movement):
    """Gives the memory of its one input other strides, and so costs nothing."""

    def restride(self, source: Layout, shape: Shape) -> Layout | None:
        """The output's layout, or None if the input must first be made dense."""
        raise NotImplementedError


@dataclass(frozen=True)
class Update(Operator):
    """Changes part of its first input, in place if nothing else will read that."""

    def update(self, target: Array, *inputs: Array) -> None:
        raise NotImplementedError

    def reference(self, *inputs: Array) -> Array:
        target = inputs[0].copy()
        self.update(target, *inputs[1:])
        return target


@dataclass(frozen=True)
class Dynamic(Operator):
    """Runs between segments, even if its rule introduces no symbol."""
