"""Before a model is ready on a GPU, the CPU answers its warm-up input too, and the two must agree."""

from collections.abc import Mapping
from contextlib import closing

import numpy as np

from oarlock.backends import select_backend
from oarlock.errors import InputError, ModelError
from oarlock.executor import Executor
from oarlock.passes.pipeline import optimizations, run_passes
from oarlock.passes.placement import placing
from oarlock.passes.probing import probed
from oarlock.planning.backend import Backend
from oarlock.program.graph import Program
from oarlock.program.values import Array
from oarlock.runtime.memory import Space

# How far a number may be off, as a share of its tensor's largest, and what share of the numbers may be further off.
_TOLERANCES = {"fp32": (5e-3, 0.0), "fp16": (5e-2, 0.01)}
_SMALLEST_SCALE = 0.01


def compare_with_cpu(program: Program, inputs: Mapping[str, Array], backend: Backend, precision: str) -> None:
    program = probed(program)
    if not (probes := program.body.results):
        return
    try:
        expected = _answers(program, inputs, select_backend("cpu"))
        actual = _answers(program, inputs, backend)
    except InputError:
        return  # The made-up input is out of the model's range, or of the memory limit.
    tolerance, allowed = _TOLERANCES[precision]
    for value, want, got in zip(probes, expected, actual, strict=True):
        finite = np.isfinite(want)
        slack = tolerance * np.abs(want[finite]).max(initial=_SMALLEST_SCALE)
        errors = np.abs(got[finite] - want[finite])
        if (wrong := np.count_nonzero(~(errors <= slack))) > allowed * want.size:
            remedy = "--precision fp32" if precision == "fp16" else "--device cpu, and report this"
            raise ModelError(
                f"the GPU disagrees with the CPU on the warm-up input: {wrong} of the {want.size} numbers in "
                f"{value.name!r} differ, by up to {errors.max():.3g}. Use {remedy}"
            )


def _answers(program: Program, inputs: Mapping[str, Array], backend: Backend) -> list[Array]:
    if launchers := backend.launchers:
        placement = placing(lambda op: launchers.find(op) is not None, remote=backend.space is Space.DEVICE)
        program = run_passes(program, optimizations(backend.passes, placement))
    with closing(Executor(program, backend)) as executor:
        return list(executor.execute(executor.prepare(inputs)).outputs.values())
