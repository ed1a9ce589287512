"""Chooses a program's outputs: its own, or those that oarlock.yaml names."""

import difflib
import json
from collections.abc import Sequence
from itertools import takewhile

from oarlock.errors import ModelError
from oarlock.formats.config import CONFIG_FILE
from oarlock.formats.records import PaddleOp, PaddleProgram

_MAX_CANDIDATES = 6


def choose_outputs(program: PaddleProgram, requested: Sequence[str]) -> Sequence[tuple[str, str]]:
    """Each output's public name, and its variable."""
    config = program.path.with_name(CONFIG_FILE)
    if not requested and not program.outputs:
        candidates = _candidates(program)
        # The quotes matter: in YAML, a PIR name such as %12 needs them.
        example = json.dumps(next(iter(candidates), "NAME"))
        raise ModelError(
            f"{program.path} is a training program, which does not say what its outputs are. Name them in {config}, "
            f"as in `outputs: [{example}]`.{_listed(candidates)}"
        )
    for name in requested:
        if name not in program.labels:
            similar = difflib.get_close_matches(name, program.labels, n=2, cutoff=0.8)
            candidates = dict.fromkeys(similar, "") | _candidates(program)
            raise ModelError(f"{config}: {program.path.name} computes nothing named {name!r}.{_listed(candidates)}")
    return [(name, program.labels[name]) for name in dict.fromkeys(requested)] or program.outputs


def _listed(candidates: dict[str, str]) -> str:
    words = [f"{name} (from {type_})" if type_ else name for name, type_ in candidates.items()]
    return f" Likely candidates: {', '.join(words[:_MAX_CANDIDATES])}" if words else ""


def _candidates(program: PaddleProgram) -> dict[str, str]:
    """Likely predictions, each with its op's type: computed without the labels, and read by the loss or by no op."""
    if program.outputs:
        return {name: "" for name, _ in program.outputs}
    forward = list(takewhile(lambda op: not op.type.endswith("_grad"), program.body.ops))
    from_labels, from_inputs = _label_inputs(program, forward), set(program.inputs.values())
    predictions: dict[str, str] = {}
    consumed: set[str] = set()
    for op in forward:
        if not from_labels.isdisjoint(op.reads):
            from_labels.update(op.writes)
        elif not from_inputs.isdisjoint(op.reads):
            from_inputs.update(name for name in op.writes if name not in program.parameters)
            consumed.update(op.reads)
            predictions.update(dict.fromkeys(op.main_output, op.type))
    read_by_loss = {name for op in forward if not from_labels.isdisjoint(op.reads) for name in op.reads}
    given = {variable: name for name, variable in program.labels.items() if name != variable}
    last = [name for name in reversed(predictions) if name in given or name in read_by_loss or name not in consumed]
    last.sort(key=lambda name: (name not in given, name in read_by_loss))
    return {given.get(name, name): predictions[name] for name in last}


def _label_inputs(program: PaddleProgram, forward: Sequence[PaddleOp]) -> set[str]:
    """The inputs that reach no op with weights."""
    weighed: set[str] = set()
    for op in reversed(forward):
        reads = [name for each in op.walk() for name in each.reads]
        if any(name in program.parameters for name in reads) or not weighed.isdisjoint(op.writes):
            weighed.update(reads)
    return set(program.inputs.values()) - weighed
