"""Makes a loop's step cheap: one segment if it can be, with no work that it need not repeat."""

from collections.abc import Callable, Container, Sequence
from dataclasses import replace

from oarlock.ops.control import If, While, carried_count, doubtful_values
from oarlock.ops.elementwise import Binary, Cast, Unary, Where
from oarlock.ops.epilogue import Weighted
from oarlock.ops.movement import Concat, Reshape, Transpose
from oarlock.passes.prune import prune
from oarlock.program.builder import is_dynamic, make_op
from oarlock.program.graph import Block, Op, Origin, Program
from oarlock.program.layout import Order
from oarlock.program.operator import Alias
from oarlock.program.sizes import symbols_in
from oarlock.program.values import BOOL, Type, Value

# A branch whose tensors have no more elements than this costs less to compute than to decide on.
_SMALL = 64

_Change = Callable[[Op, Container[Value]], list[Op]]
"""Takes a loop and the values whose types are in doubt, and gives the ops that stand in the loop's place."""


def simplify_loops(program: Program) -> Program:
    for change in (_select_instead_of_branching, _hoist_invariants, _merge_equal_results):
        program = _change_loops(program, change)
    return program


def grow_along_first_axis(program: Program) -> Program:
    """Carry a value that each step appends to with that axis first, so that the planner can append in place."""
    return _change_loops(program, _put_growing_axes_first)


def _change_loops(program: Program, change: _Change) -> Program:
    if not any(map(carried_count, program.body.walk())):
        return program
    doubtful = doubtful_values(program.body)

    def change_block(block: Block) -> Block:
        ops = (new for op in block.ops for new in (change(op, doubtful) if carried_count(op) else [op]))
        return replace(block, ops=tuple(ops))

    return prune(program.rewrite(change_block))


def _with_step(loop: Op, ops: Sequence[Op]) -> Op:
    return replace(loop, blocks=(replace(loop.blocks[0], ops=tuple(ops)),))


def _runs_at_least_once(loop: Op) -> bool:
    return isinstance(loop.operator, While) and loop.inputs[0].data is not None and bool(loop.inputs[0].data.all())


def _cannot_fail(op: Op, doubtful: Container[Value]) -> bool:
    """Whether it is harmless to run the op where the program would not have, once its guards hold."""
    operator = op.operator
    divides_integers = (
        isinstance(operator, Binary)
        and operator.kind in ("div", "floordiv", "mod", "pow")
        and op.output.dtype.kind != "f"
    )
    is_arithmetic = isinstance(operator, Alias | Unary | Binary | Cast | Where | Weighted) and not divides_integers
    return is_arithmetic and not is_dynamic(op) and not any(value in doubtful for value in op.inputs)


def _select_instead_of_branching(loop: Op, doubtful: Container[Value]) -> list[Op]:
    """Paddle writes `break` as a branch that sets a flag, which would end the step's segment."""

    def is_small(value: Value) -> bool:
        return isinstance(count := value.type.count, int) and count <= _SMALL and not value.type.is_array

    def flattened(op: Op) -> list[Op]:
        if not isinstance(op.operator, If) or op.inputs[0].dtype != BOOL or op.inputs[0].type.count != 1:
            return [op]
        inner = [each for block in op.blocks for each in block.ops]
        choices = list(zip(op.outputs, *(block.results for block in op.blocks), strict=True))
        if (
            any(value in doubtful for value in (*op.inputs, *op.outputs))
            or not all(_cannot_fail(each, doubtful) and not each.guards and is_small(each.output) for each in inner)
            or not all(is_small(output) and output.type == a.type == b.type for output, a, b in choices)
        ):
            return [op]
        condition = make_op(Reshape(()), op.inputs, op.origin)
        selections = (make_op(Where(), [condition.output, a, b], op.origin, [output]) for output, a, b in choices)
        return [*inner, condition, *selections]

    return [_with_step(loop, [new for op in loop.blocks[0].ops for new in flattened(op)])]


def _hoist_invariants(loop: Op, doubtful: Container[Value]) -> list[Op]:
    """A view moves out only with an op that reads it: on its own it costs nothing, and outside it might be copied."""
    (step,) = loop.blocks
    varying, local = set(step.parameters), {*step.symbols, *(symbol for op in step.ops for symbol in op.symbols)}
    invariant = []
    for op in step.ops:
        symbols = op.needs.union(*(guard.symbols for guard in op.guards), *(symbols_in(x.shape) for x in op.outputs))
        may_move = _cannot_fail(op, doubtful) and (not op.guards or _runs_at_least_once(loop))
        if may_move and varying.isdisjoint(op.inputs) and local.isdisjoint(symbols):
            invariant.append(op)
        else:
            varying.update(op.outputs)
    hoisted: dict[Op, None] = {}
    read: set[Value] = set()
    for op in reversed(invariant):
        if not isinstance(op.operator, Alias) or op.output in read:
            hoisted[op] = None
            read.update(op.inputs)
    return [*reversed(hoisted), _with_step(loop, [op for op in step.ops if op not in hoisted])]


def _merge_equal_results(loop: Op, doubtful: Container[Value]) -> list[Op]:
    """Paddle 2 carries a variable that is updated in place under two names, and reads only one of them."""
    (step,) = loop.blocks
    if step.symbols or not _runs_at_least_once(loop):
        return [loop]
    pairs = zip(step.parameters, step.results, loop.outputs, strict=True)
    kept = {result: output for parameter, result, output in pairs if step.uses[parameter] and output not in doubtful}
    outputs, aliases = list(loop.outputs), []
    for index, (parameter, result, output) in enumerate(zip(step.parameters, step.results, loop.outputs, strict=True)):
        twin = kept.get(result)
        if twin and not step.uses[parameter] and twin.type == output.type and not output.type.is_array:
            outputs[index] = Value(output.type)
            aliases.append(Op(Transpose(tuple(range(output.rank))), (twin,), (output,), loop.origin))
    return [replace(loop, outputs=tuple(outputs)), *aliases]


def _put_growing_axes_first(loop: Op, doubtful: Container[Value]) -> list[Op]:
    """The old values remain, as transposed views of the new ones."""
    (step,) = loop.blocks
    inputs, outputs, parameters, results = map(list, (loop.inputs, loop.outputs, step.parameters, step.results))
    before: list[Op] = []
    after: list[Op] = []
    opening: list[Op] = []
    replacements: dict[Op, list[Op]] = {}
    for index in range(carried_count(loop)):
        parameter, concat = parameters[index], step.producers.get(results[index])
        if concat is None or not isinstance(concat.operator, Concat) or concat in replacements:
            continue
        if not (axis := concat.operator.axis) or concat.inputs[0] is not parameter or parameter in doubtful:
            continue
        order = (axis, *(each for each in range(parameter.rank) if each != axis))
        before.append(_transposed(inputs[index], order, loop.origin))
        after.append(_transposed_back(outputs[index], order, loop.origin))
        opening.append(_transposed_back(parameter, order, loop.origin))
        parts = [_transposed(part, order, concat.origin) for part in concat.inputs[1:]]
        whole = _transposed_back(concat.output, order, concat.origin)
        inputs[index], outputs[index] = before[-1].output, after[-1].inputs[0]
        parameters[index], results[index] = opening[-1].inputs[0], whole.inputs[0]
        joined = (parameters[index], *(part.output for part in parts))
        replacements[concat] = [*parts, replace(concat, operator=Concat(0), inputs=joined, outputs=whole.inputs), whole]
    ops = (*opening, *(new for op in step.ops for new in replacements.get(op, [op])))
    step = Block(tuple(parameters), ops, tuple(results), step.symbols)
    return [*before, replace(loop, inputs=tuple(inputs), outputs=tuple(outputs), blocks=(step,)), *after]


def _permuted(value: Value, order: Order) -> Value:
    return Value(Type(value.dtype, tuple(value.shape[axis] for axis in order)), value.name)


def _transposed(value: Value, order: Order, origin: Origin) -> Op:
    return Op(Transpose(order), (value,), (_permuted(value, order),), origin)


def _transposed_back(value: Value, order: Order, origin: Origin) -> Op:
    """The op that makes `value` of a new one, whose axes are in this order."""
    return Op(Transpose(tuple(map(order.index, range(len(order))))), (_permuted(value, order),), (value,), origin)
