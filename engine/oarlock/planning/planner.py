"""Cuts a program's blocks into stages: segments, and between them the ops whose sizes depend on data."""

from collections.abc import Sequence
from itertools import groupby

from oarlock.ops.control import Scan, While
from oarlock.ops.movement import Concat, Expand
from oarlock.planning.backend import Backend
from oarlock.planning.segment_planner import ProgramState, SegmentPlanner
from oarlock.planning.weights import Weights
from oarlock.program.builder import is_dynamic
from oarlock.program.evaluation import Evaluator
from oarlock.program.graph import Block, Op, Program
from oarlock.program.operator import Alias, Update
from oarlock.program.rules import Guard, Rules
from oarlock.program.sizes import less, maximum, product
from oarlock.program.values import MAX_EXTENT, Value
from oarlock.runtime.binding import Binder
from oarlock.runtime.checks import Checks
from oarlock.runtime.plan import DynamicStage, Plan, Segment


def plan_program(program: Program, backend: Backend, weights: Weights) -> tuple[Plan, Checks]:
    """The plan, and the guards that the inputs' shapes decide alone, which the plan therefore leaves out."""
    body = program.body
    plain = {*body.results}
    for op in filter(is_dynamic, body.walk()):
        plain.update(op.inputs, *(block.results for block in op.blocks))
    inputs = frozenset(body.symbols)
    entry = Checks(guard for op in body.ops for guard in op.guards if guard.symbols <= inputs)
    planner = _Planner(ProgramState(backend, weights, program.channels_last, plain), entry)
    return planner.plan(body, carried=0), entry


class _Planner:
    def __init__(self, shared: ProgramState, entry: Checks) -> None:
        self._shared = shared
        self._checked = {guard.condition for guard in entry.guards}

    def plan(self, block: Block, carried: int) -> Plan:
        chains = {index: chain for index in range(carried) if (chain := _update_chain(block, index))}
        overwritable = {value for chain in chains.values() for value in chain} | _dead_after_use(block)
        groups = [list(ops) for _, ops in groupby(block.ops, lambda op: op if is_dynamic(op) else None)]
        last_reader = {value: index for index, ops in enumerate(groups) for op in ops for value in op.reads}
        last_reader |= dict.fromkeys(block.results, len(groups))
        stages: list[Segment | DynamicStage] = []
        for index, ops in enumerate(groups):
            if is_dynamic(ops[0]):
                stages.append(self._dynamic_stage(ops[0]))
            else:
                exported = [value for op in ops for value in op.outputs if last_reader.get(value, index) > index]
                stages.append(SegmentPlanner(self._shared, ops, overwritable).plan(exported, self._checks(ops)))
        return Plan(Binder(block.parameters, block.symbols), tuple(stages), block.results, tuple(chains))

    def _dynamic_stage(self, op: Op) -> DynamicStage:
        operator = op.operator
        carried = operator.state_count if isinstance(operator, Scan) else len(op.inputs) * isinstance(operator, While)
        blocks = tuple(self.plan(block, carried) for block in op.blocks)
        outputs, sizes = Binder(op.outputs, op.symbols), tuple(operator.sizes())
        checks = self._checks([op])
        return DynamicStage(
            operator, op.origin, op.inputs, outputs, op.symbols, checks, sizes, Evaluator(sizes), blocks
        )

    def _checks(self, ops: Sequence[Op]) -> Checks:
        guards = (guard for op in ops for guard in (*op.guards, *_extent_guards(op)))
        return Checks(guard for guard in guards if guard.condition not in self._checked)


def _extent_guards(op: Op) -> list[Guard]:
    """An expansion takes no memory, so no budget stops one that would take hours to read."""
    rules = Rules(op.origin)
    if isinstance(op.operator, Expand):
        extent = product([maximum(size, 1) for size in op.output.shape])
        rules.require(less(extent, MAX_EXTENT), "a tensor of shape {} is too large", op.output.shape)
    return rules.guards


def _dead_after_use(block: Block) -> set[Value]:
    """Values in memory of their own that one op reads once. A concatenation's memory is also that of its parts."""
    owners = (op for op in block.ops if not isinstance(op.operator, Alias | Concat) and not is_dynamic(op))
    return {value for op in owners for value in op.outputs if block.uses[value] == 1}


def _update_chain(block: Block, index: int) -> list[Value]:
    """The values from a parameter to its result, if updates alone lie between and nothing else can share its memory."""
    chain, result = [block.parameters[index]], block.results[index]
    for op in block.ops:
        if isinstance(op.operator, Update) and op.inputs[0] is chain[-1] and block.uses[chain[-1]] == 1:
            chain.append(op.output)
    shared = any(result in op.reads for op in block.ops if isinstance(op.operator, Alias) or is_dynamic(op))
    return chain[:-1] if chain[-1] is result and block.results.count(result) == 1 and not shared else []
