"""Decides which ops run as kernels and which run their reference on the host. The planner adds the transfers."""

from collections.abc import Callable
from dataclasses import replace

from oarlock.ops.movement import Concat
from oarlock.passes import Pass
from oarlock.program.builder import is_dynamic
from oarlock.program.graph import Block, Op, Program
from oarlock.program.operator import Alias
from oarlock.program.sizes import hint
from oarlock.program.values import Value

# Counters, conditions and picture sizes are no larger. Sending them to a device would cost a wait to get them back.
_SMALL = 16


def placing(has_kernel: Callable[[Op], bool], *, remote: bool) -> Pass:
    """The pass for a backend with these kernels, which compute in memory of their own if `remote`."""

    def placement(program: Program) -> Program:
        on_device: set[Value] = set()

        def place(op: Op) -> Op:
            if is_dynamic(op):
                return replace(op, blocks=tuple(map(place_block, op.blocks)))
            from_host = on_device.isdisjoint(op.inputs)
            if isinstance(op.operator, Alias):
                on_device.update(() if from_host else op.outputs)
                return op
            stays = remote and from_host and all(hint(value.type.count) <= _SMALL for value in op.inputs + op.outputs)
            if stays or not (isinstance(op.operator, Concat) or has_kernel(op)):
                return op
            on_device.update(op.outputs)
            return replace(op, native=True)

        def place_block(block: Block) -> Block:
            block = replace(block, ops=tuple(map(place, block.ops)))
            return _follow_readers(block, has_kernel) if remote else block

        return replace(program, body=place_block(program.body))

    return placement


def _follow_readers(block: Block, has_kernel: Callable[[Op], bool]) -> Block:
    """A small op that only kernels read becomes one too: a launch costs less than NumPy and a transfer."""
    on_host = set(block.results)
    ops = []
    for op in reversed(block.ops):
        if on_host.isdisjoint(op.outputs) and isinstance(op.operator, Alias):
            pass
        elif (
            on_host.isdisjoint(op.outputs)
            and not is_dynamic(op)
            and (isinstance(op.operator, Concat) or has_kernel(op))
        ):
            op = replace(op, native=True)
        elif not op.native:
            on_host.update(op.reads)
        ops.append(op)
    return replace(block, ops=tuple(ops[::-1]))
