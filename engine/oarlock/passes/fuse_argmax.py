"""Finds an argmax that was lowered as reductions, which one kernel does without their temporaries."""

import numpy as np

from oarlock.ops.elementwise import Binary, Where
from oarlock.ops.reduction import Likeliest, Reduce
from oarlock.passes import HasKernel
from oarlock.passes.rewriting import Rewriter, rewrite
from oarlock.program.graph import Op, Program
from oarlock.program.values import FLOAT32, Value


def fuse_argmax(program: Program, has_kernel: HasKernel) -> Program:
    return rewrite(program, _rule, has_kernel)


def _rule(rewriter: Rewriter, op: Op) -> None:
    """The least of: each element's index, or a larger number where the element is less than the greatest."""
    if not (isinstance(op.operator, Reduce) and op.operator.kind == "min" and len(op.operator.axes) == 1):
        return
    (axis,), where = op.operator.axes, rewriter.sole_producer(op.inputs[0])
    if not (where and where.operator == Where() and (less := rewriter.sole_producer(where.inputs[0]))):
        return
    if not (less.operator == Binary("less") and (greatest := rewriter.sole_producer(less.inputs[1]))):
        return
    x, (_, beaten, indices) = less.inputs[0], where.inputs
    if greatest.operator != Reduce("max", (axis,)) or greatest.inputs != (x,) or x.dtype != FLOAT32:
        return
    if beaten.data is None or indices.data is None or indices.shape != (x.shape[axis], *[1] * (x.rank - 1 - axis)):
        return
    if np.array_equal(indices.data.flat, range(indices.data.size)) and (beaten.data >= indices.data.size).all():
        rewriter.fuse(op, Likeliest(axis), [x], [greatest, less, where], also=[Value(greatest.output.type)])
