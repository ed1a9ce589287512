"""Gathers the ops that convert into the largest subgraphs that leave the program acyclic."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from oarlock.program.graph import Block, Op
from oarlock.program.sizes import Symbol, symbols_in
from oarlock.program.values import Value


def partition(body: Block, accepted: Mapping[Op, Sequence[Value]]) -> list[list[Op]]:
    """The ops in groups, in an order that can run. A group is one refused op, or accepted ops that are connected.

    `accepted` gives the values that each reads. An op's phase counts the changes between refused (even) and accepted
    (odd) on the longest path to it. No path leaves a phase and comes back, so a whole phase can be one op.
    """
    ready: dict[Value | Symbol, int] = {}
    phases: defaultdict[int, list[Op]] = defaultdict(list)
    for op in body.ops:
        reads = accepted.get(op, op.reads)
        symbols = op.needs | symbols_in(size for value in reads for size in value.shape)
        phase = max([0, *(ready.get(value, 0) for value in reads), *(ready.get(symbol, 0) for symbol in symbols)])
        phase += phase % 2 != (op in accepted)
        phases[phase].append(op)
        ready.update(dict.fromkeys((*op.outputs, *op.symbols), phase))
    groups: list[list[Op]] = []
    for phase, ops in sorted(phases.items()):
        groups += _connected(ops, accepted) if phase % 2 else [[op] for op in ops]
    return groups


def _connected(ops: list[Op], reads: Mapping[Op, Sequence[Value]]) -> list[list[Op]]:
    component: dict[Value, set[Op]] = {}
    for op in ops:
        joined = {op}.union(*(component[value] for value in reads[op] if value in component))
        component.update((member.output, joined) for member in joined)
    groups: defaultdict[int, list[Op]] = defaultdict(list)
    for op in ops:
        groups[id(component[op.output])].append(op)
    return list(groups.values())
