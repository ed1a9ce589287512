"""Computes once what a program computes several times from the same values, as exports do with indices and grids."""

from collections.abc import Hashable

from oarlock.passes.rewriting import Rewriter, rewrite
from oarlock.program.builder import is_dynamic
from oarlock.program.graph import Op, Program
from oarlock.program.operator import Update
from oarlock.program.values import Value

_SMALL = 64


def merge_duplicates(program: Program) -> Program:
    seen: dict[Hashable, Op] = {}

    def rule(rewriter: Rewriter, op: Op) -> None:
        if is_dynamic(op) or isinstance(op.operator, Update):
            return
        # Each block has its own rewriter, so ops merge only within one. Equal ops may have inherited unequal guards.
        guards = frozenset(guard.condition for guard in op.guards)
        first = seen.setdefault((rewriter, op.operator, tuple(map(_identity, op.inputs)), guards), op)
        if first is not op:
            rewriter.forward(op, first.outputs)

    return rewrite(program, rule)


def _identity(value: Value) -> Hashable:
    return (value.type, value.data.tobytes()) if value.data is not None and value.data.size <= _SMALL else value
