"""Which ops an engine would take, and why not the others. Nothing is built, so it needs no GPU."""

from __future__ import annotations

from collections import Counter, defaultdict
from pathlib import Path
from typing import TYPE_CHECKING

from oarlock.model import read_config
from oarlock.passes.pipeline import PassReport
from oarlock.program.graph import Program
from oarlock_service.inspection.tables import print_table

if TYPE_CHECKING:
    from oarlock.subgraphs.delegation import Delegation
    from oarlock.subgraphs.ranges import SizeRange


def plan_delegation(
    folder: Path, program: Program, engine: str, precision: str, reports: list[PassReport]
) -> Delegation:
    from oarlock.subgraphs.executor import delegate

    return delegate(
        folder, read_config(folder), program, engine, precision, lambda model, profile: _never_called, reports
    )


def print_partition(delegation: Delegation, engine: str) -> None:
    rows = []
    for number, subgraph in enumerate(delegation.subgraphs, 1):
        kinds = Counter(op.origin.type for op in subgraph.ops).most_common()
        inputs = (f"{value.name} [{', '.join(map(_describe, axes))}]" for value, axes in subgraph.inputs.items())
        rows.append((number, len(subgraph.ops), ", ".join(f"{n} {kind}" for kind, n in kinds), ", ".join(inputs)))
    print_table(f"Subgraphs for {engine}", [">", ">ops", "from", "inputs (minimum:optimum:maximum)"], rows)
    refused: defaultdict[tuple[str, str], list[str]] = defaultdict(list)
    for op, reason in delegation.refusals.items():
        refused[op.origin.type, reason].append(op.origin.name)
    lines = [(kind, len(names), reason, " ".join(dict.fromkeys(names))) for (kind, reason), names in refused.items()]
    print_table("Refused, and run natively", ["from", ">ops", "reason", "which"], lines)


def _describe(axis: SizeRange | None) -> str:
    return "?" if axis is None else str(axis.least) if axis.least == axis.most else ":".join(map(str, axis))


def _never_called(*arguments: object) -> None:
    raise AssertionError("this plan is only for reading")
