"""The walk that most passes share: a rule sees each op in order, after the changes to earlier ops."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import takewhile

from oarlock.passes import HasKernel
from oarlock.program.builder import make_op
from oarlock.program.graph import Block, Op, Origin, Program
from oarlock.program.operator import Movement, Operator
from oarlock.program.rules import Guard
from oarlock.program.values import Value


class Rewriter:
    """A rule changes the current op through at most one of `forward`, `replace`, `fuse`, `splice` and `swap`."""

    def __init__(self, block: Block, has_kernel: HasKernel) -> None:
        self._has_kernel = has_kernel
        self._ops: dict[Op, None] = {}
        self._producers: dict[Value, Op] = {}
        self._uses: Counter[Value] = block.uses.copy()
        self._forwarded: dict[Value, Value] = {}

    def producer(self, value: Value) -> Op | None:
        return self._producers.get(value)

    def sole_producer(self, value: Value) -> Op | None:
        """The op that makes the value, if nothing but the current op reads it."""
        op = self._producers.get(value)
        return op if op and len(op.outputs) == 1 and self._uses[value] == 1 else None

    def is_first_reader(self, op: Op, value: Value) -> bool:
        """Whether no op between the value's producer and the current op reads it."""
        since = takewhile(lambda each: each is not self._producers[value], reversed(self._ops))
        return not any(value in each.reads for each in since if each is not op)

    def forward(self, op: Op, values: Sequence[Value]) -> None:
        """Drop the op, and have its readers read these instead."""
        self._remove(op)
        for old, new in zip(op.outputs, values, strict=True):
            self._forwarded[old] = new
            self._uses[new] += self._uses[old]

    def replace(
        self,
        op: Op,
        operator: Operator,
        inputs: Sequence[Value],
        absorbed: Sequence[Op] = (),
        origin: Origin | None = None,
    ) -> None:
        """Make the op's outputs with another operator, which also does the work of the `absorbed` ops."""
        self._exchange([*absorbed, op], [make_op(operator, inputs, origin or op.origin, op.outputs)])

    def fuse(
        self, op: Op, operator: Operator, inputs: Sequence[Value], absorbed: Sequence[Op], also: Sequence[Value] = ()
    ) -> bool:
        """As `replace`, if the backend has a kernel for the result. `also` are absorbed outputs that it still makes."""
        return self.splice(op, [make_op(operator, inputs, op.origin)], absorbed, also)

    def splice(self, op: Op, ops: Sequence[Op], absorbed: Sequence[Op] = (), also: Sequence[Value] = ()) -> bool:
        """As `fuse`, with several new ops. The last one makes the outputs, and must infer exactly their types."""
        outputs = (*op.outputs, *also)
        if [value.type for value in ops[-1].outputs] != [value.type for value in outputs]:
            return False
        if not all(isinstance(each.operator, Movement) or self._has_kernel(each) for each in ops):
            return False
        self._exchange([*absorbed, op], [*ops[:-1], replace(ops[-1], outputs=outputs)])
        return True

    def insert(self, op: Op, operator: Operator, inputs: Sequence[Value], guards: Sequence[Guard] = ()) -> Op:
        """Add an op whose outputs the replacement of `op` will read. It checks `guards` before its own."""
        made = make_op(operator, inputs, op.origin)
        made = replace(made, guards=(*guards, *made.guards))
        self._uses.update(made.reads)
        self._add(made)
        return made

    def swap(self, op: Op, operator: Operator, inputs: Sequence[Value]) -> None:
        """As `replace`, for an op that reveals sizes: the new operator reveals the same, and needs no guard."""
        self._remove(op)
        self._uses.update(inputs)
        self._add(replace(op, operator=operator, inputs=tuple(inputs), guards=()))

    def _exchange(self, old: Sequence[Op], new: Sequence[Op]) -> None:
        """The first new op inherits the old guards, so that a refusal is worded as it would have been before."""
        inherited = [guard for op in old for guard in op.guards]
        known = {guard.condition for guard in inherited}
        own = [guard for guard in new[0].guards if guard.condition not in known]
        for op in old:
            self._remove(op)
        for op in (replace(new[0], guards=(*inherited, *own)), *new[1:]):
            self._uses.update(op.reads)
            self._add(op)

    def _add(self, op: Op) -> None:
        self._ops[op] = None
        self._producers |= dict.fromkeys(op.outputs, op)

    def _remove(self, op: Op) -> None:
        del self._ops[op]
        self._uses.subtract(op.reads)


Rule = Callable[[Rewriter, Op], None]


def rewrite(program: Program, rule: Rule, has_kernel: HasKernel = lambda op: True) -> Program:
    def rewrite_block(block: Block) -> Block:
        rewriter = Rewriter(block, has_kernel)
        for old in block.ops:
            op = old.substitute(rewriter._forwarded)
            if op.blocks:
                op = replace(op, blocks=tuple(map(rewrite_block, op.blocks)))
            rewriter._add(op)
            rule(rewriter, op)
        results = tuple(rewriter._forwarded.get(value, value) for value in block.results)
        return replace(block, ops=tuple(rewriter._ops), results=results)

    return replace(program, body=rewrite_block(program.body))
