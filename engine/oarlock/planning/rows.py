"""Proves that requests can be stacked along the first axis without changing each other's answers."""

from oarlock.program.builder import is_dynamic
from oarlock.program.evaluation import Evaluator
from oarlock.program.graph import Program
from oarlock.program.operator import Rows
from oarlock.program.sizes import Size, Symbol, symbols_in


def rows_are_independent(program: Program) -> bool:
    """True if the batch is one whole axis of every value that it touches, and no op looks along it."""
    body = program.body
    if not body.parameters or any(value.rank == 0 or value.name.endswith(".lod") for value in body.parameters):
        return False
    batch = symbols_in(value.shape[0] for value in body.parameters)
    axes = dict.fromkeys(body.parameters, 0)
    for op in body.ops:
        if not any(value in axes for value in op.reads) and batch.isdisjoint(op.needs):
            continue
        if is_dynamic(op) or len({value.shape for value in op.outputs}) != 1:
            return False
        output = op.outputs[0]
        found = [axis for axis, size in enumerate(output.shape) if not batch.isdisjoint(symbols_in([size]))]
        if len(found) != 1 or not _is_batch_size(output.shape[found[0]], batch):
            return False
        axes |= dict.fromkeys(op.outputs, found[0])
        if not op.operator.keeps_rows_apart(Rows(output, found[0], op.inputs, [*map(axes.get, op.inputs)])):
            return False
    return all(axes.get(value) == 0 for value in body.results)


def _is_batch_size(size: Size, batch: frozenset[Symbol]) -> bool:
    evaluate = Evaluator([size])
    return batch.issuperset(evaluate.symbols) and all(evaluate(dict.fromkeys(batch, n)) == (n,) for n in (1, 2, 1009))
