"""A loaded program: InferShape for each request, and its run in a leased scope."""

import math
import operator
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, nullcontext
from dataclasses import dataclass
from typing import Any

import numpy as np

from oarlock.errors import InputError, ModelError, TooLargeError
from oarlock.planning.backend import Backend
from oarlock.planning.planner import plan_program
from oarlock.planning.search import example_sizes, nearest_sizes
from oarlock.planning.weights import Weights
from oarlock.program.evaluation import Evaluator
from oarlock.program.graph import Program
from oarlock.program.rules import Guard
from oarlock.program.sizes import Size, Symbol, as_symbol, hint, is_declared, symbols_in
from oarlock.program.values import Array, DType, Value, bound_empty
from oarlock.runtime.control import Cancellation, Control
from oarlock.runtime.located import Traffic
from oarlock.runtime.memory import Allocator, Space
from oarlock.runtime.meter import metered
from oarlock.runtime.plan import Segment
from oarlock.runtime.pool import POOL
from oarlock.runtime.run import Evaluations, Run
from oarlock.runtime.scope import Scope
from oarlock.runtime.steps import Observer
from oarlock.runtime.stream import Stream

MAX_LOOP_STEPS = 1_000_000
_SMALL_OUTPUTS = 256 << 10
_GROUP_BYTES = 64 << 20

Reserve = Callable[[int], object]
"""Takes a number of bytes from the pool's budget, for as long as the caller keeps the outputs, or raises."""


@dataclass(frozen=True)
class TensorSpec:
    """`shape` has the sizes that the model's file declares, and -1 for open ones. A request must match its rank."""

    name: str
    dtype: DType
    shape: tuple[int, ...]


@dataclass(frozen=True)
class Call:
    """A request that has passed InferShape. `needs` is the arena that its input shapes alone call for.

    `output_bytes` is the size of those outputs whose shapes do not depend on the data.
    """

    inputs: list[Array]
    sizes: dict[Symbol, int]
    evaluations: Evaluations
    needs: Mapping[Allocator, int]
    output_bytes: int
    out_of_range: bool = False
    """It runs on the native kernels because the chosen engine was not built for its shapes."""

    @property
    def host_bytes(self) -> int:
        return sum(size for allocator, size in self.needs.items() if allocator.space is not Space.DEVICE)


@dataclass(frozen=True)
class Outcome:
    outputs: dict[str, Array]
    transfer_seconds: float
    compute_seconds: float
    device_seconds: float
    transferred_bytes: int
    out_of_range: bool = False


class Executor:
    """Safe to use from any number of threads: it changes nothing after it is built, and keeps nothing per shape."""

    rows_are_independent = False
    """Whether requests may be stacked along the first axis. Loading finds out, before the program is optimised."""

    def __init__(
        self,
        program: Program,
        backend: Backend,
        threads: int | None = None,
        weights: Weights | None = None,
        *,
        consume: bool = False,
    ) -> None:
        """`weights` are those of another executor of the same model, which goes on owning them.

        With `consume`, the program loses its weights as they are packed, and cannot be used again.
        """
        body = program.body
        self.backend, self._threads = backend, threads
        self.inputs = tuple(_describe(value.name, value) for value in body.parameters)
        self.outputs = tuple(map(_describe, program.output_names, body.results))
        self.weights, self.owns_weights = weights or Weights(), weights is None
        self.plan, self._checks = plan_program(program, backend, self.weights, consume=consume)
        self._axes = [[symbol for size in value.shape if (symbol := as_symbol(size))] for value in body.parameters]
        segments = (stage for stage in self.plan.stages if isinstance(stage, Segment))
        self._foreseeable = [segment for segment in segments if set(segment.symbols) <= set(body.symbols)]
        output_sizes = (value.type.count * value.dtype.itemsize for value in body.results)
        self._output_bytes = Evaluator(size for size in output_sizes if symbols_in([size]) <= set(body.symbols))
        self._runs_references = self.plan.runs_references()
        self._only_wait = self.plan.only_wait()
        self.overlaps_calls = self._only_wait is not None
        self.example_shapes = self._example_shapes()

    def prepare(self, inputs: Mapping[str, Array]) -> Call:
        """Check the inputs and run InferShape. It allocates no tensor and takes no lock."""
        if inputs.keys() != {spec.name for spec in self.inputs}:
            raise InputError(self._explain_names(inputs))
        arrays = [_checked(inputs[spec.name], spec) for spec in self.inputs]
        pairs = zip(self._axes, arrays, strict=True)
        sizes = {symbol: size for axes, array in pairs for symbol, size in zip(axes, array.shape, strict=True)}
        if failure := self._checks.first_failure(sizes):
            raise InputError(self._explain_shapes(sizes, failure))
        evaluations: Evaluations = {}
        needs: dict[Allocator, int] = {}
        for segment in self._foreseeable:
            sized = segment.evaluate(sizes)
            evaluations[segment] = [sizes[symbol] for symbol in segment.symbols], sized
            for allocator, size in sized.needs.items():
                needs[allocator] = needs.get(allocator, 0) + size
        output_bytes = sum(self._output_bytes(sizes))
        POOL.check_fits(needs, beside=output_bytes)
        return Call(arrays, sizes, evaluations, needs, output_bytes)

    def execute(
        self,
        call: Call,
        deadline: float | None = None,
        max_loop_steps: int = MAX_LOOP_STEPS,
        observer: Observer | None = None,
        *,
        cancellation: Cancellation | None = None,
        reserve: Reserve | None = None,
    ) -> Outcome:
        """`deadline` is on the clock of `time.monotonic`. An observer is told the time of each launch and host op.

        A caller that counts the outputs reserves `call.output_bytes` first, and gives `reserve` for the rest of them.
        """
        control = Control(deadline, cancellation, max_loop_steps)
        return self._run_together([call], control, observer, reserve)[0]

    def execute_all(
        self,
        calls: Sequence[Call],
        deadline: float | None = None,
        max_loop_steps: int = MAX_LOOP_STEPS,
        *,
        cancellation: Cancellation | None = None,
        reserve: Reserve | None = None,
    ) -> list[Outcome]:
        """What `execute` gives for each call. The first error ends them all.

        If the model `overlaps_calls`, they are queued one behind the other, and the host waits once for each group.
        """
        if not self.overlaps_calls:
            options: dict[str, Any] = {"cancellation": cancellation, "reserve": reserve}
            return [self.execute(call, deadline, max_loop_steps, **options) for call in calls]
        control = Control(deadline, cancellation, max_loop_steps)
        return [outcome for group in _groups(calls) for outcome in self._run_together(group, control, None, reserve)]

    def nearest_shapes(self, shapes: Mapping[str, tuple[int, ...]]) -> dict[str, tuple[int, ...]] | None:
        """Input shapes close to these that InferShape accepts, or None if none are found."""
        pairs = zip(self.inputs, self._axes, strict=True)
        sizes = {symbol: size for spec, axes in pairs for symbol, size in zip(axes, shapes[spec.name], strict=True)}
        return None if (nearest := nearest_sizes(self._checks, sizes)) is None else self._shapes(nearest)

    def close(self) -> None:
        """Free the weights now. No run may be in progress."""
        if self.owns_weights:
            self.weights.free()

    def _run_together(
        self, calls: Sequence[Call], control: Control, observer: Observer | None, reserve: Reserve | None
    ) -> list[Outcome]:
        """Calls on one stream run in order, so they share the device's arena. The outcomes share the time equally."""
        if not self.weights.free.alive:
            raise ModelError("the model has been unloaded")
        needs: dict[Allocator, int] = {}
        for allocator, size in (need for call in calls for need in call.needs.items()):
            combine = max if allocator.space is Space.DEVICE else operator.add
            needs[allocator] = combine(needs.get(allocator, 0), size)
        with POOL.lease(needs, control) as scope, ExitStack() as reservations:
            start = time.perf_counter()
            streams = [self._stream(scope, each, control) for each in (self.backend, self.backend.host) if each]
            traffic = Traffic(streams[0], streams[-1], self.backend.allocators)
            try:
                meter = metered(scope, reservations) if self._runs_references else nullcontext()
                with meter, np.errstate(all="ignore"):
                    started: list[Callable[[], list[Any]]] = []
                    for call in calls:
                        if started:
                            scope.arenas[self.backend.allocators[Space.DEVICE]].reset()
                        run = Run(scope, traffic, dict(call.evaluations), observer)
                        started.append(run.start(self.plan, list(map(_dense, call.inputs)), self._only_wait))
                    results = [finish() for finish in started]
                traffic.synchronize()  # It raises if a GPU kernel met bad data.
                computed = time.perf_counter()
                outputs = [self._copy_out(*each, scope, reserve) for each in zip(results, calls, strict=True)]
            except MemoryError:
                raise TooLargeError("an op needs more memory than the machine can give") from None
            finally:
                device_seconds = traffic.stream.end()
            moving = traffic.seconds + time.perf_counter() - computed
        computing, count = computed - start - traffic.seconds, len(calls)
        shares = moving / count, computing / count, device_seconds / count, traffic.nbytes // count
        return [Outcome(each, *shares) for each in outputs]

    def _stream(self, scope: Scope, backend: Backend, control: Control) -> Stream:
        if (stream := scope.streams.get(backend)) is None:
            stream = scope.streams[backend] = backend.new_stream()
        stream.begin(self._threads, control)
        return stream

    def _copy_out(self, results: list[Any], call: Call, scope: Scope, reserve: Reserve | None) -> dict[str, Array]:
        """Copy the outputs out of the scope, which the next run reuses. They are counted first."""
        for spec, result in zip(self.outputs, results, strict=True):
            if not isinstance(result, np.ndarray):
                raise ModelError(f"output {spec.name!r} is a list of tensors; stack or concatenate it before exporting")
        nbytes = sum(result.nbytes for result in results)
        scope.array_bytes += nbytes
        if reserve and nbytes > call.output_bytes:
            reserve(nbytes - call.output_bytes)
        with nullcontext() if reserve or nbytes < _SMALL_OUTPUTS else POOL.reserve(nbytes):
            return {spec.name: result.copy() for spec, result in zip(self.outputs, results, strict=True)}

    def _example_shapes(self) -> dict[str, tuple[int, ...]]:
        sizes = example_sizes(self._checks, self._axes) or {}
        shapes = self._shapes({symbol: symbol.hint for axes in self._axes for symbol in axes} | sizes)
        # LoD offsets for one sequence are its start and its end, so there are at least two.
        return {name: (max(math.prod(shape), 2),) if name.endswith(".lod") else shape for name, shape in shapes.items()}

    def _shapes(self, sizes: Mapping[Symbol, int]) -> dict[str, tuple[int, ...]]:
        return {
            spec.name: tuple(map(sizes.__getitem__, axes)) for spec, axes in zip(self.inputs, self._axes, strict=True)
        }

    def _explain_names(self, inputs: Mapping[str, Array]) -> str:
        names = [spec.name for spec in self.inputs]
        faults = [f"input {name!r} is missing" for name in names if name not in inputs]
        faults += [f"there is no input {str(name)[:100]!r}" for name in inputs if name not in names][:5]
        return f"{'; '.join(faults)}: the model takes {', '.join(map(repr, names)) or 'no input'}"

    def _explain_shapes(self, sizes: dict[Symbol, int], guard: Guard) -> str:
        given = self._shapes(sizes)
        blamed = [name for name, axes in zip(given, self._axes, strict=True) if guard.condition.symbols & set(axes)]
        subject = " and ".join(f"input {name!r} of shape {list(given[name])}" for name in blamed)
        message = f"{subject} cannot work: in {guard.origin}, {guard.explain(sizes)}"
        if nearest := nearest_sizes(self._checks, sizes):
            changed = (
                f"{name!r} {list(shape)}" for name, shape in self._shapes(nearest).items() if shape != given[name]
            )
            message += f". The nearest shape that works is {' with '.join(changed)}"
        return message


def _groups(calls: Sequence[Call]) -> Iterator[list[Call]]:
    """Each call needs host memory of its own until its group has been waited for."""
    limit = min(_GROUP_BYTES, POOL.room() / 4)
    group: list[Call] = []
    nbytes = 0
    for call in calls:
        if group and nbytes + call.host_bytes > limit:
            yield group
            group, nbytes = [], 0
        group.append(call)
        nbytes += call.host_bytes
    if group:
        yield group


def _dense(array: Array) -> Array:
    return array if array.flags.c_contiguous and array.flags.aligned else array.copy()


def _describe(name: str, value: Value) -> TensorSpec:
    def declared(size: Size) -> int:
        return hint(size) if is_declared(size) else -1

    return TensorSpec(name, value.dtype, tuple(map(declared, value.shape)))


def _checked(array: Array, spec: TensorSpec) -> Array:
    if array.dtype != spec.dtype:
        raise InputError(f"input {spec.name!r} must be {spec.dtype}, not {array.dtype}")
    if array.ndim != len(spec.shape):
        raise InputError(
            f"input {spec.name!r} has shape {list(array.shape)}, "
            f"but must have {len(spec.shape)} axes, like {list(spec.shape)}"
        )
    if not array.size:
        bound_empty(f"input {spec.name!r}", array.shape)
    return array
