"""One request's walk through a plan, in the scope that it has leased."""

import math
import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from oarlock.errors import InputError
from oarlock.ops.arrays import ArrayJoin, ArrayRead, TensorArray
from oarlock.ops.control import If, Scan, While
from oarlock.program.builder import ReadSizes
from oarlock.program.evaluation import Evaluator
from oarlock.program.sizes import Symbol
from oarlock.program.values import Array, Value
from oarlock.runtime.binding import Binder, original, usable
from oarlock.runtime.located import Located, Traffic
from oarlock.runtime.loop import Loop
from oarlock.runtime.plan import DynamicStage, Plan, Segment, Sized
from oarlock.runtime.scope import Scope
from oarlock.runtime.steps import Context, Label, LaunchList, Observer

Evaluations = dict[Segment, tuple[list[int], Sized]]
"""Each segment's last evaluation in this run, with the sizes it was for. It saves a loop from repeating InferShape."""

_SECONDS_BETWEEN_PAUSES = 0.001


class Run:
    def __init__(self, scope: Scope, traffic: Traffic, evaluations: Evaluations, observer: Observer | None) -> None:
        self.sizes: dict[Symbol, int] = {}
        self._scope, self._traffic, self._evaluations, self._observer = scope, traffic, evaluations, observer
        self._control = traffic.stream.control
        self._arenas = scope.arenas
        self._tensors: dict[Value, Any] = {}
        """Each is a Located, a TensorArray or a Misfit."""
        self._loops: list[Loop] = []
        self._last_pause = time.monotonic()

    def start(self, plan: Plan, inputs: Sequence[Array], wait: int | None) -> Callable[[], list[Any]]:
        """Run the first segment up to the step at `wait`, if there is one. Return the function that runs the rest."""
        self._control.check()
        self._bind(plan.parameters, [Located.of(each, self._arenas) for each in inputs])
        if wait is None:
            return lambda: self._on_host(self._stages(plan, plan.stages))
        first = plan.stages[0]
        assert isinstance(first, Segment)
        context = self._enter(first)
        context.run(first.steps[:wait])

        def finish() -> list[Any]:
            context.run(first.steps[wait:])
            self._export(first, context)
            return self._on_host(self._stages(plan, plan.stages[1:]))

        return finish

    def _block(self, plan: Plan, arguments: Sequence[Any]) -> list[Any]:
        self._bind(plan.parameters, arguments)
        return self._stages(plan, plan.stages)

    def _stages(self, plan: Plan, stages: Sequence[Segment | DynamicStage]) -> list[Any]:
        for stage in stages:
            if isinstance(stage, Segment):
                context = self._enter(stage)
                context.run(stage.steps)
                self._export(stage, context)
            else:
                self._dynamic(stage)
        return [original(self._held(value)) for value in plan.results]

    def _bind(self, binder: Binder, tensors: Sequence[Any]) -> None:
        binder.bind(tensors, self._tensors, self.sizes, self._traffic)

    def _held(self, value: Value) -> Any:
        if value.data is None:
            return self._tensors[value]
        return Located.of(np.asarray(value.data, order="C"), self._arenas)

    def _on_host(self, tensors: list[Any]) -> list[Any]:
        self._traffic.fetch(tensors)
        return [each.host if isinstance(each, Located) else each for each in tensors]

    def _enter(self, segment: Segment) -> Context:
        key = [self.sizes[symbol] for symbol in segment.symbols]
        last_key, sized = self._evaluations.get(segment, (None, None))
        if sized is None or last_key != key:
            sized = segment.evaluate(self.sizes)
            self._evaluations[segment] = key, sized
        bases = [self._arenas[allocator].take(size) for allocator, size in sized.needs.items()]
        self._traffic.fetch(usable(self._tensors[value]) for value, on_device in segment.imports if not on_device)
        for value, on_device in segment.imports:
            tensor = usable(self._tensors[value])
            if (position := segment.appends.get((value, on_device))) is None:
                bases.append(self._traffic.region(tensor, on_device))
            else:
                bases.append(self._loops[-1].room_for(value, tensor, on_device, sized.table[position]))
        return segment.enter(sized, bases, self._traffic, self._observer)

    def _export(self, segment: Segment, context: Context) -> None:
        made: dict[Value, Located] = {}
        for (value, on_device), place in segment.exports.items():
            if (tensor := made.get(value)) is None:
                tensor = made[value] = Located(place.dtype, place.shape(context), self._arenas)
            if on_device:
                tensor.device = place.address(context)
            else:
                tensor.host = place.array(context)
        self._tensors |= made

    def _dynamic(self, stage: DynamicStage) -> None:
        self._control.check()
        stage.checks.enforce(self.sizes)
        inputs = [self._held(value) for value in stage.inputs]
        match stage.operator:
            case If():
                results = self._block(stage.blocks[0 if self._is_true(original(inputs[0]), stage) else 1], ())
            case While() if stage.blocks[0].repeats:
                results = self._repeat(stage, [usable(each) for each in inputs])
            case While():
                results = self._while(stage, [original(each) for each in inputs])
            case Scan(state_count=count):
                states, sequences = map(original, inputs[:count]), map(usable, inputs[count:])
                results = self._scan(stage, stage.operator, list(states), list(sequences))
            case ReadSizes():
                results = []
                self._read_sizes(stage, self._traffic.on_host(usable(inputs[0])))
            case _:
                results = self._reference(stage, self._on_host([usable(each) for each in inputs]))
        self._bind(stage.outputs, results)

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
        if self._observer:
            self._observer(Label(stage.origin, type(operator).__name__), time.perf_counter() - start)
        # A tensor array's items keep the type that they were written with, even if another was inferred.
        as_stored = isinstance(operator, ArrayRead | ArrayJoin)
        pairs = zip(results if isinstance(results, tuple | list) else [results], stage.outputs.values, strict=True)
        return [
            each
            if isinstance(each, TensorArray)
            else Located.of(np.asarray(each, None if as_stored else value.dtype, order="C"), self._arenas)
            for each, value in pairs
        ]

    def _repeat(self, stage: DynamicStage, initial: list[Located]) -> list[Located]:
        """Every step has the same launch records, so a step that is all CPU kernels never returns to Python."""
        (plan,), traffic, control = stage.blocks, self._traffic, self._control
        traffic.fetch(each for index, each in enumerate(initial) if not plan.overwritten[index])
        carried = [traffic.copied(each, self._arenas, plan.overwritten[index]) for index, each in enumerate(initial)]
        if not self._is_true(carried[0], stage):
            return carried
        condition = traffic.on_host(carried[0])
        self._bind(plan.parameters, carried)
        (segment,) = plan.segments()
        context = self._enter(segment)
        match segment.steps:
            case [LaunchList(on_device=False)] if not self._observer:
                with control.repeating_while(condition.ctypes.data):
                    context.run(segment.steps)
        while condition.item():
            control.count_step(stage.origin)
            self._let_others_run()
            context.run(segment.steps)
            traffic.synchronize()  # The next step writes to the same pinned memory.
        return carried

    def _while(self, stage: DynamicStage, carried: list[Any]) -> list[Any]:
        loop = self._new_loop(stage, carried)
        while self._is_true(loop.carried[0], stage):
            self._step(stage, loop, (), 0)
        return loop.finish()

    def _scan(self, stage: DynamicStage, scan: Scan, states: list[Any], sequences: list[Located]) -> list[Any]:
        length, traffic, loop = sequences[0].shape[0], self._traffic, self._new_loop(stage, states)
        stacked = [] if length else [self._without_rows(value) for value in stage.outputs.values[len(states) :]]
        for index in reversed(range(length)) if scan.reverse else range(length):
            rows = self._step(stage, loop, sequences, index)
            stacked = stacked or [
                traffic.empty(row.dtype, (length, *row.shape), self._arenas, row.host is None) for row in rows
            ]
            for output, row in zip(stacked, rows, strict=True):
                if (row.dtype, row.shape) != (output.dtype, output.shape[1:]):
                    first, other = f"{output.dtype}{list(output.shape[1:])}", f"{row.dtype}{list(row.shape)}"
                    raise InputError(f"{stage.origin}: one step gives {first}, another {other}")
                traffic.copy(row, output.row(index, self._arenas))
        return loop.finish() + stacked

    def _new_loop(self, stage: DynamicStage, carried: list[Any]) -> Loop:
        pair = self._scope.step_pair(len(self._loops))
        return Loop(self._traffic, pair, self._arenas, carried, stage.blocks[0].overwritten)

    def _step(self, stage: DynamicStage, loop: Loop, sequences: Sequence[Located], index: int) -> list[Any]:
        """Run a loop's block once, and return those of its results that are not carried."""
        self._control.count_step(stage.origin)
        self._let_others_run()
        outer, self._arenas = self._arenas, loop.next_scope()
        self._loops.append(loop)
        results = self._block(stage.blocks[0], [*loop.carried, *(each.row(index, self._arenas) for each in sequences)])
        self._loops.pop()
        self._arenas = outer
        return loop.carry(results)

    def _let_others_run(self) -> None:
        """Sleep now and then. Short launches retake the GIL before a waiting thread wakes, which would starve it."""
        if time.monotonic() - self._last_pause > _SECONDS_BETWEEN_PAUSES:
            time.sleep(1e-6)
            self._last_pause = time.monotonic()

    def _without_rows(self, value: Value) -> Located:
        evaluate = Evaluator(value.shape)
        shape = evaluate({symbol: self.sizes.get(symbol, 0) for symbol in evaluate.symbols})
        return Located.of(np.empty(shape, value.dtype), self._arenas)

    def _is_true(self, condition: Any, stage: DynamicStage) -> bool:
        if not isinstance(condition, Located) or math.prod(condition.shape) != 1:
            raise InputError(f"{stage.origin}: the condition is not a single value")
        return bool(self._traffic.on_host(condition).item())
