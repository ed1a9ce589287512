"""Joins elementwise ops that follow each other, and the casts around them, so that no step between is stored."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from oarlock.ops.chain import BINARY_LINKS, MAX_INPUTS, MAX_LINKS, ElementwiseChain, Link
from oarlock.ops.elementwise import Binary, Cast, Unary
from oarlock.passes import HasKernel
from oarlock.passes.rewriting import Rewriter, rewrite
from oarlock.program.graph import Op, Program
from oarlock.program.values import DType, Value

_Chain = tuple[ElementwiseChain, list[Value], list[Op]]
"""An operator, its inputs, and the ops that it does the work of."""


def fuse_chains(program: Program, has_kernel: HasKernel) -> Program:
    return rewrite(program, _rule, has_kernel)


def _rule(rewriter: Rewriter, op: Op) -> None:
    if not _is_link(op) and not (isinstance(op.operator, Cast) and _is_single(op.inputs[0].dtype)):
        return
    for index, value in enumerate(op.inputs):
        before = rewriter.sole_producer(value)
        # A smaller value would be computed again for each element that it is broadcast to.
        if before and value.shape == op.output.shape and (start := _as_chain(rewriter, before)):
            chain, inputs, absorbed = _extended(rewriter, start, op, index)
            fits = 0 < len(chain.links) <= MAX_LINKS and len(inputs) <= MAX_INPUTS
            if fits and rewriter.fuse(op, chain, inputs, absorbed[:-1]):
                return


def _is_single(dtype: DType) -> bool:
    """Whether FP32 holds every number of this floating type."""
    return dtype.kind == "f" and np.can_cast(dtype, np.float32)


def _is_link(op: Op) -> bool:
    is_function = isinstance(op.operator, Unary) or (
        isinstance(op.operator, Binary) and op.operator.kind in BINARY_LINKS
    )
    return is_function and _is_single(op.output.dtype)


def _is_cast_to_single(op: Op) -> bool:
    return isinstance(op.operator, Cast) and _is_single(op.output.dtype)


def _as_chain(rewriter: Rewriter, op: Op) -> _Chain | None:
    if isinstance(op.operator, ElementwiseChain):
        return op.operator, list(op.inputs), [op]
    if _is_link(op) or _is_cast_to_single(op):
        return _extended(rewriter, (ElementwiseChain(()), [op.inputs[0]], []), op, 0)
    return None


def _extended(rewriter: Rewriter, start: _Chain, op: Op, index: int) -> _Chain:
    """The chain, and then an op whose input number `index` it makes."""
    chain, inputs, absorbed = start
    links: Sequence[Link] = ()
    if isinstance(op.operator, Unary):
        links = [Link(op.operator)]
    elif isinstance(op.operator, Binary):
        operand = op.inputs[1 - index]
        if (cast := rewriter.sole_producer(operand)) and _is_cast_to_single(cast):
            operand, absorbed = cast.inputs[0], [*absorbed, cast]
        inputs = inputs if operand in inputs else [*inputs, operand]
        links = [Link(op.operator, inputs.index(operand), swapped=index == 1)]
    return replace(chain, links=(*chain.links, *links), dtype=op.output.dtype), inputs, [*absorbed, op]
