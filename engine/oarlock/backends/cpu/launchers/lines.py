"""Ops that work along an axis: reductions, softmax and layer norm."""

from typing import Any

from oarlock.backends import fields
from oarlock.backends.cpu import library
from oarlock.backends.cpu.launchers import base
from oarlock.backends.cpu.launchers.base import LAUNCHERS
from oarlock.backends.cpu.launchers.elementwise import copy, output_order
from oarlock.ops.normalization import AddLayerNorm, LayerNorm
from oarlock.ops.reduction import Likeliest, Reduce, Softmax
from oarlock.planning.launching import Kernels, View
from oarlock.program.graph import Op
from oarlock.program.layout import row_major
from oarlock.program.values import FLOAT32

_COMBINATIONS = {"sum": "add", "mean": "add", "prod": "mul", "min": "min", "max": "max"}


def _along(kernels: Kernels, name: str, source: View, output: View, axis: int, **others: Any) -> None:
    shape, tensors = base.walk([output, source], (a for a in source.layout.likely_order() if a != axis))
    arguments = {
        "shape": shape,
        "output": tensors[0],
        "input": tensors[1],
        "length": source.shape[axis],
        "input_step": source.strides[axis],
        "output_step": 0 if output.shape[axis] == 1 else output.strides[axis],
    }
    library.launch(kernels, name, "LinesArguments", arguments | others)


def _can_reduce(op: Op) -> bool:
    assert isinstance(op.operator, Reduce)
    kinds = {"float32": _COMBINATIONS, "bool": ("min", "max")} | dict.fromkeys(
        ("int32", "int64"), ("sum", "min", "max")
    )
    return op.operator.kind in kinds.get(op.output.dtype.name, ())


@LAUNCHERS.register(Reduce, when=_can_reduce)
def _reduce(kernels: Kernels, op: Op, operator: Reduce) -> None:
    """One axis at a time, the innermost first. A picture's rows are then summed apart, by whichever thread has them."""
    source, output = kernels.read(op.inputs[0]), kernels.write(op.output, fit="any")
    order = source.layout.likely_order()
    axes = [axis for axis in reversed(order) if axis in operator.axes and source.shape[axis] != 1]
    if not axes:
        copy(kernels, source, output)
    for axis in axes:
        shape = (*source.shape[:axis], 1, *source.shape[axis + 1 :])
        target = output if axis == axes[-1] else fields.scratch(kernels, shape, source.dtype, order)
        operation = library.enumerator(_COMBINATIONS[operator.kind])
        _along(kernels, "reduce", source, target, axis, operation=operation, averages=int(operator.kind == "mean"))
        source = target


@LAUNCHERS.register(Softmax, when=base.all_float32)
def _softmax(kernels: Kernels, op: Op, operator: Softmax) -> None:
    source = kernels.read(op.inputs[0])
    _along(kernels, "softmax", source, kernels.write(op.output, output_order(kernels, op, [source])), operator.axis)


@LAUNCHERS.register(Likeliest, when=lambda op: op.inputs[0].dtype == FLOAT32)
def _likeliest(kernels: Kernels, op: Op, operator: Likeliest) -> None:
    source, axis = kernels.read(op.inputs[0]), operator.axis
    outputs = [kernels.write(value, fit="any") for value in op.outputs]
    shape, tensors = base.walk([source, *outputs], (each for each in source.layout.likely_order() if each != axis))
    arguments = {"shape": shape, "length": source.shape[axis], "input_step": source.strides[axis]}
    arguments.update(zip(("input", "indices", "probabilities"), tensors, strict=True))
    library.launch(kernels, "likeliest", "LikeliestArguments", arguments)


@LAUNCHERS.register(LayerNorm, when=base.all_float32)
def _layer_norm(kernels: Kernels, op: Op, operator: LayerNorm) -> None:
    source, scale, bias = (fields.read_rows(kernels, value) for value in op.inputs)
    output = kernels.write(op.output, tuple(range(op.output.rank)), "pitched")
    vectors = {"scale": scale.address, "bias": bias.address}
    _along(kernels, "layer_norm", source, output, op.output.rank - 1, epsilon=float(operator.epsilon), **vectors)


@LAUNCHERS.register(AddLayerNorm, when=base.all_float32)
def _add_layer_norm(kernels: Kernels, op: Op, operator: AddLayerNorm) -> None:
    source, scale, bias, addend = (fields.read_rows(kernels, value) for value in op.inputs)
    order = row_major(len(source.shape))
    output, total = (kernels.write(value, order, "pitched") for value in op.outputs)
    shape, tensors = base.walk([output, total, source, addend], order[:-1])
    arguments = dict(zip(("output", "sum", "input", "addend"), tensors, strict=True)) | {
        "shape": shape,
        "length": source.shape[-1],
        "scale": scale.address,
        "bias": bias.address,
        "epsilon": float(operator.epsilon),
    }
    library.launch(kernels, "add_layer_norm", "AddLayerNormArguments", arguments)
