"""Takes the mean of a linear pointwise convolution's narrow input, instead of the mean of its wide output."""

from oarlock.backends.cpu.passes.convs import as_convs, is_pointwise
from oarlock.ops.convolution import Conv
from oarlock.ops.reduction import Reduce
from oarlock.passes.rewriting import Rewriter, rewrite
from oarlock.program.graph import Op, Program
from oarlock.program.sizes import hint


def pool_early(program: Program) -> Program:
    return rewrite(program, _rule)


def _rule(rewriter: Rewriter, op: Op) -> None:
    if op.operator != Reduce("mean", (2, 3)) or not (before := rewriter.producer(op.inputs[0])):
        return
    conv = before.operator
    if not (isinstance(conv, Conv) and as_convs(before) and is_pointwise(before)):
        return
    x, weights = before.inputs[:2]
    if not (conv.epilogue.activation or conv.epilogue.residual) and 2 * hint(x.shape[1]) <= hint(weights.shape[0]):
        rewriter.replace(op, conv, [rewriter.insert(op, op.operator, [x]).output, weights])
