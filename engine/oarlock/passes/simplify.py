"""Drops ops that change nothing, merges rearrangements, and finds activations that were written out as arithmetic."""

from dataclasses import replace

from oarlock.ops.elementwise import Binary, Cast, Unary
from oarlock.ops.movement import Concat, Expand, Reshape, Slice, Transpose, span
from oarlock.passes.rewriting import Rewriter, rewrite
from oarlock.program.builder import make_op
from oarlock.program.graph import Op, Program
from oarlock.program.sizes import Size
from oarlock.program.values import Value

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
        case Slice(step=1) as cut, _ if (concat := rewriter.producer(op.inputs[0])) and (part := _part(concat, cut)):
            taken = make_op(Reshape(op.output.shape), [part], op.origin)
            rewriter.splice(op, [replace(taken, guards=concat.guards + taken.guards)])
        case _ if _changes_nothing(op) and not op.guards:
            rewriter.forward(op, op.inputs)


def _changes_nothing(op: Op) -> bool:
    match op.operator:
        case Reshape() | Expand() | Cast() | Concat() | Slice(step=1):
            return len(op.inputs) == 1 and op.inputs[0].type == op.output.type
        case Unary(kind="affine", a=1, b=0):
            return True
    return False


def _part(concat: Op, cut: Slice) -> Value | None:
    """The one of a concatenation's inputs that the slice takes out again."""
    if concat.operator != Concat(cut.axis):
        return None
    wanted = span(concat.output.shape[cut.axis], cut.start, cut.end, 1)
    start: Size = 0
    for part in concat.inputs:
        if wanted == (start, part.shape[cut.axis]):
            return part
        start += part.shape[cut.axis]
    return None
