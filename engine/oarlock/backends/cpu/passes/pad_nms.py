"""Splits a multi-class NMS into a kernel with outputs of a known size, and a small step that trims them."""

from oarlock.backends.cpu.operators import DropPadding, PaddedNms
from oarlock.ops.suppression import MulticlassNms
from oarlock.passes.rewriting import Rewriter, rewrite
from oarlock.program.graph import Op, Program
from oarlock.program.values import FLOAT32

_MOST_PER_PICTURE = 100_000


def pad_nms(program: Program) -> Program:
    return rewrite(program, _rule)


def _rule(rewriter: Rewriter, op: Op) -> None:
    nms = op.operator
    if not isinstance(nms, MulticlassNms) or [value.dtype for value in op.inputs] != [FLOAT32, FLOAT32]:
        return
    if 0 <= nms.per_picture <= _MOST_PER_PICTURE:
        padded = rewriter.insert(op, PaddedNms(nms), op.inputs, op.guards)
        rewriter.swap(op, DropPadding(), padded.outputs)
