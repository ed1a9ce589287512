"""Reads PIR, the JSON format of Paddle 3."""

import json
import math
from dataclasses import replace
from pathlib import Path
from typing import Any

from oarlock.formats.files import DamagedError
from oarlock.formats.records import MAX_NESTING, PaddleBlock, PaddleOp, PaddleProgram, Slots, Variable

_ELEMENT_TYPES = {
    "t_bool": "bool",
    "t_ui8": "uint8",
    "t_index": "int64",
    "t_bf16": "bfloat16",
    **{f"t_i{bits}": f"int{bits}" for bits in (8, 16, 32, 64)},
    **{f"t_f{bits}": f"float{bits}" for bits in (16, 32, 64)},
}
# JSON has no such numbers, so Paddle writes their names under another key.
_SPECIAL_NUMBERS = {"NaN": math.nan, "INF": math.inf, "-INF": -math.inf}
# These take lists of tensors apart and put them together. Two share their names with ops on tensors.
_LIST_OPS = ("combine", "split", "slice")
# A trailing underscore says that an op's first result is its first operand, overwritten. These are the exceptions.
_OVERWRITTEN_OPERAND = {"assign_out_": 1, "array_pop": 0, "batch_norm_": None, "sync_batch_norm_": None, "rnn_": None}
# The operand that each op needs as sequences. Then the operand that gives their lengths instead, if there is one.
_SEQUENCE_OPERANDS = {
    **dict.fromkeys(("sequence_pool", "sequence_softmax", "sequence_conv", "lstm", "box_clip"), ("0", "")),
    "sequence_expand": ("1", ""),
    "ctc_align": ("0", "1"),
    "crf_decoding": ("0", "3"),
}
_OWN_OFFSETS = ("im2sequence", "sequence_pool", "sequence_expand")


def parse_pir(path: Path, content: bytes) -> PaddleProgram:
    try:
        document = json.loads(content)
    except (ValueError, RecursionError) as error:
        raise DamagedError(path, f"it is cut short or is not JSON ({error})") from None
    try:
        return _Reader(path).read(document)
    except (LookupError, TypeError, ValueError, AttributeError, RecursionError):
        raise DamagedError(path, "its JSON is not laid out as a Paddle program") from None


class _Reader:
    """Any departure from the format's layout raises one of Python's own errors, for `parse_pir` to word."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._names: dict[int, str] = {}
        self._parameters: dict[str, Variable] = {}
        self._inputs: dict[str, str] = {}
        self._fetches: list[tuple[int, str, str]] = []
        self._labels: dict[str, str] = {}
        self._has_feeds = False  # Paddle 3's own inputs are `data` ops.

    def read(self, document: Any) -> PaddleProgram:
        body = self._block(document["program"]["regions"][0]["blocks"][0], depth=0)
        ragged = {name: replace(body.variables[name], is_ragged=True) for name in _ragged(body) & {*body.variables}}
        body = replace(body, variables={**body.variables, **ragged})
        outputs = tuple((name, variable) for _, name, variable in sorted(self._fetches))
        labels = {**{name: name for op in body.ops for name in op.writes}, **self._labels, **dict(outputs)}
        return PaddleProgram(self._path, True, body, self._parameters, self._inputs, outputs, labels, self._has_feeds)

    def _block(self, block: Any, depth: int) -> PaddleBlock:
        if depth > MAX_NESTING:
            raise DamagedError(self._path, f"its blocks are nested more than {MAX_NESTING} deep")
        variables = {self._name(argument["#"]): _variable(argument["TT"]) for argument in block["args"]}
        arguments = tuple(variables)
        ops: list[PaddleOp] = []
        results: tuple[str, ...] = ()
        for record in block["ops"]:
            if record["#"] == "p":
                # The first flag is "persistable". Without it a parameter is scratch space, and is not saved.
                if (record.get("OA") or [True])[0]:
                    self._add_parameter(_typed(record["A"][3], str), record["O"])
            elif (op := self._op(record, variables, depth)).type == "yield":
                results = tuple(op.reads)
            elif not self._note_interface(op, record):
                ops.append(op)
        return PaddleBlock(tuple(ops), variables, arguments, results)

    def _op(self, record: Any, variables: dict[str, Variable], depth: int) -> PaddleOp:
        dialect, _, type_ = _typed(record["#"], str).partition(".")
        if dialect in ("0", "builtin") and type_ in _LIST_OPS:
            type_ = f"builtin.{type_}"
        inputs = self._slots(record["I"])
        overwritten = inputs.get(str(_OVERWRITTEN_OPERAND.get(type_, 0 if type_.endswith("_") else None)))
        for position, result in enumerate(record["O"]):
            if overwritten and position == 0:
                self._names[result["%"]] = overwritten[0]
            else:
                variables[self._name(result["%"])] = _variable(result["TT"])
        attributes = {_typed(entry["N"], str): _attribute(entry["AT"]) for entry in record["A"]}
        regions = record.get("regions", ())
        blocks = tuple(self._block(block, depth + 1) for region in regions for block in region["blocks"])
        layer = str(attributes.get("struct_name", "")).lstrip("/")
        return PaddleOp(type_, inputs, self._slots(record["O"]), attributes, blocks, layer)

    def _note_interface(self, op: PaddleOp, record: Any) -> bool:
        """Record an op that only names an input, a parameter or an output, and say whether it was one."""
        self._has_feeds |= op.type == "feed"
        if op.type in ("data", "feed") and _is_persistable(record):
            self._add_parameter(_typed(op.attributes["name"], str), record["O"][0])
        elif op.type in ("data", "feed"):
            self._inputs[_typed(op.attributes["name"], str)] = op.writes[0]
        elif op.type == "parameter":
            self._add_parameter(_typed(op.attributes["parameter_name"], str), record["O"][0])
        elif op.type == "fetch":
            self._fetches.append((_typed(op.attributes["col"], int), _typed(op.attributes["name"], str), op.reads[0]))
            self._names.update((result["%"], op.reads[0]) for result in record["O"])
        elif op.type == "shadow_output":
            self._labels[_typed(op.attributes["output_name"], str)] = op.reads[0]
        else:
            return False
        return True

    def _add_parameter(self, name: str, result: Any) -> None:
        self._names[result["%"]] = name
        self._parameters[name] = _variable(result["TT"])

    def _slots(self, values: Any) -> Slots:
        """Number 0 stands for an operand that is left out."""
        return {str(position): (self._name(value["%"]),) for position, value in enumerate(values) if value["%"]}

    def _name(self, number: Any) -> str:
        return self._names.get(number) or f"%{_typed(number, int)}"


def _ragged(body: PaddleBlock) -> set[str]:
    """Translating a program to PIR drops its LoD levels. An input had one if an op needs its rows as sequences."""
    needed: set[str] = set()
    for op in reversed(body.ops):
        sequences, lengths = _SEQUENCE_OPERANDS.get(op.type, ("", ""))
        if lengths not in op.inputs:
            needed.update(op.inputs.get(sequences, ()))
        if op.type not in _OWN_OFFSETS and not needed.isdisjoint(op.writes):
            needed.update(op.inputs.get("0", ()))
    return needed


def _is_persistable(record: Any) -> bool:
    return any(entry["N"] == "persistable" and _attribute(entry["AT"]) == (True,) for entry in record.get("OA", ()))


def _variable(type_: Any) -> Variable:
    kind = type_["#"].partition(".")[2]
    if kind == "t_vec":
        parts = type_["D"]
        return Variable(shape=_variable(parts[0]).shape if len(parts) == 1 else (), length=len(parts))
    if kind not in ("t_dtensor", "t_dense_tensor_array"):
        return Variable(kind)
    element, shape = type_["D"][0]["#"].partition(".")[2], tuple(_typed(size, int) for size in type_["D"][1])
    return Variable(_ELEMENT_TYPES.get(element, element), shape, is_array=kind == "t_dense_tensor_array")


def _attribute(attribute: Any) -> object:
    if "VD" in attribute:
        return _SPECIAL_NUMBERS[attribute["VD"]]
    kind, value = attribute["#"].partition(".")[2], attribute.get("D")
    if kind == "a_array":
        return tuple(map(_attribute, value))
    if kind == "a_scalar":  # Its element type, then its value.
        return value[1]
    if kind == "a_type":
        return _ELEMENT_TYPES.get(value["#"].partition(".")[2])
    return tuple(value) if isinstance(value, list) else value


def _typed(value: Any, kind: type) -> Any:
    if not isinstance(value, kind):
        raise TypeError
    return value
