"""The generic kernels: copies, casts, functions of broadcast tensors, gathers, ranges and lists of sizes."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from oarlock.backends.cuda.launchers.base import (
    REALS,
    Axis,
    Chip,
    Fields,
    Target,
    enumerator,
    is_real,
    launches,
    merged_axes,
    operand,
    space,
)
from oarlock.ops.creation import Range
from oarlock.ops.elementwise import Binary, Cast, Unary, Where
from oarlock.ops.epilogue import ACTIVATIONS
from oarlock.ops.indexing import Gather
from oarlock.planning.launching import Kernels, View
from oarlock.program.builder import Sizes
from oarlock.program.graph import Op
from oarlock.program.layout import Layout, row_major
from oarlock.program.sizes import Shape, ceildiv, product
from oarlock.program.values import DType

_MOST_NUMBERS = 16
_SHARED = {"add", "sub", "mul", "div", "min", "max", "abs", "and", "or", "xor", "equal", "not_equal"}
_SHARED |= {"less", "less_equal", "greater", "greater_equal"}
_FOR_INTEGERS = _SHARED | {"floordiv", "mod"}
_SLOW = {"floordiv", "mod", "pow", "sin", "cos"}
_FOR_FLOATS = _SHARED | _SLOW | ACTIVATIONS | {"affine", "erf", "exp", "log", "sqrt", "floor", "ceil"}


def is_integer(dtype: DType) -> bool:
    return dtype.kind in "biu" and enumerator(dtype.name) is not None


def function_of(operator: Unary) -> tuple[int | None, float, float]:
    """Its number, alpha and beta."""
    alpha, beta = (1 / 6, 0.5) if operator.kind == "hard_swish" else (operator.a, operator.b)
    return enumerator(operator.kind), alpha, beta


def _has_function(op: Op) -> bool:
    assert isinstance(op.operator, Unary | Binary)
    if all(value.dtype in REALS for value in op.inputs):
        return op.operator.kind in _FOR_FLOATS
    return all(is_integer(value.dtype) for value in op.inputs) and op.operator.kind in _FOR_INTEGERS


def _moves_whole_words(op: Op) -> bool:
    return op.output.dtype.itemsize <= 8


@launches(Unary, Binary, when=_has_function)
def apply(target: Target, op: Op, operator: Unary | Binary) -> None:
    inputs = [target.kernels.read(value) for value in op.inputs]
    fields: Fields = {"function": enumerator(operator.kind)}
    if isinstance(operator, Unary):
        fields = dict(zip(("function", "alpha", "beta"), function_of(operator), strict=True))
    slow = operator.kind in _SLOW and is_real(op)
    _map(target, target.kernels.write(op.output, fit="pitched"), inputs, fields, "map_floats_slowly" if slow else None)


def _can_cast(op: Op) -> bool:
    source = op.inputs[0].dtype
    return (source in REALS or is_integer(source)) and enumerator(op.output.dtype.name) is not None


@launches(Cast, when=_can_cast)
def cast(target: Target, op: Op, operator: Cast) -> None:
    source = target.kernels.read(op.inputs[0])
    _map(target, target.kernels.write(op.output, fit="pitched"), [source], {})


@launches(Where, when=_moves_whole_words)
def where(target: Target, op: Op, operator: Where) -> None:
    condition, x, y = (_as_integers(target.kernels.read(value)) for value in op.inputs)
    output = _as_integers(target.kernels.write(op.output, fit="pitched"))
    _map(target, output, [x, y, condition], {})


def copy(chip: Chip, kernels: Kernels, source: View, destination: View) -> None:
    if source.dtype not in REALS:
        source, destination = _as_integers(source), _as_integers(destination)
    _map(Target(chip, kernels), destination, [source], {})


@launches(Gather, when=_moves_whole_words)
def gather(target: Target, op: Op, operator: Gather) -> None:
    source, indices = (target.kernels.read(value) for value in op.inputs)
    output, axis = target.kernels.write(op.output, fit="pitched"), operator.axis
    before, after = source.strides[:axis], source.strides[axis + 1 :]

    def over_output(*parts: Shape) -> Layout:
        return Layout(output.shape, sum(parts, ()))

    layouts = [
        output.layout,
        over_output(before, (0,) * len(indices.shape), after),
        over_output((0,) * len(before), indices.strides, (0,) * len(after)),
    ]
    axes = merged_axes(layouts, output.layout.likely_order())
    sizes, operands = space(axes, [_as_integers(output), _as_integers(source), indices])
    fields = dict(zip(("output", "source", "indices"), operands, strict=True))
    choices = {"choices": source.shape[axis], "choice_stride": source.strides[axis]}
    target.launch(
        "gather", {"space": sizes, **fields, **choices, "status": target.kernels.status}, product(output.shape)
    )


@launches(Range, when=lambda op: enumerator(op.output.dtype.name) is not None)
def count(target: Target, op: Op, operator: Range) -> None:
    output = operand(target.kernels.write(op.output))
    target.launch("range", {"count": operator.count, "output": output}, operator.count)


def _is_short_list(op: Op) -> bool:
    assert isinstance(op.operator, Sizes)
    return len(op.operator.elements) <= _MOST_NUMBERS and enumerator(op.output.dtype.name) is not None


@launches(Sizes, when=_is_short_list)
def write_numbers(target: Target, op: Op, operator: Sizes) -> None:
    """InferShape has done the arithmetic, and the results travel as the launch's arguments."""
    output, numbers = operand(target.kernels.write(op.output, row_major(op.output.rank))), operator.elements
    target.launch("write_numbers", {"count": len(numbers), "numbers": numbers, "output": output}, len(numbers))


def _as_integers(view: View) -> View:
    return replace(view, dtype=np.dtype(f"i{view.dtype.itemsize}"))


def _map(target: Target, output: View, inputs: Sequence[View], fields: Fields, kernel: str | None = None) -> None:
    layouts = [output.layout, *(view.layout.broadcast(output.shape) for view in inputs)]
    inner, *others = merged_axes(layouts, output.layout.likely_order())
    # In a transposition, a thread writes along the output's innermost axis and its neighbours read along the input's.
    across = [axis for axis in others if axis.strides[1] == 1 and inner.strides[1] not in (0, 1)][:1]
    axes = [*across, Axis(ceildiv(inner.size, 4), inner.strides), *(axis for axis in others if axis not in across)]
    sizes, operands = space(axes, [output, *inputs])
    fields = {"space": sizes, "quad_axis": len(across), "quad_length": inner.size, "operands": operands, **fields}
    if inputs[0].dtype not in REALS:
        kernel, fields = "map_integers", {**fields, "status": target.kernels.status}
    target.launch(kernel or "map_floats", fields, product(axis.size for axis in axes))
