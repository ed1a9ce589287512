"""Makes dropout and batch norm behave as at inference, in every block, whatever the file says."""

from dataclasses import replace

from oarlock.ops.elementwise import Unary
from oarlock.ops.normalization import BatchNorm, Dropout
from oarlock.passes.rewriting import Rewriter, rewrite
from oarlock.program.graph import Op, Program


def test_mode(program: Program) -> Program:
    return rewrite(program, _rule)


def _rule(rewriter: Rewriter, op: Op) -> None:
    match op.operator:
        case Dropout(factor=1.0):
            rewriter.forward(op, op.inputs)
        case Dropout(factor=factor):
            rewriter.replace(op, Unary("affine", factor), op.inputs)
        case BatchNorm(training=True):
            rewriter.replace(op, replace(op.operator, training=False), op.inputs)
