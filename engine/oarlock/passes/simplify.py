"""Drops ops that change nothing, merges rearrangements, and finds activations that were written out as arithmetic."""

from oarlock.ops.elementwise import Binary, Cast, Unary
from oarlock.ops.movement import Concat, Expand, Reshape, Slice, Transpose
from oarlock.passes.rewriting import Rewriter, rewrite
from oarlock.program.graph import Op, Program

_GATES = {Unary("sigmoid"): Unary("swish")}


def simplify(program: Program) -> Program:
    return rewrite(program, _rule)


def _rule(rewriter: Rewriter, op: Op) -> None:
    if not op.inputs:
        return
    before = rewriter.sole_producer(op.inputs[0])
    match op.operator, before and before.operator:
        case Transpose(axes=outer), Transpose(axes=inner) if before:
            axes = tuple(inner[axis] for axis in outer)
            if axes == tuple(sorted(axes)):
                rewriter.forward(op, before.inputs)
                rewriter.forward(before, before.inputs)
            else:
                rewriter.replace(op, Transpose(axes), before.inputs, [before])
        case Reshape(), Reshape() if before:
            rewriter.replace(op, op.operator, before.inputs, [before])
        case Binary(kind="mul"), _:
            for x, gate in (op.inputs, op.inputs[::-1]):
                made = rewriter.sole_producer(gate)
                if made and made.inputs == (x,) and isinstance(made.operator, Unary) and made.operator in _GATES:
                    rewriter.replace(op, _GATES[made.operator], [x], [made])
                    break
        case _ if _changes_nothing(op):
            rewriter.forward(op, op.inputs)


def _changes_nothing(op: Op) -> bool:
    match op.operator:
        case Reshape() | Expand() | Cast() | Concat() | Slice(step=1):
            return len(op.inputs) == 1 and op.inputs[0].type == op.output.type
        case Unary(kind="affine", a=1, b=0):
            return True
    return False
