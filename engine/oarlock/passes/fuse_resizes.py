"""Fuses the add after a resize into it, as in every feature pyramid."""

from oarlock.ops.elementwise import Binary
from oarlock.ops.resize import Resize
from oarlock.passes.rewriting import Rewriter, rewrite
from oarlock.program.graph import Op, Program
from oarlock.program.rules import Rules


def fuse_resizes(program: Program) -> Program:
    return rewrite(program, _rule)


def _rule(rewriter: Rewriter, op: Op) -> None:
    if not (isinstance(op.operator, Binary) and op.operator.kind == "add"):
        return None
    for resized, other in (op.inputs, op.inputs[::-1]):
        producer = rewriter.sole_producer(resized)
        if not (producer and isinstance(producer.operator, Resize) and len(producer.inputs) == 1):
            continue
        if resized.shape == op.output.shape == Rules().broadcast(resized.shape, other.shape):
            return rewriter.replace(op, producer.operator, [*producer.inputs, other], [producer], producer.origin)
    return None
