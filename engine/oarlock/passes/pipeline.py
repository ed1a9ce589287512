"""The ordered list of passes, and the driver that verifies the program after each."""

import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from oarlock.ops.unsupported import Unsupported
from oarlock.passes import Pass
from oarlock.passes.channels_last import channels_last
from oarlock.passes.fold_affines import fold_affines
from oarlock.passes.fold_constants import fold_constants
from oarlock.passes.free_ranks import free_ranks
from oarlock.passes.fuse_epilogues import fuse_epilogues
from oarlock.passes.fuse_resizes import fuse_resizes
from oarlock.passes.prune import prune
from oarlock.passes.simplify import simplify
from oarlock.passes.test_mode import test_mode
from oarlock.program.graph import Op, Program
from oarlock.program.verify import MalformedProgramError, verify

REQUIRED: Sequence[Pass] = (prune, test_mode, free_ranks)
"""What any backend needs. Pruning comes first, because a training program's other ops are unsupported."""

FUSIONS: Sequence[Pass] = (fold_constants, simplify, fold_affines, fuse_epilogues, fuse_resizes)
"""Weights must be constants before anything is folded into them, and biases folded before activations are fused."""


@dataclass(frozen=True)
class PassReport:
    name: str
    before: Counter[str]
    after: Counter[str]
    seconds: float


def optimizations(own: Sequence[Pass], placement: Pass) -> Sequence[Pass]:
    """What follows the required passes on a backend with kernels, whose `own` passes see the shared fusions done."""
    return (*FUSIONS, *own, channels_last, placement)


def run_passes(program: Program, passes: Sequence[Pass], reports: list[PassReport] | None = None) -> Program:
    for each in passes:
        start, result = time.perf_counter(), each(program)
        try:
            verify(result)
        except MalformedProgramError as error:
            raise MalformedProgramError(f"after {each.__name__}: {error}") from None
        if reports is not None:
            reports.append(PassReport(each.__name__, _census(program), _census(result), time.perf_counter() - start))
        program = result
    return program


def _census(program: Program) -> Counter[str]:
    """How many ops there are of each kind."""

    def kind(op: Op) -> str:
        name = op.origin.type if isinstance(op.operator, Unsupported) else type(op.operator).__name__
        marks = [
            ("training", getattr(op.operator, "training", False)),
            ("channels last", not program.channels_last.isdisjoint(op.outputs)),
            ("kernel", op.native),
        ]
        return " ".join([name, *(f"({mark})" for mark, applies in marks if applies)])

    return Counter(map(kind, program.body.walk()))
