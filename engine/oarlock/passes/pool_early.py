"""Takes the mean of a linear pointwise convolution's narrow input, instead of the mean of its wide output."""

from oarlock.ops.gates import CHANNEL_MEAN
from oarlock.passes.pictures import pointwise_conv
from oarlock.passes.rewriting import Rewriter, rewrite
from oarlock.program.graph import Op, Program
from oarlock.program.sizes import hint


def pool_early(program: Program) -> Program:
    return rewrite(program, _rule)


def _rule(rewriter: Rewriter, op: Op) -> None:
    if op.operator != CHANNEL_MEAN or not (before := rewriter.producer(op.inputs[0])):
        return
    if (conv := pointwise_conv(before)) and not conv.epilogue.activation:
        x, weights = before.inputs
        if 2 * hint(x.shape[1]) <= hint(weights.shape[0]):
            rewriter.replace(op, conv, [rewriter.insert(op, CHANNEL_MEAN, [x]).output, weights])
