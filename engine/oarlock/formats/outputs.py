"""Chooses a program's outputs: its own, or those that oarlock.yaml names."""

import difflib
from collections.abc import Sequence

from oarlock.errors import ModelError
from oarlock.formats.config import CONFIG_FILE
from oarlock.formats.records import PaddleOp, PaddleProgram

_MAX_CANDIDATES = 6
# ProgramDesc's `op_role` has these bits for backward, optimizer and learning-rate ops. PIR's `op_role` is optional.
_TRAINING_ROLES = 0x1 | 0x2 | 0x10


def choose_outputs(program: PaddleProgram, requested: Sequence[str]) -> Sequence[tuple[str, str]]:
    """Each output's public name, and its variable."""
    config = program.path.with_name(CONFIG_FILE)
    if not requested and not program.outputs:
        candidates = _candidates(program)
        raise ModelError(
            f"{program.path} is a training program, which does not say what its outputs are. Name them in {config}, "
            f"as in `outputs: [{candidates[0] if candidates else 'NAME'}]`.{_listed(candidates)}"
        )
    for name in requested:
        if name not in program.labels:
            similar = difflib.get_close_matches(name, program.labels, n=2, cutoff=0.8)
            candidates = list(dict.fromkeys([*similar, *_candidates(program)]))
            raise ModelError(f"{config}: {program.path.name} computes nothing named {name!r}.{_listed(candidates)}")
    return [(name, program.labels[name]) for name in dict.fromkeys(requested)] or program.outputs


def _listed(candidates: Sequence[str]) -> str:
    # A plain YAML scalar cannot start with %, as the names of PIR's values do.
    return f" Likely candidates: {', '.join(candidates)}" if candidates else ""


def _candidates(program: PaddleProgram) -> list[str]:
    """The last values of the forward pass that depend on the first input alone, which leaves out labels and losses."""
    if program.outputs:
        return [name for name, _ in program.outputs]
    first, *others = [*program.inputs.values()] or [""]
    from_first, from_others = {first}, set(others)
    last: dict[str, None] = {}
    for op in program.body.ops:
        if _is_training(op):
            break
        if not from_others.isdisjoint(op.reads):
            from_others.update(op.writes)
        elif not from_first.isdisjoint(op.reads):
            from_first.update(op.writes)
            last[op.label] = None
    return list(last)[::-1][:_MAX_CANDIDATES]


def _is_training(op: PaddleOp) -> bool:
    role = op.attributes.get("op_role")
    return op.type.removesuffix("_").endswith("_grad") or (isinstance(role, int) and bool(role & _TRAINING_ROLES))
