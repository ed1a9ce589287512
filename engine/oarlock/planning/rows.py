"""Proves that requests can be stacked along the first axis without changing each other's answers."""

from oarlock.ops.convolution import Conv, ConvTranspose
from oarlock.ops.elementwise import Binary, Cast, Unary, Where
from oarlock.ops.indexing import Gather
from oarlock.ops.linear import MatMul
from oarlock.ops.movement import Checked, Concat, Expand, Reshape, Slice, Squeeze, Transpose
from oarlock.ops.normalization import BatchNorm, LayerNorm
from oarlock.ops.pooling import AdaptivePool, Pool
from oarlock.ops.reduction import Reduce, Softmax
from oarlock.ops.resize import Resize
from oarlock.program.builder import is_dynamic
from oarlock.program.evaluation import Evaluator
from oarlock.program.graph import Op, Program
from oarlock.program.sizes import Size, Symbol, product, symbols_in
from oarlock.program.values import Value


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
        if is_dynamic(op) or len(op.outputs) != 1:
            return False
        found = [axis for axis, size in enumerate(op.output.shape) if not batch.isdisjoint(symbols_in([size]))]
        if len(found) != 1 or not _is_batch_size(op.output.shape[found[0]], batch):
            return False
        axes[op.output] = found[0]
        if not _keeps_rows_apart(op, axes):
            return False
    return all(axes.get(value) == 0 for value in body.results)


def _is_batch_size(size: Size, batch: frozenset[Symbol]) -> bool:
    evaluate = Evaluator([size])
    return batch.issuperset(evaluate.symbols) and all(evaluate(dict.fromkeys(batch, n)) == (n,) for n in (1, 2, 1009))


def _keeps_rows_apart(op: Op, axes: dict[Value, int]) -> bool:
    output, batched = op.output, [value for value in op.inputs if value in axes]
    x = op.inputs[0] if op.inputs else None
    aligned = all(value.rank - axes[value] == output.rank - axes[output] for value in batched)
    match op.operator:
        case Unary() | Binary() | Where() | Cast() | Expand():
            return aligned
        case Transpose() | Squeeze():
            return True
        case Checked(condition=condition):
            return symbols_in([condition]).isdisjoint(symbols_in([output.shape[axes[output]]]))
        case Conv() | ConvTranspose() | BatchNorm() | Pool() | AdaptivePool() | Resize():
            return batched == [x] and axes[output] == 0 and aligned
        case LayerNorm():
            return batched == [x] and axes[output] != output.rank - 1
        case MatMul():
            y = op.inputs[1]
            return aligned and axes[output] < output.rank - (2 if y in axes else 1)
        case Softmax(axis=axis) | Slice(axis=axis) | Concat(axis=axis):
            return aligned and axes[output] != axis and not (op.needs & symbols_in([output.shape[axes[output]]]))
        case Reduce():
            return aligned
        case Gather(axis=axis) if x:
            return len(batched) == 1 and axes.get(x) != axis
        case Reshape() if x in axes:
            return product(x.shape[: axes[x]]) == product(output.shape[: axes[output]])
    return False
