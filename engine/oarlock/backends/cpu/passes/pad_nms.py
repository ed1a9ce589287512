"""Splits NMS and proposals into a kernel with outputs of a known size, and a small step that trims them."""

from oarlock.backends.cpu.padded import DropPadding, PaddedNms, PaddedProposals
from oarlock.ops.proposals import GenerateProposals
from oarlock.ops.suppression import Detections
from oarlock.passes.rewriting import Rewriter, rewrite
from oarlock.program.graph import Op, Program
from oarlock.program.operator import Operator
from oarlock.program.values import FLOAT32, INT32, INT64

_MOST_PER_PICTURE = 100_000


def pad_nms(program: Program) -> Program:
    return rewrite(program, _rule)


def _rule(rewriter: Rewriter, op: Op) -> None:
    if padded := _padded(op):
        rewriter.swap(op, DropPadding(), rewriter.insert(op, padded, op.inputs, op.guards).outputs)


def _padded(op: Op) -> Operator | None:
    dtypes = [value.dtype for value in op.inputs]
    if isinstance(op.operator, GenerateProposals) and {*dtypes} == {FLOAT32}:
        return PaddedProposals(op.operator)
    if isinstance(op.operator, Detections) and 0 <= op.operator.per_picture <= _MOST_PER_PICTURE:
        return PaddedNms(op.operator) if dtypes[:2] == [FLOAT32] * 2 and {*dtypes[2:]} <= {INT32, INT64} else None
    return None
