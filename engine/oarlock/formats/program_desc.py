"""Reads ProgramDesc, the protobuf format of Paddle 1.x and 2.x."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from google.protobuf.message import DecodeError

from oarlock.formats import schema
from oarlock.formats.dtypes import dtype_name
from oarlock.formats.files import DamagedError
from oarlock.formats.records import MAX_NESTING, PaddleBlock, PaddleOp, PaddleProgram, Slots, Variable

_NO_VARIABLE = b"@EMPTY@"
# These only bring data in and out. `read` is how a training program's DataLoader does it.
_BOUNDARY_OPS = ("feed", "fetch", "read")
# These say where in the Python source an op was made, and can be most of the file.
_IGNORED_ATTRIBUTES = {b"op_callstack", b"op_namescope", b"op_role_var", b"op_device"}


def parse_program_desc(path: Path, content: bytes) -> PaddleProgram:
    try:
        blocks = schema.ProgramDesc.FromString(content).blocks
    except DecodeError:
        raise DamagedError(path, "it is cut short or is not a ProgramDesc") from None
    if not blocks:
        raise DamagedError(path, "it holds no program")
    body = _BlockReader(path, blocks).read(0, depth=0)
    feeds, fetches = (_by_column(path, body, kind) for kind in ("feed", "fetch"))
    body = replace(body, ops=tuple(op for op in body.ops if op.type not in _BOUNDARY_OPS))
    inputs = [name for op in feeds for name in op.writes] or ([] if fetches else _training_inputs(blocks[0], body))
    stored = (var for block in blocks for var in block.vars if var.persistable and var.type.type == schema.TENSOR)
    return PaddleProgram(
        path,
        is_pir=False,
        body=body,
        parameters={name: _variable(var.type) for var in stored if (name := _text(var.name)) not in inputs},
        inputs={name: name for name in inputs},
        outputs=tuple((name, name) for op in fetches for name in op.reads),
        labels={name: name for op in body.ops for name in op.writes},
    )


def _training_inputs(block: Any, body: PaddleBlock) -> list[str]:
    """With no feed ops, the inputs are what `paddle.static.data` marked or, in older files, what no op writes."""
    read, written = set[str](), set[str]()
    for op in body.walk():
        read.update(op.reads)
        written.update(op.writes)
    tensors = (var for var in block.vars if var.type.type == schema.TENSOR and not var.persistable)
    unwritten = read - written
    return [name for var in tensors if (name := _text(var.name)) in unwritten or var.need_check_feed]


class _BlockReader:
    def __init__(self, path: Path, blocks: Any) -> None:
        self._path = path
        self._unread = dict(enumerate(blocks))

    def read(self, index: int, depth: int) -> PaddleBlock:
        if depth > MAX_NESTING:
            raise DamagedError(self._path, f"its blocks are nested more than {MAX_NESTING} deep")
        if (block := self._unread.pop(index, None)) is None:
            raise DamagedError(self._path, f"block {index} is missing, or belongs to two ops")
        variables = {_text(var.name): _variable(var.type) for var in block.vars}
        return PaddleBlock(tuple(self._op(op, depth) for op in block.ops), variables)

    def _op(self, op: Any, depth: int) -> PaddleOp:
        inputs, outputs = dict(_slots(op.inputs)), _slots(op.outputs)
        attributes: dict[str, object] = {}
        blocks: list[PaddleBlock] = []
        for attribute in op.attrs:
            if attribute.name in _IGNORED_ATTRIBUTES or not 0 <= attribute.type < len(schema.ATTRIBUTE_FIELDS):
                continue
            name, field = _text(attribute.name), schema.ATTRIBUTE_FIELDS[attribute.type]
            value = getattr(attribute, field)
            if name == "sub_block" and field == "block_idx":
                blocks.append(self.read(value, depth + 1))
            elif field in ("var_name", "vars_name"):
                inputs[name] = tuple(map(_text, [value] if field == "var_name" else value))
            else:
                attributes[name] = _attribute(field, value)
        return PaddleOp(_text(op.type), inputs, outputs, attributes, tuple(blocks))


def _attribute(field: str, value: Any) -> object:
    if isinstance(value, int | float):
        return value
    if field == "s":
        return _text(value)
    if field == "scalar":
        return _scalar(value)
    return tuple(map(_text, value) if field == "strings" else map(_scalar, value) if field == "scalars" else value)


def _scalar(scalar: Any) -> object:
    return {1: scalar.b, 2: scalar.i, 3: scalar.r}.get(scalar.type)


def _slots(slots: Any) -> Slots:
    named = ((slot.parameter, [name for name in slot.arguments if name != _NO_VARIABLE]) for slot in slots)
    return {_text(slot): tuple(map(_text, names)) for slot, names in named if names}


def _variable(type_: Any) -> Variable:
    is_array = type_.type == schema.TENSOR_ARRAY
    described = type_.tensor_array if is_array else type_.lod_tensor
    tensor = described.tensor
    return Variable(dtype_name(tensor.data_type), tuple(tensor.dims), is_array, described.lod_level > 0)


def _by_column(path: Path, body: PaddleBlock, kind: str) -> list[PaddleOp]:
    ops = [op for op in body.ops if op.type == kind]
    columns = {column: op for op in ops if isinstance(column := op.attributes.get("col"), int)}
    if len(columns) < len(ops):
        raise DamagedError(path, f"its {kind} ops do not each have a number of their own")
    return [columns[column] for column in sorted(columns)]


def _text(raw: bytes) -> str:
    return raw.decode(errors="replace")
