"""Holds a backend's optimised program to the reference, on made-up inputs of several shapes."""

import math
from collections.abc import Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from oarlock.agreement import TOLERANCES, largest_error
from oarlock.backends import select_backend
from oarlock.errors import DeadlineError, InputError
from oarlock.executor import Executor, TensorSpec
from oarlock.loading import blaming, example_inputs, load_program, optimize
from oarlock.passes.probing import probed
from oarlock.planning.backend import Backend
from oarlock.program.graph import Program

Shapes = dict[str, tuple[int, ...]]

TOLERANCE = 1e-3
_MAX_ELEMENTS = 1 << 25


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
    precision = whole[1].backend.precision
    tolerance, outliers = (TOLERANCE, 0.0) if precision == "fp32" else TOLERANCES[precision]
    error, where = largest_error(whole[0], whole[1], inputs)
    early_error = largest_error(early[0], early[1], inputs, outliers)[0] if early else 0.0
    if early_error > tolerance:
        return Trial(shapes, "differs", f"a tensor before the model's first decision is off by {early_error:.1e}")
    if error <= tolerance:
        return Trial(shapes, "agrees", f"largest error {max(error, early_error):.1e}")
    if outliers:  # A low precision is judged as it is at load, where a few numbers may be further off.
        usual_error = early_error if early else largest_error(whole[0], whole[1], inputs, outliers)[0]
        scope = "before the first decision, " if early else ""
        where += f"; {scope}{1 - outliers:.0%} of the errors are within {usual_error:.1e}"
        return Trial(shapes, "tipped" if usual_error <= tolerance else "differs", where)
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
