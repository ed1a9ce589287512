"""Measures how far one executor's answers are from another's, and keeps a model that is too far off from loading."""

import math
import time
from collections.abc import Callable, Mapping
from contextlib import closing
from dataclasses import replace

import numpy as np

from oarlock.backends import Backend, select_backend
from oarlock.errors import DeadlineError, InputError, ModelError
from oarlock.executor import Executor
from oarlock.passes.probing import probed
from oarlock.passes.prune import prune
from oarlock.program.graph import Program
from oarlock.program.values import Array

TOLERANCES = {"fp32": (5e-3, 0.0), "fp16": (5e-2, 0.01), "bf16": (1e-1, 0.01)}
"""How far a number may be off, as a share of its tensor's largest, and what share of the numbers may be further off."""

_SMALLEST_SCALE = 0.01
_SECONDS_PER_RUN, _STEPS_PER_RUN = 60.0, 10_000


def require_agreement(
    original: Program,
    tested: Program,
    backend: Backend,
    precision: str,
    inputs: Mapping[str, Array] | None,
    optimize: Callable[[Program, Backend], Program],
) -> str | None:
    """Raise ModelError unless `tested` on the backend agrees with `original` in FP32 on the CPU.

    `tested` is `original`, or has its values with engines in place of some ops. Returns why, if nothing was compared.
    """
    if inputs is None:
        return "a made-up input would be too large"
    tested, cpu = probed(tested), select_backend("cpu")
    if not tested.output_names:
        return "it computes no floats before its first decision"
    original = prune(replace(tested, body=replace(original.body, results=tested.body.results)))
    tolerance, outliers = TOLERANCES[precision]
    with (
        closing(Executor(optimize(original, cpu), cpu)) as trusted,
        closing(Executor(optimize(tested, backend), backend)) as doubted,
    ):
        # Ones are out of range as indices into a table of one row.
        for attempt in (
            inputs,
            {name: each if each.dtype.kind == "f" else np.zeros_like(each) for name, each in inputs.items()},
        ):
            try:
                error, words = largest_error(trusted, doubted, attempt, outliers)
                break
            except (InputError, DeadlineError) as refusal:
                reason = f"it refuses the made-up input: {refusal}"
        else:
            return reason
    if error > tolerance:
        remedy = "--precision fp32" if precision != "fp32" else "--device cpu with --engine native, and report this"
        raise ModelError(f"in {precision} on {backend.name} it disagrees with FP32 on the CPU: {words}. Use {remedy}")
    return None


def largest_error(
    trusted: Executor, tested: Executor, inputs: Mapping[str, Array], outliers: float = 0.0
) -> tuple[float, str]:
    """The worst output's error, and words for it. Only `trusted` may refuse the inputs' values."""
    expected = _run(trusted, inputs)
    try:
        actual = _run(tested, inputs)
    except InputError as error:
        if type(error) is not InputError:
            raise
        return math.inf, f"it refuses inputs that are valid: {error}"
    return max((_error(name, want, actual[name], outliers) for name, want in expected.items()), default=(0.0, ""))


def _run(executor: Executor, inputs: Mapping[str, Array]) -> dict[str, Array]:
    return executor.execute(executor.prepare(inputs), time.monotonic() + _SECONDS_PER_RUN, _STEPS_PER_RUN).outputs


def _error(name: str, want: Array, got: Array, outliers: float) -> tuple[float, str]:
    """Finite floats' errors are a share of the tensor's largest magnitude. Anything else must be equal."""
    if want.shape != got.shape:
        return math.inf, f"{name} has shape {list(got.shape)} instead of {list(want.shape)}"
    exact = ~np.isfinite(want) | ~np.isfinite(got) if want.dtype.kind == "f" else np.ones(want.shape, bool)
    if not np.array_equal(want[exact], got[exact], equal_nan=True):
        return math.inf, f"{name} has other values"
    wanted, given = want[~exact].astype(float), got[~exact].astype(float)
    distance = np.quantile(np.abs(given - wanted), 1 - outliers, method="higher") if wanted.size else 0.0
    error = float(distance / np.abs(wanted).max(initial=_SMALLEST_SCALE))
    return error, f"{name} is off by {error:.1e} of its largest value"
