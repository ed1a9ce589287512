"""Refuses a program that needs ops which could not be lowered, with every cause in one message."""

from collections.abc import Sequence
from pathlib import Path

from oarlock.errors import ModelError
from oarlock.formats.files import find_program
from oarlock.formats.lowering.block import UNKNOWN_OP
from oarlock.formats.lowering.registry import find_entry
from oarlock.formats.parameters import some
from oarlock.formats.records import PaddleProgram
from oarlock.ops.unsupported import Unsupported
from oarlock.program.graph import Origin, Program

_MAX_CAUSES = 50


def refuse_unsupported(program: Program, folder: Path | str) -> None:
    """Call it on the pruned program, in which every op is needed."""
    causes: dict[tuple[str, str], Origin] = {}
    for op in program.body.walk():
        if isinstance(op.operator, Unsupported) and op.operator.reason is not None:
            causes.setdefault((op.origin.type, op.operator.reason), op.origin)
    if causes:
        raise _refusal(find_program(Path(folder)), causes)


def refuse_unknown_ops(program: PaddleProgram, outputs: Sequence[tuple[str, str]]) -> None:
    """Refuse the needed ops that have no entry. Unlike lowering, this works without the parameters."""
    needed = {variable for _, variable in outputs}
    causes: dict[tuple[str, str], Origin] = {}
    for op in reversed(program.body.ops):
        whole = list(op.walk())
        if any(not needed.isdisjoint(each.writes) for each in whole):
            needed.update(name for each in whole for name in each.reads)
            causes |= {(each.type, UNKNOWN_OP): Origin() for each in whole if not find_entry(each.type, program.is_pir)}
    if causes:
        raise _refusal(program.path, causes)


def _refusal(path: Path, causes: dict[tuple[str, str], Origin]) -> ModelError:
    missing = sorted(_printable(type_) for type_, reason in causes if reason == UNKNOWN_OP)
    faulty = [_printable(f"{origin}: {reason}") for (_, reason), origin in causes.items() if reason != UNKNOWN_OP]
    lines = faulty[:_MAX_CAUSES] + [f"and {len(faulty) - _MAX_CAUSES} more"] * (len(faulty) > _MAX_CAUSES)
    if missing:
        lines.insert(0, f"unsupported ops: {some(missing, _MAX_CAUSES)}")
    advice = (
        "Export the model without these ops, or name outputs that come before them in oarlock.yaml. "
        "docs/operators.md lists the supported ops"
    )
    return ModelError("\n  - ".join([f"{path} cannot be served:", *lines]) + f"\n{advice}")


def _printable(text: str) -> str:
    """Names come from the model's file, and go to a terminal or a log."""
    return "".join(character if character.isprintable() else "?" for character in text[:400])
