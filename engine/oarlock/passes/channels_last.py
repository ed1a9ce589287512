"""Chooses the pictures that are stored NHWC.

Only strides change, so no transpose is added: the planner copies where a kernel cannot read a value as it lies.
"""

from dataclasses import replace

from oarlock.ops.movement import Reshape, Slice, Transpose
from oarlock.program.graph import Op, Program
from oarlock.program.layout import CHANNELS_LAST, Order, row_major
from oarlock.program.values import Value


def channels_last(program: Program) -> Program:
    orders: dict[Value, Order] = {}
    for op in program.body.walk():
        for value in op.outputs:
            if order := _order(op, value, orders):
                orders[value] = order
    return replace(program, channels_last=frozenset(value for value in orders if orders[value] == CHANNELS_LAST))


def _order(op: Op, output: Value, orders: dict[Value, Order]) -> Order | None:
    if output.rank != 4 or output.type.is_array:
        return None
    inherited = [orders.get(value, row_major(4)) for value in op.inputs if value.rank == 4]
    match op.operator:
        case Transpose(axes=axes):
            return tuple(axes.index(axis) for axis in inherited[0])
        case Slice():
            return inherited[0]
        case Reshape() if inherited and op.inputs[0].shape[1] == output.shape[1]:
            return inherited[0]
    follows = op.operator.layout == "follows_inputs" and CHANNELS_LAST in inherited
    return CHANNELS_LAST if follows or op.operator.layout == "channels_last" else None
