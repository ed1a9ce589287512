"""Stores a network's body in a low precision, and leaves what is sensitive to range in FP32.

Convolutions and matrix products take low inputs and sum in FP32. Any other op is low only on the way from one of those
to another, and only if its operator allows it. So box decoding, which no product follows, stays FP32.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from oarlock.ops.attention import Attention
from oarlock.ops.elementwise import Cast
from oarlock.ops.epilogue import Weighted
from oarlock.ops.quantization import is_quantised
from oarlock.ops.reduction import Likeliest
from oarlock.passes import HasKernel
from oarlock.passes.placement import is_small_step
from oarlock.passes.prune import prune
from oarlock.passes.rewriting import Rewriter, rewrite
from oarlock.program.builder import is_dynamic, make_op
from oarlock.program.graph import Block, Op, Program
from oarlock.program.operator import Movement
from oarlock.program.values import FLOAT32, DType, Type, Value, constant

_Choice = dict[Op, Sequence[Value]]
"""The ops that may be low, each with its low inputs."""


def lower_precision(program: Program, dtype: DType, has_kernel: HasKernel) -> Program:
    """Loops and branches are narrowed inside. What they carry and give stays FP32, so no rounding builds up in it."""
    if is_quantised(program):
        return program
    body = _Narrowing(dtype, has_kernel).block(program.body, {}, is_nested=False)
    return rewrite(prune(replace(program, body=body)), _absorb_cast, has_kernel)


class _Narrowing:
    def __init__(self, dtype: DType, has_kernel: HasKernel) -> None:
        self._dtype, self._has_kernel = dtype, has_kernel
        self._largest = np.finfo(dtype).max / 4  # Leaves room for what a constant is added to.
        self._constants: dict[Value, Value] = {}

    def block(self, block: Block, outer: Mapping[Value, Value], *, is_nested: bool) -> Block:
        """`outer` has the low twins of values from outside. Casts that nothing reads are left for pruning."""
        chosen, twins, free = self._choose(block, is_nested), dict(outer), set(outer)
        ops: list[Op] = []

        def twin(value: Value, reader: Op) -> Value:
            if value.data is not None:
                return self._constants.get(value) or self._constants.setdefault(
                    value, constant(value.data, self._dtype)
                )
            if value not in twins:
                ops.append(make_op(Cast(self._dtype), [value], reader.origin))
                twins[value] = ops[-1].output
            return twins[value]

        for op in block.ops:
            arrives_low = op in chosen and all(value in free or value.data is not None for value in chosen[op])
            if arrives_low or (op in chosen and _is_worth_casts(op, is_nested)):
                ops.append(low := self._narrowed(op, {value: twin(value, op) for value in chosen[op]}))
                ops.append(make_op(Cast(FLOAT32), low.outputs, op.origin, op.outputs))
                twins[op.output] = low.output
                free.add(op.output)
            elif not all(map(is_small_step, op.blocks)):  # Small ones are left for the host, which has no low kernels.
                # What every step reads is cast once, outside.
                makers = {value: block.producers.get(value) for inner in op.blocks for value in inner.captures}
                computed = (value for value, maker in makers.items() if maker and not is_dynamic(maker))
                given = {**outer, **{value: twin(value, op) for value in computed if value.dtype == FLOAT32}}
                ops.append(replace(op, blocks=tuple(self.block(inner, given, is_nested=True) for inner in op.blocks)))
            else:
                ops.append(op)
        return replace(block, ops=tuple(ops))

    def _choose(self, block: Block, is_nested: bool) -> _Choice:
        chosen: _Choice = {}
        wanted: set[Value] = set()
        for op in reversed(block.ops):
            is_useful = _is_worth_casts(op, is_nested) or not wanted.isdisjoint(op.outputs)
            if is_useful and (inputs := op.operator.may_be_low(op.inputs)) and self._can_narrow(op, inputs):
                chosen[op] = inputs
                wanted.update(inputs)
        return chosen

    def _can_narrow(self, op: Op, inputs: Sequence[Value]) -> bool:
        if any(value.dtype != FLOAT32 for value in (*inputs, op.output)):
            return False
        if any(value.data is not None and np.abs(value.data).max(initial=0) > self._largest for value in inputs):
            return False
        trial = self._narrowed(op, {value: replace(value, type=Type(self._dtype, value.shape)) for value in inputs})
        return isinstance(op.operator, Movement) or self._has_kernel(trial)

    def _narrowed(self, op: Op, twins: Mapping[Value, Value]) -> Op:
        return replace(op.substitute(twins), outputs=(Value(Type(self._dtype, op.output.shape), op.output.name),))


def _absorb_cast(rewriter: Rewriter, op: Op) -> None:
    """A kernel that computes in FP32 may be able to write, or to read, the other type itself."""
    if not op.inputs or not (before := rewriter.sole_producer(op.inputs[0])):
        return
    if isinstance(op.operator, Cast) and isinstance(before.operator, Weighted) and op.output.dtype.kind == "f":
        rewriter.splice(op, [replace(before, outputs=op.outputs)], [before])
    elif isinstance(op.operator, Likeliest) and before.operator == Cast(FLOAT32):
        rewriter.splice(op, [replace(op, inputs=before.inputs)], [before])


def _is_worth_casts(op: Op, is_nested: bool) -> bool:
    """In a loop, a product of two tensors would cast a decoder's whole cache at every step."""
    return isinstance(op.operator, Weighted | Attention) and (not is_nested or op.inputs[1].data is not None)


def allow_low_operands(program: Program) -> Program:
    """For a device whose kernels round as they read, so that every tensor stays in FP32."""

    def rule(rewriter: Rewriter, op: Op) -> None:
        if isinstance(op.operator, Weighted) and op.inputs[1] in op.operator.may_be_low(op.inputs):
            rewriter.replace(op, replace(op.operator, low_operands=True), op.inputs)

    return program if is_quantised(program) else rewrite(program, rule)
