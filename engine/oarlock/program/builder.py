"""Builds a block op by op, running each shape rule as it goes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from oarlock.errors import InputError, ModelError
from oarlock.program.graph import Block, Op, Origin
from oarlock.program.operator import Dynamic, Operator
from oarlock.program.rules import Rules
from oarlock.program.sizes import Expr, Shape, Size, Symbol, at_least, hint, is_declared
from oarlock.program.values import INT64, MAX_RANK, Array, DType, Type, Value, constant

# A tensor of up to this many elements may hold sizes. If it is constant, it is computed as soon as it is emitted.
_SMALL = 64


@dataclass(frozen=True)
class Sizes(Operator):
    """A small tensor whose elements InferShape computes."""

    elements: Shape
    shape: tuple[int, ...]
    dtype: DType

    def infer(self, rules: Rules, *inputs: Type) -> Type:
        return Type(self.dtype, self.shape)

    def reference(self, *inputs: Array) -> Array:
        return np.array(self.elements, INT64).reshape(self.shape)


@dataclass(frozen=True)
class ReadSizes(Dynamic):
    """Makes a symbol of each element of a tensor that was computed from data."""

    def infer(self, rules: Rules, *inputs: Type) -> Sequence[Type]:
        if not is_declared(inputs[0].count) or (count := hint(inputs[0].count)) > _SMALL:
            raise ModelError(f"a tensor of sizes must be short and of known length, not {inputs[0]}")
        rules.same(inputs[0].count, count, "there are {} sizes instead of {}")
        for _ in range(count):
            rules.unknown(hint=1, signed=True)
        return ()


class Builder:
    """Set `origin` to the Paddle op being lowered. A nested block gets a builder of its own, from `nested`."""

    def __init__(self, parent: Builder | None = None) -> None:
        self.origin: Origin = parent.origin if parent else Origin()
        self.ops: list[Op] = []
        self._parameters: list[Value] = []
        self._symbols: list[Symbol] = []
        self._read: dict[Value, Shape] = dict(parent._read) if parent else {}

    def nested(self) -> Builder:
        return Builder(self)

    def input(self, name: str, dtype: DType, declared: Sequence[int]) -> Value:
        """A program's input. Its declared sizes (negative if open) are only hints: every axis is a symbol."""
        if len(declared) > MAX_RANK:
            raise ModelError(f"input {name!r} has {len(declared)} axes, and at most {MAX_RANK} are supported")
        typical = [size if size >= 0 else _typical_size(axis, len(declared)) for axis, size in enumerate(declared)]
        symbols = [Symbol(f"{name}[{axis}]", typical[axis], declared=size >= 0) for axis, size in enumerate(declared)]
        return self.parameter(Type(dtype, tuple(symbol.size for symbol in symbols)), symbols, name)

    def parameter(self, type_: Type, symbols: Sequence[Symbol] = (), name: str = "") -> Value:
        self._parameters.append(value := Value(type_, name))
        self._symbols += symbols
        return value

    def finish(self, results: Sequence[Value]) -> Block:
        return Block(tuple(self._parameters), tuple(self.ops), tuple(results), tuple(self._symbols))

    def emit(self, operator: Operator, *inputs: Value) -> Value:
        (output,) = self.emit_all(operator, *inputs)
        return output

    def emit_all(self, operator: Operator, *inputs: Value) -> tuple[Value, ...]:
        """Append an op and return its outputs. Small constants and arithmetic on sizes leave no op behind."""
        op = make_op(operator, inputs, self.origin)
        counts = [output.type.count for output in op.outputs]
        if all(isinstance(count, int) and count <= _SMALL for count in counts) and not is_dynamic(op):
            if (folded := fold(op)) is not None:
                return folded
            if len(op.outputs) == 1 and (contents := _symbolic_contents(op)) is not None:
                return (self._from_contents(contents, op),)
        self.ops.append(op)
        return op.outputs

    def tensor(self, sizes: Sequence[Size], dtype: DType = INT64, shape: tuple[int, ...] | None = None) -> Value:
        """A tensor of sizes, a vector unless `shape` says otherwise."""
        return self.emit(Sizes(tuple(sizes), (len(sizes),) if shape is None else shape, dtype))

    def sizes(self, value: Value) -> Shape:
        """A tensor's elements as sizes. If they come from data, they are read at run time, which ends a segment."""
        if (known := known_sizes(value)) is not None:
            return known
        if value not in self._read:
            self.ops.append(op := make_op(ReadSizes(), [value], self.origin))
            self._read[value] = tuple(symbol.size for symbol in op.symbols)
        return self._read[value]

    def _from_contents(self, contents: Array, op: Op) -> Value:
        elements = tuple(size if isinstance(size, Expr) else int(size) for size in contents.flat)
        sizes = Sizes(elements, contents.shape, op.output.dtype)
        if not any(isinstance(size, Expr) for size in elements):
            return constant(sizes.reference().astype(sizes.dtype))
        output = replace(op.output, contents=np.array(elements, object).reshape(contents.shape))
        self.ops.append(Op(sizes, (), (output,), op.origin))
        return output


def make_op(operator: Operator, inputs: Sequence[Value], origin: Origin, outputs: Sequence[Value] | None = None) -> Op:
    """Run the shape rule. A pass that replaces ops gives the `outputs` that the new one must produce."""
    rules = Rules(origin)
    inferred = operator.infer(rules, *(value.type for value in inputs))
    types = [inferred] if isinstance(inferred, Type) else inferred
    for type_ in types:
        if type_.rank > MAX_RANK:
            raise ModelError(f"the result would have {type_.rank} axes, and at most {MAX_RANK} are supported")
        for size in type_.shape:
            if not isinstance(size, int | Expr):
                raise TypeError(f"{type(operator).__name__} inferred a size of type {type(size).__name__}")
            if not isinstance(size, Expr) or size.low < 0:
                rules.require(at_least(size, 0), "the result would have shape {}", type_.shape)
    if outputs is None:
        outputs = [Value(type_, origin.name) for type_ in types]
    elif [value.type for value in outputs] != list(types):
        raise AssertionError(f"{operator} does not give the types of the outputs that it replaces")
    return Op(operator, tuple(inputs), tuple(outputs), origin, tuple(rules.guards), tuple(rules.symbols))


def is_dynamic(op: Op) -> bool:
    return bool(op.symbols or op.blocks) or isinstance(op.operator, Dynamic)


def known_sizes(value: Value) -> Shape | None:
    """A small tensor's elements as sizes, if they are whole numbers that do not depend on a request's data."""
    if value.contents is not None:
        return tuple(value.contents.flat)
    if value.data is None or value.data.size > _SMALL:
        return None
    if value.dtype.kind == "f" and not (np.isfinite(value.data) & (value.data == np.trunc(value.data))).all():
        return None
    return tuple(int(element) for element in value.data.flat)


def fold(op: Op) -> tuple[Value, ...] | None:
    """The op's outputs as constants, if it depends on nothing else."""
    arrays = [value.data for value in op.inputs if value.data is not None]
    if len(arrays) < len(op.inputs) or op.needs or is_dynamic(op):
        return None
    with np.errstate(all="ignore"):
        try:
            results = run_reference(op.operator, arrays)
        except InputError:
            return None  # It may stand in a branch that is never taken.
        pairs = zip(results, op.outputs, strict=True)
        return tuple(
            constant(np.asarray(data).astype(value.dtype, copy=False), name=value.name) for data, value in pairs
        )


def run_reference(operator: Operator, inputs: Sequence[Array]) -> Sequence[Array]:
    results = operator.reference(*inputs)
    return results if isinstance(results, tuple | list) else [np.asarray(results)]


def _symbolic_contents(op: Op) -> Array | None:
    if isinstance(op.operator, Sizes):
        return np.array(op.operator.elements, object).reshape(op.operator.shape)
    contents = []
    for value in op.inputs:
        if (sizes := known_sizes(value)) is None:
            return None
        contents.append(np.array(sizes, object).reshape([size for size in value.shape if isinstance(size, int)]))
    result = op.operator.on_sizes([value.type for value in op.inputs], contents)
    return None if result is None else np.asarray(result, object)


def _typical_size(axis: int, rank: int) -> int:
    """Hints only steer the memory plan, so a picture's proportions are enough."""
    if axis == 0:
        return 1
    return 3 if rank == 4 and axis == 1 else 640 if rank == 4 else 64
