"""Replaces each subgraph with one op that its engine runs."""

import hashlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

import numpy as np

from oarlock.passes.fold_constants import fold_constants
from oarlock.passes.pipeline import PassReport, run_passes
from oarlock.passes.simplify import simplify
from oarlock.planning.launching import External
from oarlock.program.graph import Op, Origin, Program
from oarlock.program.sizes import Expr, Size, at_least, symbols_in
from oarlock.program.values import Value
from oarlock.runtime.stream import Function
from oarlock.subgraphs.fragment import Fragment, Names, serialize
from oarlock.subgraphs.partition import partition
from oarlock.subgraphs.ranges import Ranges, SizeRange, carried_range
from oarlock.subgraphs.teller import tell

Build = Callable[[bytes, dict[str, list[SizeRange]]], Function]
"""Makes an engine from an ONNX model and the ranges of its inputs."""
Engines = Mapping[bytes, Function]
"""Those that have been built, by the digests of their models."""


@dataclass(frozen=True)
class Subgraph:
    ops: tuple[Op, ...]
    inputs: dict[Value, list[SizeRange | None]]


class Delegation:
    """`program` is `original` with the engines' ops in it. They take a request only if all of `conditions` hold.

    The teller sees the ops before any fusion, as they were saved.
    """

    def __init__(
        self,
        program: Program,
        ranges: Ranges,
        build: Build,
        *,
        half: bool,
        min_size: int,
        reports: list[PassReport],
        built: Engines,
    ) -> None:
        self.ranges, self._build, self._min_size = ranges, build, min_size
        self._names, self._dtype = Names(), np.dtype(np.float16 if half else np.float32)
        self.subgraphs: list[Subgraph] = []
        self.engines, self.model_bytes = dict(built), 0
        self.refusals: dict[Op, str] = {}
        self.conditions = {each for symbol, range_ in ranges.items() for each in _within(symbol.size, range_)}
        self.original = run_passes(program, [fold_constants, simplify], reports)
        self.program = run_passes(self.original, [self.gather_subgraphs], reports)

    def gather_subgraphs(self, program: Program) -> Program:
        body = program.body
        fragments, self.refusals = tell(body, self._names, self._dtype)
        groups = partition(body, {op: fragment.reads for op, fragment in fragments.items()})
        for group in groups:
            for op in group if group[0] in fragments and len(group) < self._min_size else ():
                self.refusals[op] = f"its subgraph has fewer than {self._min_size} ops"
                del fragments[op]
        reads = {op: fragments[op].reads if op in fragments else op.reads for op in body.ops}
        ops: list[Op] = []
        for group in groups:
            if members := {op: fragments[op] for op in group if op in fragments}:
                wanted = {*body.results, *(value for op in body.ops if op not in members for value in reads[op])}
                ops.append(self._engine_op(members, tuple(op.output for op in group if op.output in wanted)))
            else:
                ops += group
        return replace(program, body=replace(body, ops=tuple(ops)))

    def _engine_op(self, members: dict[Op, Fragment], outputs: tuple[Value, ...]) -> Op:
        made, fragments = {op.output for op in members}, list(members.values())
        read = (value for fragment in fragments for value in fragment.reads if value not in made)
        inputs = {value: [carried_range(size, self.ranges) for size in value.shape] for value in read}
        shapes = {value: list(map(_pinned, value.shape, axes)) for value, axes in inputs.items()}
        profile = {
            self._names[value]: list(filter(None, inputs[value])) for value in inputs if symbols_in(shapes[value])
        }
        model = serialize(fragments, shapes, outputs, self._names)
        if (key := hashlib.sha256(model).digest()) not in self.engines:
            self.engines[key] = self._build(model, profile)
            self.model_bytes += len(model)

        self.subgraphs.append(Subgraph(tuple(members), inputs))
        self.conditions.update(*(fragment.conditions for fragment in fragments))
        self.conditions.update(at_least(size, 1) for value in (*inputs, *made) for size in value.shape)
        for value, axes in inputs.items():
            self.conditions.update(*(_within(size, each) for size, each in zip(value.shape, axes, strict=True) if each))
        operator = External(self.engines[key], tuple(value.type for value in outputs), sum(op.flops for op in members))
        guards = tuple(guard for op in members for guard in op.guards)
        return Op(operator, tuple(inputs), outputs, Origin("subgraph", str(len(self.subgraphs))), guards)


def _within(size: Size, range_: SizeRange) -> list[Size]:
    return [at_least(size, range_.least), at_least(range_.most, size)]


def _pinned(size: Size, range_: SizeRange | None) -> Size:
    """TensorRT must know a convolution's channels, so a size that cannot vary is declared as a number."""
    return range_.least if isinstance(size, Expr) and range_ and range_.least == range_.most else size
