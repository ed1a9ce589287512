"""Moves the upsampling of a feature pyramid into the convolution that reads it, so its largest pictures never exist."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from oarlock.backends.cpu.launchers.pictures import can_resize
from oarlock.backends.cpu.passes.convs import as_convs, gating, is_pointwise
from oarlock.ops.convolution import Conv
from oarlock.ops.gates import GatedResize
from oarlock.ops.movement import Concat
from oarlock.ops.pyramids import PyramidConv
from oarlock.ops.resize import Resize
from oarlock.passes.rewriting import Rewriter, rewrite
from oarlock.program.graph import Op, Program
from oarlock.program.sizes import hint
from oarlock.program.values import FLOAT32, Value, constant

_MAX_LEVELS = 4
_MAX_WEIGHTS = 40_000  # Every tile reads them all.
_MAX_CHANNELS = 256


class _Level(NamedTuple):
    resize: Resize
    picture: Value
    gate: Value
    absorbed: list[Op]


def fuse_pyramids(program: Program) -> Program:
    return rewrite(program, _rule)


def _rule(rewriter: Rewriter, op: Op) -> None:
    conv = op.operator
    if not (isinstance(conv, Conv) and as_convs(op) and (before := rewriter.sole_producer(op.inputs[0]))):
        return
    weights = op.inputs[1].data
    assert weights is not None
    plain = conv.groups == 1 and conv.strides == conv.dilations == (1, 1) and not conv.epilogue.residual
    if not plain or weights.size > _MAX_WEIGHTS or weights.shape[1] > _MAX_CHANNELS or max(weights.shape[2:]) > 3:
        return
    lateral, extra, absorbed = None, [], []
    if before.operator == Concat(1) and len(before.inputs) <= _MAX_LEVELS:
        # A level that is neither resized nor gated is better written straight into the concatenation.
        makers = [rewriter.sole_producer(value) for value in before.inputs]
        if not all(
            each and (gating(rewriter, each.output) or (_is_resize(each) and not each.inputs[1:])) for each in makers
        ):
            return
        levels, absorbed = [_level(rewriter, value) for value in before.inputs], [before]
    elif _is_resize(before):
        levels = [_level(rewriter, op.inputs[0])]
        if before.inputs[1:]:
            side = rewriter.sole_producer(before.inputs[1])
            if not (side and (lateral := _as_lateral(side, before.output))):
                return
            extra, absorbed = [*side.inputs, *(before.inputs[2:] or [_no_gate(side.output)])], [side]
    else:
        return
    fused = PyramidConv(conv, before.output.shape[2:], tuple(level.resize for level in levels), lateral)
    inputs = [op.inputs[1], *(value for level in levels for value in (level.picture, level.gate)), *extra]
    fixed_channels = all(isinstance(level.picture.shape[1], int) for level in levels)
    if fixed_channels and fused.joined([value.type for value in inputs]) == before.output.type:
        rewriter.replace(op, fused, inputs, [*(each for level in levels for each in level.absorbed), *absorbed])


def _is_resize(op: Op) -> bool:
    return type(op.operator) in (Resize, GatedResize) and can_resize(op)


def _level(rewriter: Rewriter, value: Value) -> _Level:
    resize, absorbed = Resize("nearest", ()), []
    if (op := rewriter.sole_producer(value)) and _is_resize(op):
        resize, value, absorbed = replace(Resize(**vars(op.operator)), size=()), op.inputs[0], [op]
    if found := gating(rewriter, value):
        return _Level(resize, found[1], found[2], [found[0], *absorbed])
    return _Level(resize, value, _no_gate(value), absorbed)


def _as_lateral(op: Op, total: Value) -> Conv | None:
    conv = op.operator
    if not (isinstance(conv, Conv) and as_convs(op) and is_pointwise(op)) or conv.epilogue.residual:
        return None
    return conv if op.output.shape[1] == total.shape[1] and hint(op.inputs[1].type.count) <= _MAX_WEIGHTS else None


def _no_gate(picture: Value) -> Value:
    return constant(np.ones((1, hint(picture.shape[1]), 1, 1), FLOAT32))
