"""Holds a backend's optimised program to the reference, on made-up inputs of several shapes."""

import math
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np

from oarlock.backends import select_backend
from oarlock.errors import DeadlineError, InputError
from oarlock.executor import Executor, TensorSpec
from oarlock.loading import blaming, example_inputs, load_program, optimize
from oarlock.passes.probing import probed
from oarlock.planning.backend import Backend
from oarlock.program.graph import Program
from oarlock.program.values import Array

Shapes = dict[str, tuple[int, ...]]

TOLERANCE = 1e-3
_SMALLEST_SCALE = 0.01
_SECONDS_PER_RUN, _STEPS_PER_RUN, _MAX_ELEMENTS = 60.0, 10_000, 1 << 25


@dataclass(frozen=True)
class Trial:
    """`tipped` means that the outputs differ only past a decision, such as NMS or argmax, that rounding can tip."""

    shapes: Shapes
    verdict: Literal["agrees", "tipped", "differs", "skipped"]
    detail: str


def compare_with_reference(folder: Path, backend: Backend) -> Iterator[Trial]:
    """Raises ModelError, before the first trial, if the model cannot be served."""
    program = load_program(folder)
    with blaming(folder), ExitStack() as stack:

        def executors(source: Program) -> list[Executor]:
            backends = select_backend("reference"), backend
            return [stack.enter_context(closing(Executor(optimize(source, each), each))) for each in backends]

        # Outputs alone say too little: on a made-up picture a detector finds nothing, however wrong its kernels are.
        probes = probed(program)
        decides = bool(probes.output_names) and not set(program.body.results) <= set(probes.body.results)
        whole, early = executors(program), executors(probes) if decides else None
        for shapes in _trial_shapes(whole[1]):
            try:
                yield _try(shapes, whole, early)
            except (InputError, DeadlineError) as refusal:
                yield Trial(shapes, "skipped", str(refusal))


def _try(shapes: Shapes, whole: list[Executor], early: list[Executor] | None) -> Trial:
    if sum(map(math.prod, shapes.values())) > _MAX_ELEMENTS:
        return Trial(shapes, "skipped", "the inputs would be too large")
    inputs = example_inputs(whole[1], shapes)
    error, where = _largest_error(whole, inputs)
    early_error = _largest_error(early, inputs)[0] if early else 0.0
    if early_error > TOLERANCE:
        return Trial(shapes, "differs", f"a tensor before the model's first decision is off by {early_error:.1e}")
    if error <= TOLERANCE:
        return Trial(shapes, "agrees", f"largest error {max(error, early_error):.1e}")
    return Trial(shapes, "tipped" if early else "differs", where)


def _trial_shapes(executor: Executor) -> list[Shapes]:
    """The warm-up shapes, then others that vary the open axes, and leave no two of them equal."""
    found = [executor.example_shapes]
    for batch, growth in ((2, 1.0), (1, 1.6), (3, 0.6)):
        wanted = {spec.name: _varied(spec, found[0], batch, growth) for spec in executor.inputs}
        if (shapes := executor.nearest_shapes(wanted)) and shapes not in found:
            found.append(shapes)
    return found


def _varied(spec: TensorSpec, examples: Shapes, batch: int, growth: float) -> tuple[int, ...]:
    def vary(axis: int, size: int) -> int:
        if spec.name.endswith(".lod"):
            return batch + 1
        if axis == 0:
            return batch * 7 if f"{spec.name}.lod" in examples else batch
        return max(1, round(size * growth * (1 + axis % 2 / 3)))

    return tuple(vary(axis, size) if spec.shape[axis] < 0 else size for axis, size in enumerate(examples[spec.name]))


def _largest_error(executors: list[Executor], inputs: Mapping[str, Array]) -> tuple[float, str]:
    """The worst output's error, and words for it. Only the reference may refuse the inputs."""
    reference, tested = executors
    expected = _run(reference, inputs)
    try:
        actual = _run(tested, inputs)
    except InputError as error:
        if type(error) is not InputError:
            raise
        return math.inf, f"it refuses inputs that the reference accepts: {error}"
    return max((_error(name, want, actual[name]) for name, want in expected.items()), default=(0.0, ""))


def _run(executor: Executor, inputs: Mapping[str, Array]) -> dict[str, Array]:
    return executor.execute(executor.prepare(inputs), time.monotonic() + _SECONDS_PER_RUN, _STEPS_PER_RUN).outputs


def _error(name: str, want: Array, got: Array) -> tuple[float, str]:
    """Floats' errors are a share of the tensor's largest magnitude. Anything else must be equal."""
    if want.shape != got.shape:
        return math.inf, f"{name} has shape {list(got.shape)} instead of {list(want.shape)}"
    exact = ~np.isfinite(want) | ~np.isfinite(got) if want.dtype.kind == "f" else np.ones(want.shape, bool)
    if not np.array_equal(want[exact], got[exact], equal_nan=True):
        return math.inf, f"{name} has other values"
    wanted, given = want[~exact].astype(float), got[~exact].astype(float)
    error = float(np.abs(given - wanted).max(initial=0) / np.abs(wanted).max(initial=_SMALLEST_SCALE))
    return error, f"{name} is off by {error:.1e} of its largest value"
