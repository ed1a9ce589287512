"""Computes on a small tensor before it is expanded, and drops the zeros that exports add to broadcast one."""

from dataclasses import replace

from oarlock.ops.elementwise import Binary, Cast, Elementwise
from oarlock.ops.movement import Expand
from oarlock.passes.rewriting import Rewriter, rewrite
from oarlock.program.builder import Builder, make_op
from oarlock.program.graph import Op, Program
from oarlock.program.values import BOOL, Value


def shrink_broadcasts(program: Program) -> Program:
    return rewrite(program, _rule)


def _rule(rewriter: Rewriter, op: Op) -> None:
    expansions = [each for each in map(rewriter.producer, op.inputs) if each and isinstance(each.operator, Expand)]
    if not isinstance(op.operator, Elementwise) or not expansions:
        return
    sources = {each.output: each.inputs[0] for each in expansions}
    inputs = [sources.get(value, value) for value in op.inputs]
    builder = Builder()
    builder.origin = op.origin
    result = _already_known(rewriter, op, inputs) or builder.emit(op.operator, *inputs)
    ops = builder.ops
    if result.shape != op.output.shape or not ops:
        ops.append(make_op(Expand(op.output.shape), [result], op.origin))
    guards = (*(guard for each in expansions for guard in each.guards), *ops[0].guards)
    rewriter.splice(op, [replace(ops[0], guards=guards), *ops[1:]])


def _already_known(rewriter: Rewriter, op: Op, inputs: list[Value]) -> Value | None:
    """What zeros are added to, or the booleans that were made numbers to have zeros added and are now cast back."""
    if op.operator == Binary("add"):
        return next((x for x, y in (inputs, inputs[::-1]) if y.data is not None and not y.data.any()), None)
    before = rewriter.producer(inputs[0])
    if op.operator == Cast(BOOL) and before and isinstance(before.operator, Cast) and before.inputs[0].dtype == BOOL:
        return before.inputs[0]
    return None
