"""Attention, tile by tile."""

from oarlock.backends import fields
from oarlock.backends.cpu import library
from oarlock.backends.cpu.launchers import base
from oarlock.backends.cpu.launchers.base import LAUNCHERS
from oarlock.ops.attention import Attention
from oarlock.planning.launching import Kernels
from oarlock.program.graph import Op

_MAX_HEAD_SIZE = 1024  # A chunk of keys and one of values must fit the workspace.


def _has_kernel(op: Op) -> bool:
    sizes = op.inputs[0].shape[-1], op.inputs[2].shape[-1]
    return base.all_float32(op) and all(isinstance(size, int) and size <= _MAX_HEAD_SIZE for size in sizes)


@LAUNCHERS.register(Attention, when=_has_kernel)
def _attention(kernels: Kernels, op: Op, attention: Attention) -> None:
    scores = attention.scores([value.type for value in op.inputs])
    *batch, rows, length = scores
    depth, width, last = op.inputs[0].shape[-1], op.output.shape[-1], len(scores) - 1
    queries = fields.read_rows(kernels, op.inputs[0]).broadcast((*batch, rows, depth))
    keys = kernels.read(op.inputs[1]).broadcast((*batch, depth, length))
    values = kernels.read(op.inputs[2]).broadcast((*batch, length, width))
    biases = [
        (fields.read_rows(kernels, bias) if bias.rank else kernels.read(bias)).broadcast(scores)
        for bias in op.inputs[3:]
    ]
    # In the queries' order, the heads of a token lie together, which is how the next product wants them.
    order = (*(axis for axis in queries.layout.likely_order() if axis != last), last)
    views = [kernels.write(op.output, order, "pitched"), queries, keys, values, *biases]
    shape, tensors = base.walk(views, range(len(batch)))
    matrices = [
        {"batch": tensor, "row_stride": view.strides[-2], "column_stride": view.strides[-1]}
        for tensor, view in zip(tensors, views, strict=True)
    ]
    arguments = dict(zip(("output", "queries", "keys", "values"), matrices, strict=False)) | {
        "shape": shape,
        "biases": matrices[4:],
        "bias_count": len(biases),
        "rows": rows,
        "depth": depth,
        "length": length,
        "width": width,
        "scale": float(attention.scale),
    }
    library.launch(kernels, "attention", "AttentionArguments", arguments)
