"""Lets an output's rank depend on the request, as Paddle's squeeze makes it.

Inside a program a squeeze drops fixed axes, and guards refuse a request in which they are not 1. If only elementwise
functions lie between a squeeze and an output, no op relies on its rank. It is then moved to the end, and chooses its
axes at run time.
"""

from dataclasses import replace

from oarlock.ops.elementwise import Cast, Unary
from oarlock.ops.movement import Squeeze, SqueezeOnes
from oarlock.passes.prune import prune
from oarlock.program.builder import make_op
from oarlock.program.graph import Block, Op, Program
from oarlock.program.values import Value


def free_ranks(program: Program) -> Program:
    body = program.body
    tails = {value: tail for value in body.results if (tail := _tail(body, value))}
    if not tails:
        return program
    moved: list[Op] = []
    squeezes: dict[Value, Op] = {}
    for result, (squeeze, *functions) in tails.items():
        assert isinstance(squeeze.operator, Squeeze)
        value = squeeze.inputs[0]
        for op in functions:
            moved.append(make_op(op.operator, [value], op.origin))
            value = moved[-1].output
        squeezes[result] = make_op(SqueezeOnes(squeeze.operator.candidates), [value], squeeze.origin)
    results = tuple(squeezes[value].output if value in squeezes else value for value in body.results)
    return prune(replace(program, body=replace(body, ops=(*body.ops, *moved, *squeezes.values()), results=results)))


def _tail(block: Block, value: Value) -> list[Op]:
    """The ops from an undecided squeeze up to the value, or none."""
    ops: list[Op] = []
    while op := block.producers.get(value):
        ops.insert(0, op)
        if isinstance(op.operator, Squeeze):
            return ops if any(op.inputs[0].shape[axis] != 1 for axis in op.operator.candidates) else []
        if not isinstance(op.operator, Unary | Cast):
            break
        value = op.inputs[0]
    return []
