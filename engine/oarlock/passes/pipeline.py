"""The ordered list of passes, and the driver that verifies the program after each."""

import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial, update_wrapper

from oarlock.ops.unsupported import Unsupported
from oarlock.passes import HasKernel, Pass
from oarlock.passes.channels_last import channels_last
from oarlock.passes.fold_affines import fold_affines
from oarlock.passes.fold_constants import fold_constants
from oarlock.passes.fold_gates import factor_gates, fold_gates, join_gates
from oarlock.passes.fold_pads import fold_pads
from oarlock.passes.free_ranks import free_ranks
from oarlock.passes.fuse_argmax import fuse_argmax
from oarlock.passes.fuse_attention import fuse_attention
from oarlock.passes.fuse_chains import fuse_chains
from oarlock.passes.fuse_epilogues import fuse_epilogues
from oarlock.passes.fuse_layer_norms import fuse_layer_norms
from oarlock.passes.fuse_pixels import fuse_pixels
from oarlock.passes.fuse_pyramids import fuse_pyramids
from oarlock.passes.fuse_resizes import fuse_resizes
from oarlock.passes.loops import grow_along_first_axis, simplify_loops
from oarlock.passes.merge_duplicates import merge_duplicates
from oarlock.passes.move_views import move_views
from oarlock.passes.pool_early import pool_early
from oarlock.passes.prune import prune
from oarlock.passes.shrink_broadcasts import shrink_broadcasts
from oarlock.passes.simplify import simplify
from oarlock.passes.test_mode import test_mode
from oarlock.program.graph import Op, Program
from oarlock.program.verify import MalformedProgramError, verify

REQUIRED: Sequence[Pass] = (prune, test_mode, free_ranks)
"""What any backend needs. Pruning comes first, because a training program's other ops are unsupported."""


@dataclass(frozen=True)
class PassReport:
    name: str
    before: Counter[str]
    after: Counter[str]
    seconds: float


def fusions(has_kernel: HasKernel) -> Sequence[Pass]:
    """Weights must be constants before anything is folded into them, and biases folded before activations are fused."""
    tidying = (fold_constants, shrink_broadcasts, simplify, move_views, fold_pads, prune, merge_duplicates)
    products = (*_given(has_kernel, fuse_attention, fuse_argmax), factor_gates, fold_affines, fuse_epilogues)
    pictures = _given(has_kernel, fold_gates, fuse_pyramids, join_gates, fuse_pixels)
    return (*tidying, *products, fuse_resizes, pool_early, *pictures)


def optimizations(has_kernel: HasKernel, own: Sequence[Pass], placement: Pass) -> Sequence[Pass]:
    """What follows the required passes on a backend with kernels.

    Its `own` passes see the shared fusions done. Chains come later still, to take up the casts of a low precision.
    """
    late = (*_given(has_kernel, fuse_layer_norms, fuse_chains), grow_along_first_axis)
    return (simplify_loops, *fusions(has_kernel), *own, *late, channels_last, placement)


def _given(has_kernel: HasKernel, *passes: Callable[..., Program]) -> list[Pass]:
    return [update_wrapper(partial(each, has_kernel=has_kernel), each) for each in passes]


def run_passes(program: Program, passes: Sequence[Pass], reports: list[PassReport] | None = None) -> Program:
    for each in passes:
        name = getattr(each, "__name__", type(each).__name__)
        start, result = time.perf_counter(), each(program)
        try:
            verify(result)
        except MalformedProgramError as error:
            raise MalformedProgramError(f"after {name}: {error}") from None
        if reports is not None:
            reports.append(PassReport(name, _census(program), _census(result), time.perf_counter() - start))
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
