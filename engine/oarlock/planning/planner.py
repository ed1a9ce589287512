"""Cuts a program's blocks into stages: segments, and between them the ops whose sizes depend on data."""

from collections.abc import Sequence, Set
from itertools import groupby

from oarlock.ops.control import Scan, While, carried_count, doubtful_values
from oarlock.ops.indexing import SetSlice
from oarlock.ops.movement import Concat, Expand
from oarlock.passes.placement import device_values
from oarlock.planning.backend import Backend
from oarlock.planning.consuming import Consumer
from oarlock.planning.segment_planner import BlockState, ProgramState, SegmentPlanner
from oarlock.planning.weights import Weights
from oarlock.program.builder import is_dynamic
from oarlock.program.evaluation import Evaluator
from oarlock.program.graph import Block, Op, Program
from oarlock.program.layout import row_major
from oarlock.program.operator import Alias, Update
from oarlock.program.rules import Guard, Rules
from oarlock.program.sizes import all_of, equal, less, maximum, product, select
from oarlock.program.values import BOOL, MAX_EXTENT, Value
from oarlock.runtime.binding import Binder
from oarlock.runtime.checks import Checks
from oarlock.runtime.memory import Space
from oarlock.runtime.plan import DynamicStage, Plan, Segment


def plan_program(program: Program, backend: Backend, weights: Weights, *, consume: bool) -> tuple[Plan, Checks]:
    """The plan, and the guards on the inputs' shapes alone. `prepare` checks those, so the plan does not."""
    body = program.body
    plain, read_on_host = {*body.results}, {*body.results}
    for op in filter(is_dynamic, body.walk()):
        plain.update(op.inputs, *(block.results for block in op.blocks))
        if isinstance(op.operator, While):
            read_on_host.update([op.inputs[0], op.blocks[0].results[0]])
        elif not isinstance(op.operator, Scan):
            read_on_host.update(op.inputs)
    on_device = device_values(body) if backend.space is Space.DEVICE else set()
    inputs = frozenset(body.symbols)
    entry = Checks(guard for op in body.ops for guard in op.guards if guard.symbols <= inputs)
    consumer = Consumer(body) if consume else None
    shared = ProgramState(backend, weights, program.channels_last, plain, on_device, read_on_host, consumer)
    return _Planner(shared, entry, doubtful_values(body)).plan(body, 0, frozenset()), entry


class _Planner:
    def __init__(self, shared: ProgramState, entry: Checks, doubtful: Set[Value]) -> None:
        self._shared, self._doubtful = shared, doubtful
        self._checked = {guard.condition for guard in entry.guards}

    def plan(self, block: Block, carried: int, outer: Set[Value], *, repeats: bool = False) -> Plan:
        self._arrive(block.parameters)
        chains = {index: chain for index in range(carried) if (chain := _update_chain(block, index))}
        overwritable = {value for chain in chains.values() for value in chain} | _dead_after_use(block)
        state = BlockState(overwritable, self._appending(block, 0 if repeats else carried), outer)
        binder = Binder(block.parameters, block.symbols)
        in_place = range(carried) if repeats else chains
        overwritten = {index: block.parameters[index] in self._shared.on_device for index in in_place}
        if repeats:
            pairs = list(zip(block.parameters, block.results, strict=True))
            segment = SegmentPlanner(self._shared, state, block.ops).plan((), self._checks(block.ops), pairs)
            return Plan(binder, (segment,), (), overwritten, repeats=True)
        groups = [list(ops) for _, ops in groupby(block.ops, lambda op: op if is_dynamic(op) else None)]
        last_reader = {value: index for index, ops in enumerate(groups) for op in ops for value in op.reads}
        last_reader |= dict.fromkeys(block.results, len(groups))
        stages: list[Segment | DynamicStage] = []
        for index, ops in enumerate(groups):
            if is_dynamic(ops[0]):
                stages.append(self._dynamic_stage(ops[0], outer))
            else:
                exported = [value for op in ops for value in op.outputs if last_reader.get(value, index) > index]
                stages.append(SegmentPlanner(self._shared, state, ops).plan(exported, self._checks(ops)))
        return Plan(binder, tuple(stages), block.results, overwritten)

    def _arrive(self, values: Sequence[Value]) -> None:
        """Record which parameters or dynamic outputs should be on the device. The run moves any that is not."""
        for value in filter(self._shared.on_device.__contains__, values):
            self._shared.exported[value, True] = row_major(value.rank)

    def _appending(self, block: Block, carried: int) -> set[Op]:
        """The concatenations that make a carried value longer along its first axis."""
        on_device = self._shared.on_device
        return {
            op
            for parameter, result in zip(block.parameters[:carried], block.results, strict=False)
            if (op := block.producers.get(result)) and op.operator == Concat(0) and op.inputs[0] is parameter
            if op.inputs.count(parameter) == 1 and (parameter in on_device) == (result in on_device)
        }

    def _repeats(self, op: Op) -> bool:
        """Whether it is a loop whose steps all have the same sizes, and no decision in them."""
        if not isinstance(op.operator, While) or op.symbols or op.inputs[0].dtype != BOOL:
            return False
        (step,) = op.blocks
        types = zip(op.inputs, step.parameters, step.results, strict=True)
        return (
            not any(map(is_dynamic, step.ops))
            and self._doubtful.isdisjoint(step.parameters)
            and all(a.type == b.type == c.type and not a.type.is_array for a, b, c in types)
        )

    def _dynamic_stage(self, op: Op, outer: Set[Value]) -> DynamicStage:
        operator, is_loop = op.operator, isinstance(op.operator, While | Scan)
        blocks = tuple(
            self.plan(block, carried_count(op), set(block.captures) if is_loop else outer, repeats=self._repeats(op))
            for block in op.blocks
        )
        self._arrive(op.outputs)
        outputs, sizes = Binder(op.outputs, op.symbols), tuple(operator.sizes())
        checks = self._checks([op])
        return DynamicStage(
            operator, op.origin, op.inputs, outputs, op.symbols, checks, sizes, Evaluator(sizes), blocks
        )

    def _checks(self, ops: Sequence[Op]) -> Checks:
        guards = (guard for op in ops for guard in (*op.guards, *_extent_guards(op)))
        return Checks(guard for guard in guards if guard.condition not in self._checked)


def _extent_guards(op: Op) -> list[Guard]:
    """Guards that an op needs only because it is planned as a view."""
    rules = Rules(op.origin)
    if isinstance(op.operator, Expand):
        # An expansion takes no memory, so no budget stops one that would take hours to read.
        extent = product([maximum(size, 1) for size in op.output.shape])
        rules.require(less(extent, MAX_EXTENT), "a tensor of shape {} is too large", op.output.shape)
    elif isinstance(op.operator, SetSlice):
        shape, counts = (value.shape for value in op.inputs)
        for size, start, step, count in zip(shape, op.operator.starts, op.operator.steps, counts, strict=True):
            ends = (start, start + (count - 1) * step)
            inside = all_of(*(less(end, size) for end in ends), *(less(-1, end) for end in ends))
            rules.require(select(equal(count, 0), 1, inside), "a slice does not fit in shape {}", shape)
    return rules.guards


def _dead_after_use(block: Block) -> set[Value]:
    """Values that their one reader may overwrite. Aliases and concatenations share memory, so they never are."""
    owners = (op for op in block.ops if not isinstance(op.operator, Alias | Concat) and not is_dynamic(op))
    return {value for op in owners for value in op.outputs if block.uses[value] == 1}


def _update_chain(block: Block, index: int) -> list[Value]:
    """The values that a step may update in place on the way from a carried parameter to its result, or none."""
    chain, result = [block.parameters[index]], block.results[index]
    for op in block.ops:
        if isinstance(op.operator, Update) and op.inputs[0] is chain[-1] and block.uses[chain[-1]] == 1:
            chain.append(op.output)
    if chain[-1] is not result:
        return []
    views = {result}
    for op in block.ops:
        if is_dynamic(op) and not views.isdisjoint(op.reads):
            return []
        if isinstance(op.operator, Alias) and op.inputs[0] in views:
            views.add(op.output)
    return chain[:-1] if sum(each in views for each in block.results) == 1 else []
