"""Branches and loops. The executor runs their blocks; the functions here build them from callbacks.

A callback gets a builder for the new block and may use any outer value. It may be called more than once, because a
carried value's type is only known after a step has been built. A value's type at run time may then still differ from
the one inferred (a placeholder that a loop never replaced, say), which is an error only if an op computes with it.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np

from oarlock.errors import ModelError
from oarlock.ops.arrays import ArrayJoin, ArrayRead, NewArray
from oarlock.ops.elementwise import Cast
from oarlock.ops.movement import Expand, Reshape
from oarlock.program.builder import Builder
from oarlock.program.graph import Block, Op
from oarlock.program.operator import Dynamic
from oarlock.program.rules import Rules
from oarlock.program.sizes import Size, Symbol, equal, hint, symbols_in
from oarlock.program.values import DType, Type, Value

Branch = Callable[[Builder], Sequence[Value]]
Step = Callable[[Builder, Sequence[Value]], Sequence[Value]]

_MAX_ATTEMPTS = 8
# In Paddle 2, dy2static fills a variable that has no value with a number of about 1.8e27 or more.
_PLACEHOLDERS_FROM = 1e27


@dataclass(frozen=True)
class If(Dynamic):
    """Its input is a condition of one element. Its blocks are the branches for true and for false."""


@dataclass(frozen=True)
class While(Dynamic):
    """Inputs, the block's results and outputs are all: the condition, then the carried values.

    The block's parameters are the same, so that it can hand an unchanged condition on.
    """


@dataclass(frozen=True)
class Scan(Dynamic):
    """A step for each index of the sequences' first axis.

    Inputs are the states and then the sequences; the block's parameters, the states and a row of each sequence. Its
    results are the new states and then rows, which the outputs stack after the last states, each at its own position.
    """

    state_count: int
    reverse: bool = False


def carried_count(op: Op) -> int:
    """How many values the op carries from step to step: none unless it is a loop."""
    operator = op.operator
    return operator.state_count if isinstance(operator, Scan) else len(op.inputs) * isinstance(operator, While)


def doubtful_values(body: Block) -> set[Value]:
    """The values whose types at run time may not be those inferred."""
    flows: list[tuple[Value, Value]] = []
    doubtful: set[Value] = set()
    for op in body.walk():
        count = carried_count(op)
        for block in op.blocks:
            flows += zip(block.results, op.outputs, strict=True)
            for sources, targets in [(op.inputs, block.parameters), (block.results, block.parameters)]:
                flows += zip(sources[:count], targets[:count], strict=True)
            flows += zip(block.parameters[:count], op.outputs[:count], strict=True)
        if isinstance(op.operator, ArrayRead | ArrayJoin):
            doubtful.update(op.outputs)
    doubtful.update(target for source, target in flows if not _alike(source.type, target.type))
    while more := {target for source, target in flows if source in doubtful} - doubtful:
        doubtful |= more
    return doubtful


def branch(builder: Builder, condition: Value, if_true: Branch, if_false: Branch) -> tuple[Value, ...]:
    """Where the branches disagree on a result's type or rank, the one that is not a constant is believed."""
    if condition.data is not None:
        return tuple((if_true if condition.data.item() else if_false)(builder))
    sides = builder.nested(), builder.nested()
    results = list(if_true(sides[0])), list(if_false(sides[1]))
    if len(results[0]) != len(results[1]):
        raise ModelError("the two branches give different numbers of results")
    rules, local = Rules(), _local_symbols(*(side.finish([]) for side in sides))
    types = []
    for index, pair in enumerate(zip(*results, strict=True)):
        doubted = int(_credibility(pair[0], sides[0]) >= _credibility(pair[1], sides[1]))
        believed = pair[1 - doubted].type
        if believed.is_array:
            results[doubted][index] = _conform(sides[doubted], pair[doubted], believed, local)
        types.append(_widen(rules, believed, results[doubted][index].type, local))
    blocks = [side.finish(values) for side, values in zip(sides, results, strict=True)]
    return _append(builder, If(), [condition], types, rules, blocks)


def loop(builder: Builder, initial: Sequence[Value], step: Step) -> tuple[Value, ...]:
    """`initial`, the step's arguments and results, and the outputs all begin with the condition."""
    initial, block = _settle(builder, initial, [], step)
    if len(block.results) != len(initial):
        raise ModelError("the loop's body does not give a result for each carried value")
    rules = Rules()
    for condition in (initial[0].type, block.results[0].type):
        if condition.is_array or equal(condition.count, 1) == 0:
            raise ModelError(f"a loop's condition must be one value, not {condition}")
    types = [_widen(rules, each.type, each.type, set(block.symbols)) for each in block.parameters]
    return _append(builder, While(), initial, types, rules, [block])


def scan(
    builder: Builder, states: Sequence[Value], sequences: Sequence[Value], step: Step, *, reverse: bool = False
) -> tuple[Value, ...]:
    if not sequences or any(sequence.rank == 0 for sequence in sequences):
        raise ModelError("a recurrence needs a sequence to step through")
    rules = Rules(builder.origin)
    length = sequences[0].shape[0]
    for sequence in sequences[1:]:
        length = rules.same(length, sequence.shape[0], "sequences of {} and {} steps do not match")
    states, block = _settle(builder, states, [Type(each.dtype, each.shape[1:]) for each in sequences], step)
    local = _local_symbols(block)
    types = [_widen(rules, each.type, each.type, local) for each in block.parameters[: len(states)]]
    rows = [_widen(rules, each.type, each.type, local) for each in block.results[len(states) :]]
    types += [Type(row.dtype, (length, *row.shape)) for row in rows]
    return _append(builder, Scan(len(states), reverse), [*states, *sequences], types, rules, [block])


def _settle(builder: Builder, first: Sequence[Value], rows: Sequence[Type], step: Step) -> tuple[list[Value], Block]:
    """Build the step until each carried value leaves it as it came. An axis that a step changes becomes a symbol.

    Returns the initial values, of which some may have been converted to what the step makes of them, and the block.
    """
    initial, types, symbols = list(first), [value.type for value in first], list[Symbol]()
    for _ in range(_MAX_ATTEMPTS):
        inner = builder.nested()
        results = step(inner, [inner.parameter(type_) for type_ in [*types, *rows]])
        if len(results) < len(types):
            raise ModelError("the loop's body does not give a result for each carried value")
        block, rules, wider = inner.finish(results), Rules(), []
        local = {*symbols, *_local_symbols(block)}
        for index, (before, result) in enumerate(zip(types, results, strict=False)):
            if not _alike(before, result.type):
                initial[index] = _conform(builder, first[index], result.type, local)
                before = initial[index].type
            wider.append(_carry(rules, before, result.type, symbols))
        if wider == types:
            used = symbols_in(size for type_ in types for size in type_.shape)
            return initial, replace(block, symbols=tuple(symbol for symbol in symbols if symbol in used))
        types = wider
        symbols += rules.symbols
    raise ModelError("a carried value changes its type or rank at every step")


def _conform(builder: Builder, value: Value, wanted: Type, local: set[Symbol]) -> Value:
    """Give a value the element type and rank of another, if broadcasting and promotion would.

    Paddle's variables have neither: `total = 0` may become a float matrix, and dy2static makes up a constant for any
    variable that has no value yet.
    """
    if _alike(value.type, wanted) or value.type.is_array:
        return value
    if wanted.is_array:
        return value if value.data is None else builder.emit(NewArray(wanted.dtype, wanted.rank))
    if value.dtype != wanted.dtype and _may_cast(value, wanted.dtype):
        value = builder.emit(Cast(wanted.dtype), value)
    if value.type.count == 1:
        shape = tuple(size if local.isdisjoint(symbols_in([size])) else 1 for size in wanted.shape)
        return builder.emit(Expand(shape), builder.emit(Reshape(()), value))
    missing = wanted.rank - value.rank
    return builder.emit(Reshape((1,) * missing + value.shape), value) if missing > 0 else value


def _may_cast(value: Value, dtype: DType) -> bool:
    if np.can_cast(value.dtype, dtype, "same_kind"):
        return True
    with np.errstate(all="ignore"):
        data = value.data
        return data is not None and bool(((data.astype(dtype) == data) | (data > _PLACEHOLDERS_FROM)).all())


def _carry(rules: Rules, before: Type, after: Type, symbols: list[Symbol]) -> Type:
    if after.is_array:
        return after
    if not _alike(before, after):
        return Type(after.dtype, tuple(_fresh(rules, size) for size in after.shape))
    own = {symbol.size for symbol in symbols}
    pairs = zip(before.shape, after.shape, strict=True)
    return Type(before.dtype, tuple(a if a == b or a in own else _fresh(rules, b) for a, b in pairs))


def _widen(rules: Rules, believed: Type, other: Type, local: set[Symbol]) -> Type:
    """A type that holds outside the blocks: an axis that varies, or is known only inside, gets a symbol."""
    if believed.is_array:
        return believed
    pairs = zip(believed.shape, other.shape if _alike(believed, other) else believed.shape, strict=True)
    shape = (a if a == b and local.isdisjoint(symbols_in([a])) else _fresh(rules, a) for a, b in pairs)
    return Type(believed.dtype, tuple(shape))


def _alike(a: Type, b: Type) -> bool:
    return (a.dtype, a.rank, a.is_array) == (b.dtype, b.rank, b.is_array)


def _fresh(rules: Rules, like: Size) -> Size:
    return rules.unknown(max(hint(like), 1))


def _credibility(value: Value, side: Builder) -> tuple[bool, bool, int]:
    """A constant may be a placeholder, and an array that the branch has not written to may still be empty."""
    is_written = value.type.is_array and any(value in op.outputs for op in side.ops)
    return value.data is None, is_written, value.rank


def _local_symbols(*blocks: Block) -> set[Symbol]:
    return {symbol for block in blocks for symbol in chain(block.symbols, *(op.symbols for op in block.ops))}


def _append(
    builder: Builder, operator: Dynamic, inputs: Sequence[Value], types: list[Type], rules: Rules, blocks: list[Block]
) -> tuple[Value, ...]:
    outputs = tuple(Value(type_, builder.origin.name) for type_ in types)
    guards, symbols = tuple(rules.guards), tuple(rules.symbols)
    builder.ops.append(Op(operator, tuple(inputs), outputs, builder.origin, guards, symbols, tuple(blocks)))
    return outputs
