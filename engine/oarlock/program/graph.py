"""Ops, blocks and programs. All are immutable: a pass builds new ones and shares what it leaves alone."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

from oarlock.program.operator import Operator
from oarlock.program.rules import Guard
from oarlock.program.rules import Origin as Origin
from oarlock.program.sizes import Size, Symbol, symbols_in
from oarlock.program.values import Value


@dataclass(frozen=True, eq=False)
class Op:
    """`symbols` are the sizes that running it reveals. `native` says that one of the backend's kernels runs it."""

    operator: Operator
    inputs: tuple[Value, ...]
    outputs: tuple[Value, ...]
    origin: Origin
    guards: tuple[Guard, ...] = ()
    symbols: tuple[Symbol, ...] = ()
    blocks: tuple[Block, ...] = ()
    native: bool = False

    @property
    def output(self) -> Value:
        (only,) = self.outputs
        return only

    @property
    def flops(self) -> Size:
        return self.operator.flops([value.type for value in self.inputs], [value.type for value in self.outputs])

    @cached_property
    def reads(self) -> tuple[Value, ...]:
        """The inputs, and the outer values that its blocks use."""
        return self.inputs + tuple(value for block in self.blocks for value in block.captures)

    @cached_property
    def needs(self) -> frozenset[Symbol]:
        """The symbols in its attributes and in those of the ops in its blocks."""
        inner = (op.needs for block in self.blocks for op in block.ops)
        return symbols_in(self.operator.sizes()).union(*inner)

    def substitute(self, values: Mapping[Value, Value]) -> Op:
        if not any(value in values for value in self.reads):
            return self
        inputs = tuple(values.get(value, value) for value in self.inputs)
        return replace(self, inputs=inputs, blocks=tuple(block.substitute(values) for block in self.blocks))


@dataclass(frozen=True, eq=False)
class Block:
    """`symbols` are the axes of its parameters that are read anew each time it is entered."""

    parameters: tuple[Value, ...]
    ops: tuple[Op, ...]
    results: tuple[Value, ...]
    symbols: tuple[Symbol, ...] = ()

    @cached_property
    def uses(self) -> Counter[Value]:
        return Counter([*(value for op in self.ops for value in op.reads), *self.results])

    @cached_property
    def producers(self) -> dict[Value, Op]:
        return {value: op for op in self.ops for value in op.outputs}

    @cached_property
    def captures(self) -> tuple[Value, ...]:
        own = {*self.parameters, *self.producers}
        return tuple(value for value in self.uses if value not in own)

    def walk(self) -> Iterator[Op]:
        """Every op, those of nested blocks included."""
        for op in self.ops:
            yield op
            for block in op.blocks:
                yield from block.walk()

    def substitute(self, values: Mapping[Value, Value]) -> Block:
        ops = tuple(op.substitute(values) for op in self.ops)
        return replace(self, ops=ops, results=tuple(values.get(value, value) for value in self.results))

    def rewrite(self, change: Callable[[Block], Block]) -> Block:
        """Apply a change to every nested block, innermost first, and then to this one."""
        if not any(op.blocks for op in self.ops):
            return change(self)
        ops = (replace(op, blocks=tuple(b.rewrite(change) for b in op.blocks)) if op.blocks else op for op in self.ops)
        return change(replace(self, ops=tuple(ops)))


@dataclass(frozen=True, eq=False)
class Program:
    """The body's parameters are the inputs, under their own names, and its results are the outputs.

    With `optional_inputs`, pruning drops those that the outputs do not need, such as a training program's labels.
    """

    body: Block
    output_names: tuple[str, ...]
    channels_last: frozenset[Value] = frozenset()
    optional_inputs: bool = False

    def rewrite(self, change: Callable[[Block], Block]) -> Program:
        return replace(self, body=self.body.rewrite(change))
