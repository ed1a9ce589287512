"""Branches and loops. The executor runs their blocks; the functions here build them from callbacks.

A callback gets a builder for the new block and may use any outer value. It may be called more than once, because a
carried value's type is only known after a step has been built. A value's type at run time may then still differ from
the one inferred (a placeholder that a loop never replaced, say), which is an error only if an op computes with it.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from oarlock.errors import ModelError
from oarlock.program.builder import Builder
from oarlock.program.graph import Block, Op
from oarlock.program.operator import Dynamic
from oarlock.program.rules import Rules
from oarlock.program.sizes import Size, Symbol, hint, symbols_in
from oarlock.program.values import Type, Value

Branch = Callable[[Builder], Sequence[Value]]
Step = Callable[[Builder, Sequence[Value]], Sequence[Value]]

_MAX_ATTEMPTS = 8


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


def branch(builder: Builder, condition: Value, if_true: Branch, if_false: Branch) -> tuple[Value, ...]:
    """Where the branches disagree on a result's type or rank, the one that is not a constant is believed."""
    blocks = []
    for build in (if_true, if_false):
        inner = builder.nested()
        blocks.append(inner.finish(build(inner)))
    if len(blocks[0].results) != len(blocks[1].results):
        raise ModelError("the two branches give different numbers of results")
    rules, local = Rules(), _local_symbols(*blocks)
    types = []
    for a, b in zip(blocks[0].results, blocks[1].results, strict=True):
        believed, other = (b, a) if _is_placeholder(a, blocks[0]) else (a, b)
        types.append(_widen(rules, believed.type, other.type, local))
    return _append(builder, If(), [condition], types, rules, blocks)


def loop(builder: Builder, initial: Sequence[Value], step: Step) -> tuple[Value, ...]:
    """`initial`, the step's arguments and results, and the outputs all begin with the condition."""
    block = _settle(builder, initial, [], step)
    if len(block.results) != len(initial):
        raise ModelError("the loop's body does not give a result for each carried value")
    rules = Rules()
    types = [_widen(rules, each.type, each.type, set(block.symbols)) for each in block.parameters]
    return _append(builder, While(), initial, types, rules, [block])


def scan(
    builder: Builder, states: Sequence[Value], sequences: Sequence[Value], step: Step, *, reverse: bool = False
) -> tuple[Value, ...]:
    if not sequences or any(sequence.rank == 0 for sequence in sequences):
        raise ModelError("a recurrence needs a sequence to step through")
    rules = Rules()
    length = sequences[0].shape[0]
    for sequence in sequences[1:]:
        length = rules.same(length, sequence.shape[0], "sequences of {} and {} steps do not match")
    block = _settle(builder, states, [Type(each.dtype, each.shape[1:]) for each in sequences], step)
    local = _local_symbols(block)
    types = [_widen(rules, each.type, each.type, local) for each in block.parameters[: len(states)]]
    rows = [_widen(rules, each.type, each.type, local) for each in block.results[len(states) :]]
    types += [Type(row.dtype, (length, *row.shape)) for row in rows]
    return _append(builder, Scan(len(states), reverse), [*states, *sequences], types, rules, [block])


def _settle(builder: Builder, initial: Sequence[Value], rows: Sequence[Type], step: Step) -> Block:
    """Build the step until each carried value leaves it as it came. An axis that a step changes becomes a symbol."""
    types, symbols = [value.type for value in initial], list[Symbol]()
    for _ in range(_MAX_ATTEMPTS):
        inner = builder.nested()
        arguments = [inner.parameter(type_) for type_ in [*types, *rows]]
        results = step(inner, arguments)
        if len(results) < len(types):
            raise ModelError("the loop's body does not give a result for each carried value")
        rules = Rules()
        wider = [_carry(rules, type_, result.type, symbols) for type_, result in zip(types, results, strict=False)]
        if wider == types:
            used = symbols_in(size for type_ in types for size in type_.shape)
            return replace(inner.finish(results), symbols=tuple(symbol for symbol in symbols if symbol in used))
        types = wider
        symbols += rules.symbols
    raise ModelError("a carried value changes its type or rank at every step")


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


def _is_placeholder(value: Value, block: Block) -> bool:
    """A constant, or an array that the block has not written to."""
    return value.data is not None or (value.type.is_array and value not in block.producers)


def _local_symbols(*blocks: Block) -> set[Symbol]:
    return {symbol for block in blocks for owner in (block, *block.ops) for symbol in owner.symbols}


def _append(
    builder: Builder, operator: Dynamic, inputs: Sequence[Value], types: list[Type], rules: Rules, blocks: list[Block]
) -> tuple[Value, ...]:
    outputs = tuple(Value(type_, builder.origin.name) for type_ in types)
    guards, symbols = tuple(rules.guards), tuple(rules.symbols)
    builder.ops.append(Op(operator, tuple(inputs), outputs, builder.origin, guards, symbols, tuple(blocks)))
    return outputs
