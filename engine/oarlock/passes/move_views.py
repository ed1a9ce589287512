"""Moves views out of the way of fusions and of the channels-last layout. The elements stay the same."""

from oarlock.ops.elementwise import ACTIVATIONS, Unary
from oarlock.ops.epilogue import Weighted
from oarlock.ops.movement import Concat, Reshape, Squeeze, Transpose
from oarlock.ops.sampling import GridSample
from oarlock.passes.rewriting import Rewriter, rewrite
from oarlock.program.builder import Builder
from oarlock.program.graph import Op, Program
from oarlock.program.sizes import Shape
from oarlock.program.values import Value


def move_views(program: Program) -> Program:
    return rewrite(program, _rule)


def _rule(rewriter: Rewriter, op: Op) -> None:
    builder = Builder()
    builder.origin = op.origin
    absorbed: list[Op] = []
    match op.operator:
        case Unary(kind) if kind in ACTIVATIONS:
            absorbed = _activate_first(rewriter, builder, op)
        case Squeeze(axes) if op.output.rank == 4:
            _squeezed_parts(rewriter, builder, op.inputs[0], axes, absorbed)
        case GridSample():
            absorbed = _split_heads(rewriter, builder, op)
    if absorbed and builder.ops:
        rewriter.splice(op, builder.ops, absorbed)


def _activate_first(rewriter: Rewriter, builder: Builder, op: Op) -> list[Op]:
    """An activation goes before the views between it and a product, where it can join the epilogue."""
    views: list[Op] = []
    x = op.inputs[0]
    while (before := rewriter.sole_producer(x)) and isinstance(before.operator, Reshape | Squeeze | Transpose):
        views, x = [before, *views], before.inputs[0]
    # A bias may still stand between.
    sources = [rewriter.producer(value) for value in before.inputs] if before else []
    if not any(each and isinstance(each.operator, Weighted) for each in (before, *sources)):
        return []
    for each in (op, *views):
        x = builder.emit(each.operator, x)
    return views


def _squeezed_parts(rewriter: Rewriter, builder: Builder, x: Value, axes: tuple[int, ...], absorbed: list[Op]) -> Value:
    """Paddle pads a picture as a volume one layer deep. Its parts are joined as pictures instead."""
    before = rewriter.sole_producer(x)
    if before and isinstance(concat := before.operator, Concat) and concat.axis not in axes:
        absorbed.append(before)
        parts = [_squeezed_parts(rewriter, builder, part, axes, absorbed) for part in before.inputs]
        return builder.emit(Concat(concat.axis - sum(axis < concat.axis for axis in axes)), *parts)
    shape: Shape = tuple(size for axis, size in enumerate(x.shape) if axis not in axes)
    if before and isinstance(before.operator, Reshape) and before.inputs[0].shape == shape:
        return before.inputs[0]
    return builder.emit(Reshape(shape), x)


def _split_heads(rewriter: Rewriter, builder: Builder, op: Op) -> list[Op]:
    """Deformable attention makes each head a picture. From tokens, one copy does that and leaves the channels last."""
    maps, grid = op.inputs
    reshape = rewriter.sole_producer(maps)
    if not (maps.rank == 4 and reshape and isinstance(reshape.operator, Reshape)):
        return []
    if not (turn := rewriter.sole_producer(reshape.inputs[0])) or turn.operator != Transpose((0, 2, 1)):
        return []
    (batch, count, width), (pictures, channels, *size) = turn.inputs[0].shape, maps.shape
    if not (isinstance(width, int) and isinstance(channels, int) and channels > 0 and width % channels == 0):
        return []
    if pictures != batch * (width // channels):
        return []
    x = builder.emit(Reshape((batch, count, width // channels, channels)), turn.inputs[0])
    for operator in (Transpose((0, 2, 1, 3)), Reshape((pictures, *size, channels)), Transpose((0, 3, 1, 2))):
        x = builder.emit(operator, x)
    builder.emit(op.operator, x, grid)
    return [turn, reshape]
