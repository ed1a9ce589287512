"""Branches, loops, and the ops that only pass values around. `structure` has already made their flow explicit."""

from collections.abc import Sequence

from oarlock.errors import ModelError
from oarlock.formats.lowering import Node, lowers
from oarlock.formats.lowering.block import BlockedError, check_supported, lower_block
from oarlock.formats.lowering.namespace import Namespace
from oarlock.formats.lowering.structure import OUTER
from oarlock.formats.records import PaddleBlock
from oarlock.ops import control
from oarlock.ops.elementwise import Binary, Cast
from oarlock.ops.movement import Reshape
from oarlock.program.builder import Builder
from oarlock.program.values import BOOL, FLOAT32, Value, constant


@lowers("conditional_block", inputs="Cond", outputs="", arrays=True)
@lowers(pir="if", inputs="Cond", outputs="", arrays=True)
def branch(op: Node) -> None:
    if not op.flag("is_scalar_condition", default=True):
        raise ModelError("its condition must be one value; fluid's IfElse, which splits a batch, is not supported")
    condition, (if_true, if_false) = _condition(op, op.input("Cond")), _blocks(op, 2)
    results, changed = _own_outputs(op), op.record.outputs[OUTER]
    # dy2static gives a result for each variable that either side assigns, wanted or not.
    kept = [index for index, name in enumerate(results) if name in op.namespace.shared.live]

    def side(block: PaddleBlock) -> control.Branch:
        def build(builder: Builder) -> list[Value]:
            if len(block.results) != len(results):
                raise ModelError(f"a branch gives {len(block.results)} results instead of {len(results)}")
            namespace = _lower_nested(op, builder, block, {})
            values = [_current(namespace, name) for name in (*(block.results[index] for index in kept), *changed)]
            check_supported(namespace, values)
            return values

        return build

    values = control.branch(op.builder, condition, side(if_true), side(if_false))
    _bind(op, [*(results[index] for index in kept), *changed], values)


@lowers("while", inputs="Condition", outputs="", arrays=True)
@lowers(pir="while", inputs="Condition", outputs="", arrays=True)
def loop(op: Node) -> None:
    (block,), live = _blocks(op, 1), op.namespace.shared.live
    initial = [name for slot, names in op.record.inputs.items() if slot not in ("Condition", OUTER) for name in names]
    finals, changed = _own_outputs(op), op.record.outputs[OUTER]
    if not len(initial) == len(block.arguments) == len(block.results) - 1 == len(finals):
        raise ModelError("its body does not take and give one value for each that it carries")
    kept = [index for index, name in enumerate(finals) if name in live or block.arguments[index] in live]
    # In ProgramDesc the condition is one of the outer variables. In PIR the body has no name for the old one.
    condition = block.results[0] if block.results[0] in changed else ""
    others = [name for name in changed if name != condition]
    starts = [_current(op.namespace, name) for name in (*_pick(initial, kept), *others)]
    arguments = [condition, *_pick(block.arguments, kept), *others]
    step = _Step(op, block, arguments, [block.results[0], *_pick(block.results[1:], kept), *others])
    values = control.loop(op.builder, [_condition(op, op.input("Condition")), *starts], step)
    step.check_supported()
    _bind(op, [condition, *_pick(finals, kept), *others], values)


@lowers("recurrent", inputs="inputs", outputs="")
def recurrent(op: Node) -> None:
    (block,), changed = _blocks(op, 1), op.record.outputs[OUTER]
    states, sequences, outputs = op.inputs("initial_states"), op.inputs("inputs"), op.record.outputs.get("outputs", ())
    if len(block.arguments) != len(states) + len(sequences) or len(block.results) != len(states) + len(outputs):
        raise ModelError("its states, ex_states and initial_states differ in number")
    step = _Step(op, block, [*changed, *block.arguments], [*changed, *block.results])
    starts = [*(_current(op.namespace, name) for name in changed), *states]
    values = control.scan(op.builder, starts, sequences, step, reverse=op.flag("reverse"))
    step.check_supported()
    _bind(op, [*changed, *outputs], [*values[: len(changed)], *values[len(starts) :]])


@lowers("select_input", pir="select_input", inputs="Mask", arrays=True)
def select_input(op: Node) -> Value:
    names = (name for slot, names in op.record.inputs.items() if slot != "Mask" for name in names)
    mask, choices = op.input("Mask"), [_current(op.namespace, name) for name in names]
    if not choices:
        raise ModelError("it has nothing to select from")

    def choose(others: Value, index: int) -> Value:
        is_chosen = _condition(op, op.emit(Binary("equal"), mask, constant(index, mask.dtype)))
        return control.branch(op.builder, is_chosen, lambda _: [choices[index]], lambda _: [others])[0]

    chosen = choices[0]
    for index in range(1, len(choices)):
        chosen = choose(chosen, index)
    return chosen


@lowers("select_output", arrays=True)
def select_output(op: Node) -> list[Value]:
    """Paddle leaves all but one output unwritten, so nothing can rely on what the others hold."""
    return [op.input()] * op.output_count()


@lowers("rnn_memory_helper")
@lowers("print", pir="print", inputs="In")
@lowers(pir="assign_out_", arrays=True)
def pass_on(op: Node) -> Value:
    return op.input("In" if op.type == "print" else "X")


@lowers("assert", pir="assert", outputs="", arrays=True)
def ignore(op: Node) -> None:
    """Paddle too prunes an assertion, since no output depends on it."""


@lowers(pir="builtin.combine", inputs="", arrays=True)
def combine(op: Node) -> list[Value]:
    return [op.input(slot) for slot in op.record.inputs]


@lowers(pir="builtin.split", outputs="", arrays=True)
def split_list(op: Node) -> None:
    if len(values := op.inputs()) != len(op.record.writes):
        raise ModelError(f"it takes a list of {len(values)} tensors apart into {len(op.record.writes)}")
    _bind(op, op.record.writes, values)


@lowers(pir="builtin.slice", arrays=True)
def pick_from_list(op: Node) -> Value:
    if not 0 <= (index := op.integer("index")) < len(values := op.inputs()):
        raise ModelError(f"a list of {len(values)} tensors has no tensor {index}")
    return values[index]


class _Step:
    """Builds a loop's body. An early attempt has placeholders for arguments and may fail; only the last one counts."""

    def __init__(self, op: Node, block: PaddleBlock, arguments: list[str], results: list[str]) -> None:
        self._op, self._block, self._arguments, self._results = op, block, arguments, results
        self._failure: BlockedError | None = None

    def __call__(self, builder: Builder, arguments: Sequence[Value]) -> list[Value]:
        namespace = _lower_nested(self._op, builder, self._block, dict(zip(self._arguments, arguments, strict=True)))
        values = [namespace.value(name) for name in self._results]
        try:
            self._failure = None
            check_supported(namespace, values)
        except BlockedError as failure:
            self._failure = failure
        # The result of an unsupported op has no real type, so the carried value keeps the one that it had.
        unsupported = namespace.shared.unsupported
        carried = [old if new in unsupported else new for old, new in zip(arguments, values, strict=False)]
        return carried + values[len(carried) :]

    def check_supported(self) -> None:
        if self._failure:
            raise self._failure


def _lower_nested(op: Node, builder: Builder, block: PaddleBlock, arguments: dict[str, Value]) -> Namespace:
    namespace, origin = op.namespace.nested(builder, block), builder.origin
    for name, value in arguments.items():
        namespace.bind(name, value)
    lower_block(namespace, block)
    builder.origin = origin
    return namespace


def _blocks(op: Node, count: int) -> tuple[PaddleBlock, ...]:
    if len(op.record.blocks) != count:
        raise ModelError(f"it has {len(op.record.blocks)} blocks instead of {count}")
    return op.record.blocks


def _own_outputs(op: Node) -> list[str]:
    return [name for slot, names in op.record.outputs.items() if slot != OUTER for name in names]


def _condition(op: Node, value: Value) -> Value:
    """A boolean. The reshape checks that it has one element."""
    if value.type.is_array:
        raise ModelError("its condition is a tensor array")
    value = value if value.type.count == 1 else op.emit(Reshape(()), value)
    return value if value.dtype == BOOL else op.emit(Cast(BOOL), value)


def _current(namespace: Namespace, name: str) -> Value:
    """A variable that only a block writes has no value before it, nor on the other side of a branch."""
    return namespace.value(name) if namespace.is_bound(name) else constant(0, FLOAT32)


def _pick(names: Sequence[str], indices: Sequence[int]) -> list[str]:
    return [names[index] for index in indices]


def _bind(op: Node, names: Sequence[str], values: Sequence[Value]) -> None:
    for name, value in zip(names, values, strict=True):
        op.namespace.bind(name, value)
