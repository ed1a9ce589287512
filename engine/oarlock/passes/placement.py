"""Decides which ops the backend's own kernels run. The others run on the host, and the planner adds the transfers."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

from oarlock.ops.control import If, While, carried_count
from oarlock.ops.indexing import Gather, SetAt, SetSlice
from oarlock.ops.movement import Concat
from oarlock.passes import HasKernel, Pass
from oarlock.program.builder import is_dynamic
from oarlock.program.graph import Block, Op, Program
from oarlock.program.operator import Alias
from oarlock.program.sizes import hint
from oarlock.program.values import Value

# Counters, conditions and picture sizes are no larger. Sending them to a device would cost a wait to get them back.
_SMALL = 16

# Round estimates, in seconds, of what a device costs before it computes anything, and of one core's speed.
_LAUNCH, _WAIT, _BYTE_ACROSS = 5e-6, 30e-6, 1e-10
_HOST_FLOP, _HOST_BYTE = 2e-11, 5e-11
_HOST_LEAD = 5e-4  # How far the host is ahead of the device once a network's body has been queued.
_LAUNCHES_FOR_AN_UPLOAD = 3


def placing(has_kernel: HasKernel, *, remote: bool, host_has_kernel: HasKernel | None = None) -> Pass:
    """The pass for a backend with these kernels, which compute in memory of their own if `remote`.

    With `host_has_kernel`, work stays on the host if that would be done with it before the device had been fed.
    """

    def can_run(op: Op) -> bool:
        return not is_dynamic(op) and (is_copy(op) or has_kernel(op))

    def placement(program: Program) -> Program:
        body = program.body
        native = {op for op in body.walk() if can_run(op)}
        if remote:
            large = {op for op in native if any(hint(value.type.count) > _SMALL for value in op.inputs + op.outputs)}
            on_device = _spread(body, lambda op, fed: op in large or (fed and op in native))
            native = set(_with_feeders(body, native, {op for op in native if not on_device.isdisjoint(op.outputs)}))
        if host_has_kernel:
            movable = {op for op in native if is_copy(op) or host_has_kernel(op)}
            native -= _from_sizes_alone(body, native, movable)
            native -= _too_small(body, native, movable.__contains__, is_step=False)
        return replace(program, body=_marked(body, native))

    return placement


def is_copy(op: Op) -> bool:
    """Whether the planner makes it of copies, on any backend that has kernels."""
    return isinstance(op.operator, Concat | SetSlice)


def is_small_step(step: Block) -> bool:
    """Whether the host would be done with a loop's step before a device had been fed with it."""
    ops = [op for op in step.walk() if not (is_dynamic(op) or isinstance(op.operator, Alias))]
    return _is_small(ops, 0)


def device_values(body: Block) -> set[Value]:
    """The values that a placed program keeps on the device, if the backend has one."""
    return _spread(body, lambda op, fed: op.native)


def _spread(body: Block, runs_there: Callable[[Op, bool], bool]) -> set[Value]:
    """`runs_there` is told whether any of the op's inputs is on the device."""
    there: set[Value] = set()
    count = -1
    while count < (count := len(there)):  # A carried value reaches the ops before the one that makes it.
        for op in body.walk():
            fed = not there.isdisjoint(op.inputs)
            if op.blocks:
                there.update(target for source, target in _handed_on(op) if source in there)
            elif fed if isinstance(op.operator, Alias) else runs_there(op, fed):
                there.update(op.outputs)
    return there


def _handed_on(op: Op) -> Iterator[tuple[Value, Value]]:
    """Pairs of values of which the second lies where the first does. A carried value lies where the step leaves it."""
    first = int(isinstance(op.operator, While))  # The host reads the condition.
    for block in op.blocks:
        yield from zip(block.results[first:], op.outputs[first:], strict=True)
        for index in range(first, len(block.parameters)):
            parameter = block.parameters[index]
            is_replaced = index < carried_count(op) and block.results[index] is not parameter
            yield block.results[index] if is_replaced else op.inputs[index], parameter


def _with_feeders(block: Block, able: set[Op], native: set[Op]) -> Iterator[Op]:
    """The native ops, and the small ones that only those read: a launch costs less than a transfer."""
    on_host = set(block.results)
    for op in reversed(block.ops):
        for inner in op.blocks:
            yield from _with_feeders(inner, able, native)
        if op in native or (op in able and on_host.isdisjoint(op.outputs)):
            yield op
        elif not (isinstance(op.operator, Alias) and on_host.isdisjoint(op.outputs)):
            on_host.update(op.reads)


def _from_sizes_alone(block: Block, native: set[Op], movable: set[Op]) -> set[Op]:
    """The ops that make anchors and the like. The host has time for them while the device works on what came before."""
    known: set[Value] = set()
    makers: list[Op] = []
    for op in block.ops:
        may_move = op in movable or not (op in native or is_dynamic(op))
        if may_move and all(value in known or value.data is not None for value in op.inputs):
            known.update(op.outputs)
            makers.append(op)
    spared: set[Op] = set()
    for island in _islands(replace(block, ops=tuple(makers)), set(makers)):
        kernels = native.intersection(island)
        if len(kernels) >= _LAUNCHES_FOR_AN_UPLOAD and sum(map(_host_seconds, kernels)) < _HOST_LEAD:
            spared |= kernels
    return spared


def _too_small(block: Block, native: set[Op], host_can_run: HasKernel, *, is_step: bool) -> set[Op]:
    """The native ops that are better off on the host. A loop's step is judged as a whole, and first."""
    small: set[Op] = set()
    for op in block.ops:
        for inner in op.blocks if carried_count(op) else ():
            small |= _too_small(inner, native, host_can_run, is_step=True)
    remaining = native - small
    for island in [list(block.ops)] if is_step else _islands(block, remaining):
        ops = [each for op in island for each in _within(op)]
        kernels = [op for op in ops if op in remaining]
        if any(carried_count(op) and not remaining.isdisjoint(_within(op)) for op in ops):
            continue  # Nobody knows how many steps that loop will take.
        crossing = 0 if is_step else _crossing_bytes(island)
        if _is_small(kernels, crossing) and all(map(host_can_run, kernels)):
            small.update(kernels)
    return small


def _is_small(kernels: list[Op], crossing_bytes: int) -> bool:
    return sum(map(_host_seconds, kernels)) < len(kernels) * _LAUNCH + _WAIT + crossing_bytes * _BYTE_ACROSS


def _islands(block: Block, native: set[Op]) -> list[list[Op]]:
    """The groups of ops that hand their values to each other on the device."""
    island_of: dict[Op, list[Op]] = {}
    for op in block.ops:
        sources = [source for value in op.reads if (source := block.producers.get(value)) in island_of and source]
        if not native.isdisjoint(_within(op)) or (sources and isinstance(op.operator, Alias | If)):
            joined = sorted({id(island_of[each]): island_of[each] for each in sources}.values(), key=len) or [[]]
            newcomers = [op, *(each for island in joined[:-1] for each in island)]
            joined[-1] += newcomers
            island_of |= dict.fromkeys(newcomers, joined[-1])
    return list({id(island): island for island in island_of.values()}.values())


def _within(op: Op) -> list[Op]:
    return [op, *(each for block in op.blocks for each in block.walk())]


def _crossing_bytes(island: list[Op]) -> int:
    made = {value for op in island for value in op.outputs}
    read = {value for op in island for value in op.reads if value.data is None}
    return _bytes((read - made) | (made - read))


def _host_seconds(op: Op) -> float:
    touched = op.inputs + op.outputs
    if isinstance(op.operator, Gather):
        touched = op.outputs * 2
    elif isinstance(op.operator, SetAt | SetSlice):
        touched = op.inputs[1:] * 2
    return max(hint(op.flops) * _HOST_FLOP, _bytes(touched) * _HOST_BYTE)


def _bytes(values: Iterable[Value]) -> int:
    return sum(hint(value.type.count) * value.dtype.itemsize for value in values)


def _marked(block: Block, native: set[Op]) -> Block:
    def mark(op: Op) -> Op:
        return replace(op, native=op in native, blocks=tuple(_marked(inner, native) for inner in op.blocks))

    return replace(block, ops=tuple(map(mark, block.ops)))
