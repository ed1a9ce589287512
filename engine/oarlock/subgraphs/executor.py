"""An executor that sends each request to the engines if it is within their range, or else to the native kernels."""

import weakref
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

from oarlock.errors import InputError, ModelError
from oarlock.executor import Call, Executor, Outcome
from oarlock.formats.config import Config
from oarlock.passes.pipeline import PassReport
from oarlock.planning.backend import Backend
from oarlock.program.evaluation import Evaluator
from oarlock.program.graph import Program
from oarlock.program.values import Array
from oarlock.runtime.checks import Checks
from oarlock.runtime.pool import POOL, Reservation
from oarlock.subgraphs.delegation import Build, Delegation, Engines
from oarlock.subgraphs.ranges import corners, declared_ranges, input_ranges
from oarlock.subgraphs.session import Session, provider_for, require_provider


def delegate(
    folder: Path,
    config: Config,
    program: Program,
    engine: str,
    precision: str,
    build: Build,
    reports: list[PassReport],
    built: Engines | None = None,
) -> Delegation:
    for_tensorrt = engine == "tensorrt"
    ranges = input_ranges(program.body, declared_ranges(folder, config), complete=for_tensorrt)
    if for_tensorrt:
        checks = Checks(guard for op in program.body.ops for guard in op.guards if guard.symbols <= ranges.keys())
        try:
            for corner in corners(ranges):
                checks.enforce(corner)
        except InputError as error:
            raise ModelError(f"each shape of a range must work, and one does not: {error}") from None
    half, min_size = precision == "fp16", config.min_subgraph_size
    return Delegation(program, ranges, build, half=half, min_size=min_size, reports=reports, built=built or {})


def build_engines(
    folder: Path,
    config: Config,
    program: Program,
    backend: Backend,
    engine: str,
    precision: str,
    threads: int | None,
    built: Engines | None = None,
) -> Delegation:
    require_provider(provider := provider_for(engine, backend))
    build = partial(Session, provider=provider, backend=backend, half=precision == "fp16", threads=threads)
    return delegate(folder, config, program, engine, precision, build, [], built)


class EngineExecutor(Executor):
    """The native executor, which also holds one for the program that has the engines in it."""

    def __init__(
        self,
        delegation: Delegation,
        optimize: Callable[[Program], Program],
        backend: Backend,
        threads: int | None,
        base: Executor | None = None,
    ) -> None:
        super().__init__(optimize(delegation.original), backend, threads, base.weights if base else None)
        self.engines = delegation.engines
        self.delegated_ops = sum(len(subgraph.ops) for subgraph in delegation.subgraphs)
        self.overlaps_calls = False  # Each call may go to either executor.
        self._conditions = Evaluator(delegation.conditions)
        self._delegated: Executor | None = Executor(optimize(delegation.program), backend, threads, self.weights)
        # The warm-up, and the request that the server prints, should reach the engines.
        for name, axes in zip(self.example_shapes, self._axes, strict=True):
            ranges = (delegation.ranges.get(symbol) for symbol in axes)
            pairs = list(zip(self.example_shapes[name], ranges, strict=True))
            if any(each and not each.least <= size <= each.most for size, each in pairs):
                self.example_shapes[name] = tuple(each.best if each else size for size, each in pairs)
        pairs_of_axes = (zip(*each, strict=True) for each in zip(self._axes, self.example_shapes.values(), strict=True))
        self.example_is_in_range = all(self._conditions(dict(chain.from_iterable(pairs_of_axes))))
        self._engine_weights: Reservation = POOL.reserve(delegation.model_bytes, backend.space, lasting=True)
        weakref.finalize(self, self._engine_weights.release).atexit = False

    def prepare(self, inputs: Mapping[str, Array]) -> Call:
        call = super().prepare(inputs)
        if self._delegated and all(self._conditions(call.sizes)):
            return self._delegated.prepare(inputs)
        return replace(call, out_of_range=True)

    def execute(self, call: Call, *arguments: Any, **options: Any) -> Outcome:
        if self._delegated and not call.out_of_range:
            return self._delegated.execute(call, *arguments, **options)
        return replace(super().execute(call, *arguments, **options), out_of_range=True)

    def close(self) -> None:
        super().close()
        self.engines.clear()
        self._engine_weights.release()
        if self._delegated:
            self._delegated.close()
            self._delegated = None
