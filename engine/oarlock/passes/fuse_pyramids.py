"""Moves the upsampling of a feature pyramid into the convolution that reads it, so its largest pictures never exist."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from oarlock.ops.convolution import Conv
from oarlock.ops.movement import Concat
from oarlock.ops.pyramids import PyramidConv
from oarlock.ops.resize import Resize
from oarlock.passes import HasKernel
from oarlock.passes.pictures import gating, plain_conv, pointwise_conv
from oarlock.passes.rewriting import Rewriter, rewrite
from oarlock.program.graph import Op, Program
from oarlock.program.sizes import hint
from oarlock.program.values import FLOAT32, Value, constant


class _Level(NamedTuple):
    resize: Resize
    picture: Value
    gate: Value
    absorbed: list[Op]


def fuse_pyramids(program: Program, has_kernel: HasKernel) -> Program:
    return rewrite(program, _rule, has_kernel)


def _rule(rewriter: Rewriter, op: Op) -> None:
    if not (conv := plain_conv(op)) or conv.epilogue.residual or not (before := rewriter.sole_producer(op.inputs[0])):
        return
    lateral, extra, absorbed = None, [], []
    if before.operator == Concat(1):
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
        rewriter.fuse(op, fused, inputs, [*(each for level in levels for each in level.absorbed), *absorbed])


def _is_resize(op: Op) -> bool:
    """An addend must not stretch the result."""
    resize = op.operator
    return isinstance(resize, Resize) and op.output.shape == (*op.inputs[0].shape[:2], *resize.size)


def _level(rewriter: Rewriter, value: Value) -> _Level:
    resize, absorbed = Resize("nearest", ()), []
    if (op := rewriter.sole_producer(value)) and _is_resize(op):
        resize, value, absorbed = replace(Resize(**vars(op.operator)), size=()), op.inputs[0], [op]
    if found := gating(rewriter, value):
        return _Level(resize, found[1], found[2], [found[0], *absorbed])
    return _Level(resize, value, _no_gate(value), absorbed)


def _as_lateral(op: Op, total: Value) -> Conv | None:
    return pointwise_conv(op) if op.outputs[0].shape[1:2] == total.shape[1:2] else None


def _no_gate(picture: Value) -> Value:
    return constant(np.ones((1, hint(picture.shape[1]), 1, 1), FLOAT32))
