"""Has a layer norm add the residual before it, where no product's epilogue could."""

from oarlock.ops.elementwise import Binary
from oarlock.ops.normalization import AddLayerNorm, LayerNorm
from oarlock.passes import HasKernel
from oarlock.passes.rewriting import Rewriter, rewrite
from oarlock.program.graph import Op, Program


def fuse_layer_norms(program: Program, has_kernel: HasKernel) -> Program:
    return rewrite(program, _rule, has_kernel)


def _rule(rewriter: Rewriter, op: Op) -> None:
    if not isinstance(op.operator, LayerNorm) or not (add := rewriter.producer(op.inputs[0])):
        return
    total, scale, bias = op.inputs
    is_residual = add.operator == Binary("add") and all(each.type == total.type for each in add.inputs)
    if is_residual and rewriter.is_first_reader(op, total):
        x, addend = add.inputs
        rewriter.fuse(op, AddLayerNorm(op.operator.epsilon), [x, scale, bias, addend], [add], also=[total])
