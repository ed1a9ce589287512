"""Joins convolutions whose time would go into moving their pictures, so that they run tile by tile in cache."""

from oarlock.backends.cpu import winograd
from oarlock.backends.cpu.operators import Convs
from oarlock.backends.cpu.passes.convs import as_convs
from oarlock.ops.convolution import Conv
from oarlock.passes.rewriting import Rewriter, rewrite
from oarlock.program.graph import Op, Program
from oarlock.program.values import Array

_MAX_STAGES = 6
_MAX_WEIGHTS = 40_000  # Every tile reads them all.
_MAX_CHANNELS = 512
_MAX_OVERLAP_CHANNELS = 32  # With more, tiles are too small to repay the borders that they compute twice.
_MAX_REACH = 5


def chain_convs(program: Program) -> Program:
    return rewrite(program, _rule)


def _rule(rewriter: Rewriter, op: Op) -> None:
    if not (last := as_convs(op)) or last.gated:
        return
    before = rewriter.sole_producer(op.inputs[0])
    if not (before and (earlier := as_convs(before))) or earlier.stages[-1].epilogue.residual:
        return
    count = len(earlier.stages)
    weights = [*before.inputs[1 : count + 1], op.inputs[1]]
    stages = (*earlier.stages, *last.stages)
    if _is_worth_it(stages, [value.data for value in weights if value.data is not None]):
        inputs = [before.inputs[0], *weights, *before.inputs[count + 1 :], *op.inputs[2:]]
        rewriter.replace(op, Convs(stages, earlier.gated), inputs, [before], before.origin)


def _is_worth_it(stages: tuple[Conv, ...], weights: list[Array]) -> bool:
    if len(stages) > _MAX_STAGES or sum(each.size for each in weights) > _MAX_WEIGHTS:
        return False
    # Winograd's rounding depends on where its tiles start, which must not depend on the number of threads.
    if any(winograd.choose_kernel(*stage) for stage in zip(stages, weights, strict=True)):
        return False
    if max(stages[-1].strides) > 2:
        return False
    channels = len(weights[-2])
    if weights[-1].shape[2:] == stages[-1].strides == (1, 1):
        return channels <= _MAX_CHANNELS
    # One pixel of the output must need few enough of each picture before it to fit a buffer.
    reach = step = 1
    for stage, each in zip(stages[1:], weights[1:], strict=True):
        reach += (max(each.shape[2:]) - 1) * max(stage.dilations) * step
        step *= max(stage.strides)
    return max(map(len, weights[:-1])) <= _MAX_OVERLAP_CHANNELS and reach <= _MAX_REACH
