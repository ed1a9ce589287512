"""Before a model is ready on a GPU, the CPU answers its warm-up input too, and the two must agree."""

from collections.abc import Mapping
from contextlib import closing
from dataclasses import replace

import numpy as np

from oarlock.backends import select_backend
from oarlock.errors import InputError, ModelError
from oarlock.ops.elementwise import Binary, Unary
from oarlock.passes.pipeline import optimizations, run_passes
from oarlock.passes.placement import placing
from oarlock.passes.prune import prune
from oarlock.program.builder import is_dynamic
from oarlock.program.graph import Op, Program
from oarlock.program.values import Array, Value
from oarlock.runtime.device import Backend
from oarlock.runtime.executor import Executor
from oarlock.runtime.memory import Space

# How far a number may be off, as a share of its tensor's largest, and what share of the numbers may be further off.
_TOLERANCES = {"fp32": (5e-3, 0.0), "fp16": (5e-2, 0.01)}
_SMALLEST_SCALE = 0.01


def compare_with_cpu(program: Program, inputs: Mapping[str, Array], backend: Backend, precision: str) -> None:
    if not (probes := _probes(program)):
        return
    body, names = replace(program.body, results=tuple(probes)), tuple(map(str, range(len(probes))))
    probed = prune(replace(program, body=body, output_names=names, optional_inputs=False))
    try:
        expected = _answers(probed, inputs, select_backend("cpu"))
        actual = _answers(probed, inputs, backend)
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


def _probes(program: Program) -> list[Value]:
    """The last floats before the outputs, or before a decision (NMS, argmax, a loop) that rounding could tip."""
    body = program.body
    decided: set[Value] = set()
    candidates = list(body.results)
    for op in body.ops:
        if _decides(op) or not decided.isdisjoint(op.reads) or not op.needs <= set(body.symbols):
            decided.update(op.outputs)
            candidates += op.reads
    computed = [value for value in candidates if value in body.producers and value not in decided]
    # A sigmoid's input says more: on a made-up picture a detector's output is zero all over.
    sigmoids = (body.producers[value] for value in computed if body.producers[value].operator == Unary("sigmoid"))
    probes = dict.fromkeys([*computed, *(op.inputs[0] for op in sigmoids)])
    return [value for value in probes if value.dtype.kind == "f"]


def _decides(op: Op) -> bool:
    if isinstance(op.operator, Unary | Binary) and op.operator.kind in ("floor", "ceil", "floordiv", "mod"):
        return op.output.dtype.kind == "f"
    reads_floats = any(value.dtype.kind == "f" for value in op.inputs)
    return is_dynamic(op) or (reads_floats and any(value.dtype.kind != "f" for value in op.outputs))


def _answers(program: Program, inputs: Mapping[str, Array], backend: Backend) -> list[Array]:
    if launchers := backend.launchers:
        placement = placing(lambda op: launchers.find(op) is not None, remote=backend.space is Space.DEVICE)
        program = run_passes(program, optimizations(backend.passes, placement))
    with closing(Executor(program, backend)) as executor:
        return list(executor.execute(executor.prepare(inputs)).outputs.values())
