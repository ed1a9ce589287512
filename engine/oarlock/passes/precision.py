"""Stores a network's body in a low precision, and leaves what is sensitive to range in FP32.

Convolutions and matrix products take low inputs and sum in FP32. Any other op is low only on the way from one of those
to another, and only if its operator allows it. So box decoding, which no product follows, stays FP32.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from oarlock.ops.elementwise import Cast
from oarlock.ops.epilogue import Weighted
from oarlock.passes.prune import prune
from oarlock.passes.rewriting import Rewriter, rewrite
from oarlock.program.builder import make_op
from oarlock.program.graph import Op, Program
from oarlock.program.operator import Movement
from oarlock.program.values import FLOAT32, DType, Type, Value, constant


def lower_precision(program: Program, dtype: DType, has_kernel: Callable[[Op], bool]) -> Program:
    largest = np.finfo(dtype).max / 4  # Leaves room for what a constant is added to.
    chosen: dict[Op, Sequence[Value]] = {}
    wanted: set[Value] = set()
    for op in reversed(program.body.ops):
        if (inputs := op.operator.may_be_low(op.inputs)) and (isinstance(op.operator, Weighted) or op.output in wanted):
            fits = all(value.data is None or np.abs(value.data).max(initial=0) <= largest for value in inputs)
            runs = isinstance(op.operator, Movement) or has_kernel(op)
            if fits and runs and all(value.dtype == FLOAT32 for value in (*inputs, op.output)):
                chosen[op] = inputs
                wanted.update(inputs)

    ops: list[Op] = []
    low = {value: constant(value.data, dtype, value.name) for value in wanted if value.data is not None}
    born_low = set(low)
    for op in program.body.ops:
        if op not in chosen or not (born_low.issuperset(chosen[op]) or isinstance(op.operator, Weighted)):
            ops.append(op)
            continue
        for value in (value for value in chosen[op] if value not in low):
            ops.append(make_op(Cast(dtype), [value], op.origin))
            low[value] = ops[-1].output
        output = low[op.output] = Value(Type(dtype, op.output.shape), op.output.name)
        born_low.add(op.output)
        ops.append(replace(op.substitute({value: low[value] for value in chosen[op]}), outputs=(output,)))
        ops.append(make_op(Cast(FLOAT32), [output], op.origin, op.outputs))
    return prune(replace(program, body=replace(program.body, ops=tuple(ops))))


def allow_low_operands(program: Program) -> Program:
    """For a device whose kernels round as they read, so that every tensor stays in FP32."""

    def rule(rewriter: Rewriter, op: Op) -> None:
        if isinstance(op.operator, Weighted) and op.inputs[1] in op.operator.may_be_low(op.inputs):
            rewriter.replace(op, replace(op.operator, low_operands=True), op.inputs)

    return rewrite(program, rule)
