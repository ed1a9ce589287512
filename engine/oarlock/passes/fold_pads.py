"""Turns zeros that were joined around a picture into the padding of the convolution that reads it."""

from dataclasses import replace

from oarlock.ops.movement import Concat, Expand, Reshape, Squeeze
from oarlock.passes.pictures import plain_conv
from oarlock.passes.rewriting import Rewriter, rewrite
from oarlock.program.graph import Op, Program
from oarlock.program.values import Value


def fold_pads(program: Program) -> Program:
    return rewrite(program, _rule)


def _rule(rewriter: Rewriter, op: Op) -> None:
    if not (conv := plain_conv(op)):
        return
    x, pads = op.inputs[0], [list(pair) for pair in conv.pads]
    while (concat := rewriter.producer(x)) and concat.operator in (Concat(2), Concat(3)) and not concat.guards:
        assert isinstance(concat.operator, Concat)
        axis = concat.operator.axis
        inner = [index for index, part in enumerate(concat.inputs) if not _is_border(rewriter, part, axis)]
        if len(inner) != 1:
            break
        for index, part in enumerate(concat.inputs):
            if index != inner[0]:
                pads[axis - 2][index > inner[0]] += part.shape[axis]
        x = concat.inputs[inner[0]]
    if x is not op.inputs[0]:
        padded = replace(conv, pads=tuple((before, after) for before, after in pads))
        rewriter.fuse(op, padded, [x, *op.inputs[1:]], [])


def _is_border(rewriter: Rewriter, part: Value, axis: int) -> bool:
    """Whether it is a fixed number of rows or columns of zeros."""
    source = part
    while (op := rewriter.producer(source)) and isinstance(op.operator, Expand | Reshape | Squeeze):
        source = op.inputs[0]
    return isinstance(part.shape[axis], int) and source.data is not None and not source.data.any()
