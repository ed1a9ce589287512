"""Has the next op apply a squeeze-and-excite gate as it reads, which saves a pass over the picture."""

from dataclasses import replace

from oarlock.backends.cpu.launchers.convolution import algorithm
from oarlock.backends.cpu.launchers.pictures import can_resize
from oarlock.backends.cpu.passes.convs import as_convs, gating
from oarlock.ops.convolution import Conv
from oarlock.ops.elementwise import Binary, Unary
from oarlock.ops.gates import GatedResize
from oarlock.ops.resize import Resize
from oarlock.passes.rewriting import Rewriter, rewrite
from oarlock.program.graph import Op, Program


def fold_gates(program: Program) -> Program:
    return rewrite(rewrite(program, _factor_out), _fold)


def _factor_out(rewriter: Rewriter, op: Op) -> None:
    """x + x * gate is x * (gate + 1)."""
    if op.operator != Binary("add"):
        return None
    for x, other in (op.inputs, op.inputs[::-1]):
        if (found := gating(rewriter, other)) and found[1] is x:
            gate = rewriter.insert(op, Unary("affine", 1.0, 1.0), [found[2]]).output
            return rewriter.replace(op, Binary("mul"), [x, gate], [found[0]])
    return None


def _fold(rewriter: Rewriter, op: Op) -> None:
    operator = op.operator
    if isinstance(operator, Conv) and (convs := as_convs(op)) and (found := gating(rewriter, op.inputs[0])):
        weights = op.inputs[1].data
        if weights is not None and algorithm(operator, weights) != "depthwise":
            inputs = [found[1], op.inputs[1], found[2], *op.inputs[2:]]
            rewriter.replace(op, replace(convs, gated=True), inputs, [found[0]])
    elif (
        isinstance(operator, Resize) and op.inputs[1:] and can_resize(op) and (found := gating(rewriter, op.inputs[1]))
    ):
        rewriter.replace(op, GatedResize(**vars(operator)), [op.inputs[0], *found[1:]], [found[0]])
