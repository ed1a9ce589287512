"""Has the first convolution normalise a picture's bytes as it reads them."""

from oarlock.ops.pixels import Normalise, NormalisedConv
from oarlock.passes import HasKernel
from oarlock.passes.pictures import plain_conv
from oarlock.passes.rewriting import Rewriter, rewrite
from oarlock.program.graph import Op, Program


def fuse_pixels(program: Program, has_kernel: HasKernel) -> Program:
    return rewrite(program, _rule, has_kernel)


def _rule(rewriter: Rewriter, op: Op) -> None:
    if not (conv := plain_conv(op)) or conv.epilogue.residual or not (before := rewriter.sole_producer(op.inputs[0])):
        return
    if isinstance(before.operator, Normalise):
        pixels, *windows = before.inputs
        fused = NormalisedConv(**vars(conv), normalise=before.operator)
        rewriter.fuse(op, fused, [pixels, op.inputs[1], *windows], [before])
