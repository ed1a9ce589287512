"""Matrix products. One with constant weights is a pointwise convolution of a picture of one row."""

from oarlock.backends import fields
from oarlock.backends.cpu import library, packing
from oarlock.backends.cpu.launchers import base
from oarlock.backends.cpu.launchers.base import LAUNCHERS
from oarlock.backends.cpu.launchers.convolution import MAX_DEPTH, product_kernel
from oarlock.backends.fields import Fields
from oarlock.ops.linear import MatMul
from oarlock.planning.launching import Kernels, View
from oarlock.program.graph import Op
from oarlock.program.layout import row_major
from oarlock.program.sizes import ceildiv, product
from oarlock.program.values import FLOAT32, Value


def _has_weights(op: Op) -> bool:
    weights = op.inputs[1].data
    is_matrix = weights is not None and weights.ndim == 2 and weights.size > 0 and len(weights) <= MAX_DEPTH
    return is_matrix and base.all_float32(op)


@LAUNCHERS.register(MatMul, when=_has_weights)
def _with_weights(kernels: Kernels, op: Op, operator: MatMul) -> None:
    weights = op.inputs[1].data
    assert weights is not None
    name = product_kernel(operator, *weights.shape)
    order, rows = row_major(op.output.rank), product(op.output.shape[:-1])

    def row(view: View) -> Fields:
        return {"data": view.address, "pixel_stride": view.layout.pitch(order)}

    residual = row(kernels.read(op.inputs[-1], order, "pitched")) if operator.epilogue.residual else None
    arguments = base.picture_sizes((1, 1, rows), (1, 1, rows)) | {
        "input": row(kernels.read(op.inputs[0], order, "pitched")),
        "output": row(kernels.write(op.output, order, "pitched")),
        "groups": 1,
        "input_channel_stride": 1,
        "input_channels": weights.shape[0],
        "output_channels": weights.shape[1],
        "window": fields.window(),
        "weights": kernels.constant(packing.product_weights(name, weights)),
        "epilogue": fields.epilogue(kernels, operator.epilogue, residual),
    }
    library.launch(kernels, name, "ConvArguments", arguments)


@LAUNCHERS.register(MatMul, when=base.all_float32)
def _of_two_tensors(kernels: Kernels, op: Op, operator: MatMul) -> None:
    *batch, rows, columns = op.output.shape
    depth, epilogue = op.inputs[0].shape[-1], operator.epilogue

    def in_batch(value: Value, view: View) -> View:
        return view.broadcast((*batch, *value.shape[-2:]))

    a = in_batch(op.inputs[0], fields.read_rows(kernels, op.inputs[0]))
    b = in_batch(op.inputs[1], kernels.read(op.inputs[1]))
    output = kernels.write(op.output, row_major(op.output.rank), "pitched")
    residual = fields.read_rows(kernels, op.inputs[-1]) if epilogue.residual else output
    shape, tensors = base.walk([output, a, b, residual], range(len(batch)))
    padded_columns = ceildiv(columns, packing.lanes()) * packing.lanes()
    arguments = dict(zip(("output", "a", "b", "residual"), tensors, strict=True)) | {
        "shape": shape,
        "rows": rows,
        "depth": depth,
        "columns": columns,
        "output_stride": output.strides[-2],
        "a_stride": a.strides[-2],
        "b_row_stride": b.strides[-2],
        "b_column_stride": b.strides[-1],
        "packed": kernels.scratch(product((*batch, depth, padded_columns, FLOAT32.itemsize))),
        "epilogue": fields.epilogue(
            kernels, epilogue, {"data": residual.address, "pixel_stride": residual.strides[-2]}
        ),
    }
    library.launch(kernels, "matmul", "MatMulArguments", arguments)
