"""One request's walk through a plan, in the scope that it has leased."""

import time
from collections.abc import Sequence
from typing import Any

import numpy as np

from oarlock.errors import InputError
from oarlock.ops.arrays import ArrayJoin, ArrayRead, TensorArray
from oarlock.ops.control import If, Scan, While
from oarlock.program.builder import ReadSizes
from oarlock.program.evaluation import Evaluator
from oarlock.program.sizes import Symbol
from oarlock.program.values import Array, Value
from oarlock.runtime.binding import original, usable
from oarlock.runtime.loop import Loop, empty_in
from oarlock.runtime.memory import Region
from oarlock.runtime.plan import DynamicStage, Plan, Segment, Sized
from oarlock.runtime.scope import Scope
from oarlock.runtime.steps import Label, Traffic

Evaluations = dict[Segment, tuple[list[int], Sized]]
"""Each segment's last evaluation in this run, with the sizes it was for. It saves a loop from repeating InferShape."""

_SECONDS_BETWEEN_PAUSES = 0.001


class Run:
    def __init__(self, scope: Scope, traffic: Traffic, evaluations: Evaluations) -> None:
        self.sizes: dict[Symbol, int] = {}
        self._scope, self._traffic, self._evaluations = scope, traffic, evaluations
        self._control = traffic.stream.control
        self._arenas = scope.arenas
        self._on_host: dict[Value, Any] = {}
        self._on_device: dict[Value, int] = {}
        self._depth = 0
        self._last_pause = time.monotonic()

    def block(self, plan: Plan, arguments: Sequence[Any]) -> list[Any]:
        self._control.check()
        plan.parameters.bind(arguments, self._on_host, self.sizes)
        for stage in plan.stages:
            if isinstance(stage, Segment):
                self._segment(stage)
            else:
                self._control.check()
                self._dynamic(stage)
        return [original(self._held(value)) for value in plan.results]

    def _held(self, value: Value) -> Any:
        return self._on_host[value] if value.data is None else np.asarray(value.data, order="C")

    def _region(self, value: Value, on_device: bool) -> Region:
        array = None if on_device else usable(self._on_host[value])
        return Region(self._on_device[value] if array is None else array.ctypes.data, array)

    def _segment(self, segment: Segment) -> None:
        imports = [self._region(value, on_device) for value, on_device in segment.imports]
        key = [self.sizes[symbol] for symbol in segment.symbols]
        last_key, sized = self._evaluations.get(segment, (None, None))
        if sized is None or last_key != key:
            sized = segment.evaluate(self.sizes)
            self._evaluations[segment] = key, sized
        arenas = [self._arenas[allocator].take(size) for allocator, size in sized.needs.items()]
        context = segment.run(sized, arenas + imports, self._traffic)
        for (value, on_device), place in segment.exports.items():
            if on_device:
                self._on_device[value] = place.address(context)
            else:
                self._on_host[value] = place.array(context)

    def _dynamic(self, stage: DynamicStage) -> None:
        stage.checks.enforce(self.sizes)
        inputs = [self._held(value) for value in stage.inputs]
        match stage.operator:
            case If():
                results = self.block(stage.blocks[0 if _is_true(original(inputs[0]), stage) else 1], ())
            case While():
                results = self._while(stage, [original(each) for each in inputs])
            case Scan(state_count=count):
                states, sequences = map(original, inputs[:count]), map(usable, inputs[count:])
                results = self._scan(stage, stage.operator, list(states), list(sequences))
            case ReadSizes():
                results = []
                self._read_sizes(stage, usable(inputs[0]))
            case _:
                results = self._reference(stage, [usable(each) for each in inputs])
        stage.outputs.bind(results, self._on_host, self.sizes)

    def _read_sizes(self, stage: DynamicStage, tensor: Array) -> None:
        if tensor.dtype.kind == "f" and not np.isfinite(tensor).all():
            raise InputError(f"{stage.origin}: {tensor.tolist()} cannot be sizes")
        self.sizes.update(zip(stage.symbols, map(int, tensor.flat), strict=True))

    def _reference(self, stage: DynamicStage, inputs: list[Any]) -> list[Any]:
        start, operator = time.perf_counter(), stage.operator
        if stage.sizes:
            operator = operator.with_sizes(
                dict(zip(stage.sizes, stage.attributes(self.sizes), strict=True)).__getitem__
            )
        try:
            results: Any = operator.reference(*inputs)
        except InputError as error:
            raise type(error)(f"{stage.origin}: {error}") from None
        if self._traffic.observer:
            self._traffic.observer(Label(stage.origin, type(operator).__name__), time.perf_counter() - start)
        # What an array holds has the type it was written with, whatever was inferred.
        as_stored = isinstance(operator, ArrayRead | ArrayJoin)
        pairs = zip(results if isinstance(results, tuple | list) else [results], stage.outputs.values, strict=True)
        return [
            each if isinstance(each, TensorArray) else np.asarray(each, None if as_stored else value.dtype, order="C")
            for each, value in pairs
        ]

    def _while(self, stage: DynamicStage, carried: list[Any]) -> list[Any]:
        loop = Loop(self._scope, self._depth, self._arenas, carried, stage.blocks[0].overwritten)
        while _is_true(loop.carried[0], stage):
            self._step(stage, loop, ())
        return loop.finish()

    def _scan(self, stage: DynamicStage, scan: Scan, states: list[Any], sequences: list[Array]) -> list[Any]:
        length = len(sequences[0])
        loop = Loop(self._scope, self._depth, self._arenas, states, stage.blocks[0].overwritten)
        stacked = [] if length else [self._without_rows(value) for value in stage.outputs.values[len(states) :]]
        for index in reversed(range(length)) if scan.reverse else range(length):
            rows = self._step(stage, loop, [sequence[index, ...] for sequence in sequences])
            stacked = stacked or [empty_in(self._arenas, (length, *row.shape), row.dtype) for row in rows]
            for output, row in zip(stacked, rows, strict=True):
                if row.shape != output.shape[1:]:
                    raise InputError(
                        f"{stage.origin}: one step gives {list(output.shape[1:])}, another {list(row.shape)}"
                    )
                output[index] = row
        return loop.finish() + stacked

    def _step(self, stage: DynamicStage, loop: Loop, rows: Sequence[Array]) -> list[Any]:
        """Run a loop's block once, and return those of its results that are not carried."""
        self._control.count_step(stage.origin)
        self._let_others_run()
        self._traffic.synchronize()  # The step scope's pinned memory is about to be written again.
        outer, self._arenas = self._arenas, loop.next_scope()
        self._depth += 1
        results = self.block(stage.blocks[0], [*loop.carried, *rows])
        self._depth -= 1
        self._arenas = outer
        return loop.carry(results)

    def _let_others_run(self) -> None:
        """Sleep now and then. Short launches retake the GIL before a waiting thread wakes, which would starve it."""
        if time.monotonic() - self._last_pause > _SECONDS_BETWEEN_PAUSES:
            time.sleep(1e-6)
            self._last_pause = time.monotonic()

    def _without_rows(self, value: Value) -> Array:
        evaluate = Evaluator(value.shape)
        return np.empty(evaluate({symbol: self.sizes.get(symbol, 0) for symbol in evaluate.symbols}), value.dtype)


def _is_true(condition: Any, stage: DynamicStage) -> bool:
    if not isinstance(condition, np.ndarray) or condition.size != 1:
        raise InputError(f"{stage.origin}: the condition is not a single value")
    return bool(condition.item())
