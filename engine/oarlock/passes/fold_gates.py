"""Squeeze-and-excite in few steps: one op makes the gate, and the picture's next reader applies it as it reads."""

from oarlock.ops.elementwise import Binary, Unary
from oarlock.ops.gates import CHANNEL_MEAN, MAX_STAGES, ChannelGate, GatedConv, GatedResize
from oarlock.ops.movement import Concat
from oarlock.ops.resize import Resize
from oarlock.passes import HasKernel
from oarlock.passes.pictures import gating, plain_conv, pointwise_conv
from oarlock.passes.rewriting import Rewriter, rewrite
from oarlock.program.builder import Builder
from oarlock.program.graph import Op, Program


def factor_gates(program: Program) -> Program:
    """x + x * gate becomes x * (gate + 1)."""
    return rewrite(program, _factor_out)


def fold_gates(program: Program, has_kernel: HasKernel) -> Program:
    return rewrite(rewrite(program, _make, has_kernel), _apply, has_kernel)


def join_gates(program: Program, has_kernel: HasKernel) -> Program:
    """Gated pictures that are resized and concatenated for a convolution leave their gates to that convolution."""
    return rewrite(program, _join, has_kernel)


def _factor_out(rewriter: Rewriter, op: Op) -> None:
    if op.operator != Binary("add"):
        return None
    for x, other in (op.inputs, op.inputs[::-1]):
        if (found := gating(rewriter, other)) and found[1] is x:
            gate = rewriter.insert(op, Unary("affine", 1.0, 1.0), [found[2]]).output
            return rewriter.replace(op, Binary("mul"), [x, gate], [found[0]])
    return None


def _make(rewriter: Rewriter, op: Op) -> None:
    if not (conv := pointwise_conv(op)) or conv.groups > 1 or not (before := rewriter.sole_producer(op.inputs[0])):
        return
    gate = ChannelGate(()) if before.operator == CHANNEL_MEAN else before.operator
    if isinstance(gate, ChannelGate) and len(gate.stages) < MAX_STAGES:
        rewriter.fuse(op, ChannelGate((*gate.stages, conv.epilogue)), [*before.inputs, op.inputs[1]], [before])


def _apply(rewriter: Rewriter, op: Op) -> None:
    if (conv := plain_conv(op)) and (found := gating(rewriter, op.inputs[0])):
        product, picture, gate = found
        rewriter.fuse(op, GatedConv(**vars(conv)), [picture, op.inputs[1], gate, *op.inputs[2:]], [product])
    elif type(op.operator) is Resize and op.inputs[1:] and (found := gating(rewriter, op.inputs[1])):
        product, addend, gate = found
        rewriter.fuse(op, GatedResize(**vars(op.operator)), [op.inputs[0], addend, gate], [product])


def _join(rewriter: Rewriter, op: Op) -> None:
    if not (conv := plain_conv(op)) or not (concat := rewriter.sole_producer(op.inputs[0])):
        return
    if concat.operator != Concat(1):
        return
    builder, absorbed, pictures, gates = Builder(), [], [], []
    builder.origin = concat.origin
    for part in concat.inputs:
        resize = rewriter.sole_producer(part)
        if resize and not (type(resize.operator) is Resize and len(resize.inputs) == 1):
            resize = None
        if not (found := gating(rewriter, resize.inputs[0] if resize else part)):
            return
        product, picture, gate = found
        absorbed += [product, resize] if resize else [product]
        pictures.append(builder.emit(resize.operator, picture) if resize else picture)
        gates.append(gate)
    if len({gate.shape[0] for gate in gates}) == 1:
        picture, gate = builder.emit(Concat(1), *pictures), builder.emit(Concat(1), *gates)
        builder.origin = op.origin
        builder.emit(GatedConv(**vars(conv)), picture, op.inputs[1], gate, *op.inputs[2:])
        rewriter.splice(op, builder.ops, [*absorbed, concat])
