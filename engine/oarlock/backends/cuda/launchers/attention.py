"""Attention, in one launch."""

from oarlock.backends.cuda.launchers.base import LAUNCHERS, REALS, divisor, launch_blocks, space
from oarlock.backends.fields import merged_axes
from oarlock.ops.attention import Attention
from oarlock.planning.launching import Kernels
from oarlock.program.graph import Op
from oarlock.program.sizes import ceildiv, high, product
from oarlock.program.values import FLOAT32

_QUERIES_EACH = 64  # For a block.


def _features(op: Op) -> float:
    """The most that a key or a value can have."""
    queries, keys, values = op.inputs[:3]
    return max(min(high(queries.shape[-1]), high(keys.shape[-2])), high(values.shape[-1]))


def _has_kernel(op: Op) -> bool:
    """A decoder's single query would leave all but one of a block's threads idle."""
    dtype = op.output.dtype
    types = all(value.dtype == (dtype if index < 3 else FLOAT32) for index, value in enumerate(op.inputs))
    return types and dtype in REALS and _features(op) <= 64 and op.output.shape[-2] != 1


@LAUNCHERS.register(Attention, when=_has_kernel)
def attention(kernels: Kernels, op: Op, operator: Attention) -> None:
    *batch, query_count, key_count = scores = operator.scores([value.type for value in op.inputs])
    queries, keys, values, *biases = map(kernels.read, op.inputs)
    # Heads that were split from a row go back into one, so the transposition that follows is free.
    order = queries.layout.likely_order() if len(queries.shape) == len(scores) else None
    views = [
        kernels.write(op.output, order, "any"),
        queries.broadcast((*batch, query_count, queries.shape[-1])),
        *(view.broadcast((*batch, *view.shape[-2:])) for view in (keys, values)),
        *(view.broadcast(scores) for view in biases),
    ]
    sizes, operands = space(merged_axes([view.layout for view in views], range(len(batch))), views)
    matrices = [
        {"batch": each, "row_stride": view.strides[-2], "column_stride": view.strides[-1]}
        for each, view in zip(operands, views, strict=True)
    ]
    tiles = ceildiv(query_count, _QUERIES_EACH)
    fields = {
        **dict(zip(("output", "queries", "keys", "values"), matrices, strict=False)),
        "biases": matrices[4:],
        "space": sizes,
        "query_tiles": divisor(tiles),
        "query_count": query_count,
        "key_count": key_count,
        "key_features": queries.shape[-1],
        "value_features": values.shape[-1],
        "scale": float(operator.scale),
    }
    name = "attention_32" if _features(op) <= 32 else "attention_64"
    launch_blocks(kernels, name, fields, product((*batch, tiles)), op.output.dtype)
