"""Computes at load whatever depends on no request."""

from oarlock.passes.rewriting import Rewriter, rewrite
from oarlock.program.builder import fold
from oarlock.program.graph import Op, Program
from oarlock.program.sizes import hint

# A result may be this many elements larger than its largest input. A larger one is cheaper to compute than to store.
_MAX_GROWTH = 1 << 20


def fold_constants(program: Program) -> Program:
    return rewrite(program, _rule)


def _rule(rewriter: Rewriter, op: Op) -> None:
    if any(value.data is None for value in op.inputs):
        return
    largest = max((hint(value.type.count) for value in op.inputs), default=0)
    growth = sum(hint(value.type.count) for value in op.outputs) - largest
    if growth <= _MAX_GROWTH and (values := fold(op)) is not None:
        rewriter.forward(op, values)
