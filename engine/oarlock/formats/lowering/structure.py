"""Rewrites a program so that each branch and loop says what flows into it and out of it.

Paddle's blocks reach into the enclosing block, and ProgramDesc spreads one `if` over five ops or more. Afterwards, in
both formats, a branch is one op with two blocks that give `results`, and an op with blocks lists under OUTER the
enclosing variables that they read, and those that they write and that are read again.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from oarlock.formats.lowering.registry import find_entry
from oarlock.formats.records import PaddleBlock, PaddleOp

OUTER = "outer variables"

_EMPTY = PaddleBlock((), {})
# What Paddle puts among the parts of one `if`: the negated condition, the mask, and results that are constants.
_HELPERS = ("logical_not", "cast", "fill_constant", "assign_value")


def make_explicit(body: PaddleBlock, outputs: Iterable[str], is_pir: bool) -> tuple[PaddleBlock, Counter[str]]:
    """The rewritten block, and how many times each variable is read."""
    body = body if is_pir else _normalise(body)
    reads = Counter([*_all_reads([body]), *outputs])
    return _annotate(body, reads, is_pir), reads


def written_by(op: PaddleOp, is_pir: bool) -> list[str]:
    """The variables that lowering the op may change. Batch norm's running mean, for one, is not among them."""
    if op.blocks or (entry := find_entry(op.type, is_pir)) is None or not entry.outputs:
        return op.writes
    outputs = entry.respell(op, is_pir).outputs
    return [name for slot in entry.outputs for name in outputs.get(slot, ())]


def _all_reads(blocks: Iterable[PaddleBlock]) -> Iterator[str]:
    for block in blocks:
        yield from block.results
        for op in block.ops:
            yield from op.reads
            yield from _all_reads(op.blocks)


def _annotate(block: PaddleBlock, reads: Counter[str], is_pir: bool) -> PaddleBlock:
    def annotate(op: PaddleOp) -> PaddleOp:
        blocks = tuple(_annotate(inner, reads, is_pir) for inner in op.blocks)
        exposed = dict.fromkeys(name for inner in blocks for name in _exposed_reads(inner, is_pir))
        written = dict.fromkeys(name for inner in blocks for name in _outer_writes(inner, is_pir))
        inside = Counter(_all_reads(op.blocks))
        # Of the variables that dy2static makes a loop assign, most are never read.
        needed = tuple(name for name in written if name in exposed or reads[name] > inside[name])
        inputs = {**op.inputs, OUTER: tuple({**exposed, **dict.fromkeys(needed)})}
        return replace(op, inputs=inputs, outputs={**op.outputs, OUTER: needed}, blocks=blocks)

    return replace(block, ops=tuple(annotate(op) if op.blocks else op for op in block.ops))


def _exposed_reads(block: PaddleBlock, is_pir: bool) -> Iterator[str]:
    """The outer variables that the block reads before it has written them."""
    own = set(block.variables)
    for op in block.ops:
        yield from (name for name in op.reads if name not in own)
        own.update(written_by(op, is_pir))
    yield from (name for name in block.results if name not in own)


def _outer_writes(block: PaddleBlock, is_pir: bool) -> Iterator[str]:
    return (name for op in block.ops for name in written_by(op, is_pir) if name not in block.variables)


def _normalise(block: PaddleBlock) -> PaddleBlock:
    """Give ProgramDesc's ops the form that PIR's have."""
    ops = [_normalise_op(op) for op in block.ops]
    merged: list[PaddleOp] = []
    position = 0
    while position < len(ops):
        if ops[position].type == "conditional_block" and len(ops[position].blocks) == 1:
            negations = {op.writes[0]: op.reads[0] for op in merged[-1:] if _is_unary(op, "logical_not")}
            branch = _Branch(ops[position], negations)
            position += 1
            while position < len(ops) and branch.absorb(ops[position]):
                position += 1
            merged += branch.ops()
        else:
            merged.append(ops[position])
            position += 1
    return replace(block, ops=tuple(merged))


def _normalise_op(op: PaddleOp) -> PaddleOp:
    """Drops Paddle's own lists of a block's variables, which include ones that the block never uses."""
    if op.type == "write_to_array":
        return replace(op, inputs={**op.inputs, "Array": op.outputs.get("Out", ())})
    if len(op.blocks) != 1:
        return op
    block = _normalise(op.blocks[0])
    if op.type == "while":
        condition = op.inputs.get("Condition", ())
        return replace(op, inputs={"Condition": condition}, outputs={}, blocks=(replace(block, results=condition),))
    if op.type == "conditional_block":
        return replace(op, inputs={"Cond": op.inputs.get("Cond", ())}, outputs={}, blocks=(block,))
    if op.type == "recurrent":
        # A step's rows have the names of the whole sequences.
        arguments = (*_names(op, "ex_states"), *op.inputs.get("inputs", ()))
        results = (*_names(op, "states"), *op.outputs.get("outputs", ()))
        return replace(op, blocks=(replace(block, arguments=arguments, results=results),))
    return replace(op, blocks=(block,))


def _names(op: PaddleOp, attribute: str) -> tuple[str, ...]:
    names = op.attributes.get(attribute)
    return tuple(map(str, names)) if isinstance(names, tuple) else ()


def _is_unary(op: PaddleOp, type_: str) -> bool:
    return op.type == type_ and len(op.reads) == len(op.writes) == 1


class _Branch:
    """Gathers a conditional_block, the one for the opposite condition, and the select_input ops that follow them.

    Whatever does not fit that pattern is lowered op by op, which is only slower.
    """

    def __init__(self, first: PaddleOp, negations: dict[str, str]) -> None:
        self._first = first
        self._blocks = {True: first.blocks[0]}
        # Whether each variable is true or false when the first block runs.
        self._truth = dict.fromkeys(first.reads, True) | {negations[n]: False for n in first.reads if n in negations}
        self._helpers: list[PaddleOp] = []
        self._selections: list[tuple[str, str, str]] = []
        self._read, self._written = {*self._truth}, set[str]()
        self._note(first)

    def absorb(self, op: PaddleOp) -> bool:
        if not self._written.isdisjoint(self._truth):
            return False
        if op.type == "conditional_block":
            return self._absorb_opposite(op)
        return self._absorb_selection(op) if op.type == "select_input" else self._absorb_helper(op)

    def ops(self) -> Sequence[PaddleOp]:
        outputs, if_true, if_false = zip(*self._selections, strict=True) if self._selections else ((), (), ())
        blocks = (
            replace(self._blocks[True], results=if_true),
            replace(self._blocks.get(False, _EMPTY), results=if_false),
        )
        return [*self._helpers, replace(self._first, outputs={"Out": outputs}, blocks=blocks)]

    def _absorb_opposite(self, op: PaddleOp) -> bool:
        is_opposite = [self._truth.get(name) for name in op.reads] == [False]
        if not is_opposite or len(op.blocks) != 1 or False in self._blocks or self._selections:
            return False
        self._blocks[False] = op.blocks[0]
        self._note(op)
        return True

    def _absorb_selection(self, op: PaddleOp) -> bool:
        masks, choices = [self._truth.get(name) for name in op.inputs.get("Mask", ())], op.inputs.get("X", ())
        if masks not in ([True], [False]) or len(choices) != 2 or len(op.writes) != 1:
            return False
        if any(output in choices for output, _, _ in self._selections):
            return False
        if_true, if_false = choices[::-1] if masks[0] else choices
        self._selections.append((op.writes[0], if_true, if_false))
        self._note(op)
        return True

    def _absorb_helper(self, op: PaddleOp) -> bool:
        """A helper is moved ahead of the blocks, so it must share no variable that either of them writes."""
        if op.type not in _HELPERS or self._written & {*op.reads, *op.writes} or self._read & {*op.writes}:
            return False
        if (_is_unary(op, "cast") or _is_unary(op, "logical_not")) and op.reads[0] in self._truth:
            self._truth[op.writes[0]] = self._truth[op.reads[0]] == (op.type == "cast")
            self._read.update(op.writes)
        self._helpers.append(op)
        return True

    def _note(self, op: PaddleOp) -> None:
        for each in op.walk():
            self._read.update(each.reads, *(block.results for block in each.blocks))
            self._written.update(each.writes)
