"""Finds softmax(queries @ keys) @ values, with whatever factors, masks and biases lie between the two products."""

from dataclasses import dataclass, field, replace

import numpy as np

from oarlock.ops.attention import MAX_BIASES, Attention
from oarlock.ops.elementwise import Binary, Unary
from oarlock.ops.linear import MatMul
from oarlock.ops.movement import Reshape
from oarlock.ops.reduction import Softmax
from oarlock.passes import HasKernel
from oarlock.passes.affines import as_affine
from oarlock.passes.rewriting import Rewriter, rewrite
from oarlock.program.builder import Builder
from oarlock.program.graph import Op, Program
from oarlock.program.sizes import Shape
from oarlock.program.values import FLOAT32, Value


@dataclass(frozen=True)
class _Bias:
    """It is added to the scores while they have the shape `view`, and a `factor` is applied to it afterwards."""

    value: Value
    view: Shape
    factor: float = 1.0


@dataclass(frozen=True)
class _Scores:
    queries: Value
    keys: Value
    scale: float
    ops: list[Op]
    biases: list[_Bias] = field(default_factory=list)


def fuse_attention(program: Program, has_kernel: HasKernel) -> Program:
    """Runs before products have epilogues, which would hide these steps."""
    return rewrite(program, _rule, has_kernel)


def _rule(rewriter: Rewriter, op: Op) -> None:
    if op.operator != MatMul() or op.output.dtype != FLOAT32 or not (softmax := rewriter.sole_producer(op.inputs[0])):
        return
    if softmax.operator != Softmax(op.inputs[0].rank - 1) or not (scores := _scores(rewriter, softmax.inputs[0])):
        return
    builder = Builder()
    builder.origin = softmax.origin
    operands, view = [scores.queries, scores.keys, op.inputs[1]], softmax.output.shape
    biases = [_scaled(builder, bias) for bias in scores.biases]
    if any(isinstance(each.operator, Reshape) for each in scores.ops):
        if not (view := _common_view(scores, operands, view)):
            return
        operands = [builder.emit(Reshape((*view[:-2], *each.shape[-2:])), each) for each in operands]
        pairs = zip(biases, scores.biases, strict=True)
        biases = [builder.emit(Reshape(view), each) if each.shape == bias.view else each for each, bias in pairs]
    result = builder.emit(Attention(scores.scale), *operands, *biases)
    if view != softmax.output.shape:
        builder.emit(Reshape(op.output.shape), result)
    rewriter.splice(op, builder.ops, [*scores.ops, softmax])


def _scores(rewriter: Rewriter, value: Value) -> _Scores | None:
    """How the value comes from a product, if nothing else reads any step of the way."""
    if not (op := rewriter.sole_producer(value)):
        return None
    if op.operator == MatMul() and op.inputs[1].data is None:
        (queries, first, before), (keys, second, beside) = (_unscaled(rewriter, each) for each in op.inputs)
        return _Scores(queries, keys, first * second, [*before, *beside, op])
    if (scaled := _as_factor(op)) and (found := _scores(rewriter, scaled[0])):
        biases = [replace(bias, factor=bias.factor * scaled[1]) for bias in found.biases]
        return replace(found, scale=found.scale * scaled[1], biases=biases, ops=[*found.ops, op])
    if isinstance(op.operator, Reshape) and (found := _scores(rewriter, op.inputs[0])):
        return replace(found, ops=[*found.ops, op])
    if op.operator == Binary("add"):
        for x, bias in (op.inputs, op.inputs[::-1]):
            if x.rank == value.rank and (found := _scores(rewriter, x)) and len(found.biases) < MAX_BIASES:
                return replace(found, biases=[*found.biases, _Bias(bias, value.shape)], ops=[*found.ops, op])
    return None


def _as_factor(op: Op) -> tuple[Value, float] | None:
    """What the op multiplies by one positive number, and that number."""
    affine = as_affine(op)
    if affine and affine.scale.size == 1 and 0 < affine.scale.item() < np.inf and not affine.shift.any():
        return affine.x, affine.scale.item()
    return None


def _unscaled(rewriter: Rewriter, value: Value) -> tuple[Value, float, list[Op]]:
    op = rewriter.sole_producer(value)
    return (*scaled, [op]) if op and (scaled := _as_factor(op)) else (value, 1.0, [])


def _scaled(builder: Builder, bias: _Bias) -> Value:
    return bias.value if bias.factor == 1 else builder.emit(Unary("affine", bias.factor), bias.value)


def _common_view(scores: _Scores, operands: list[Value], shape: Shape) -> Shape:
    """For scores that are reshaped on the way: one shape in which every bias can be added, or () if there is none.

    A bias as large as the scores takes any shape. A smaller one needs its own, which may divide the leading axes in
    another way, as the masks of shifted windows do.
    """
    if shape != (*shape[:-2], operands[0].shape[-2], operands[1].shape[-1]):
        return ()
    if any(each.shape[:-2] != shape[:-2] for each in operands):
        return ()
    smaller = [bias for bias in scores.biases if bias.value.shape != bias.view]
    view = max((bias.view for bias in smaller), key=len, default=shape)
    adds = [op for op in scores.ops if op.operator == Binary("add")]
    stretches_scores = any(all(each.shape != op.output.shape for each in op.inputs) for op in adds)
    return (
        view if view[-2:] == shape[-2:] and not stretches_scores and all(_fits(bias, view) for bias in smaller) else ()
    )


def _fits(bias: _Bias, view: Shape) -> bool:
    """Whether the view ends in the same axes as the bias's own, from the first along which the bias varies."""
    shape = bias.value.shape
    count = next((len(shape) - axis for axis, size in enumerate(shape) if size != 1), 1)
    return bias.view[-count:] == view[-count:] and len(shape) <= len(view)
