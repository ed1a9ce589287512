"""The generic kernels: copies, casts, functions of broadcast tensors and chains of them, gathers and ranges."""

import itertools
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from oarlock.backends.cuda.compiler import signatures
from oarlock.backends.cuda.launchers.base import (
    LAUNCHERS,
    REALS,
    enumerator,
    has_enumerator,
    is_real,
    launch,
    launch_blocks,
    operand,
    space,
)
from oarlock.backends.fields import Axis, Fields, function, merged_axes
from oarlock.ops.chain import ElementwiseChain
from oarlock.ops.creation import Range
from oarlock.ops.elementwise import ACTIVATIONS, Binary, Cast, Unary, Where
from oarlock.ops.indexing import Gather, SetAt
from oarlock.ops.quantization import Quantize
from oarlock.planning.launching import Kernels, View
from oarlock.program.builder import Sizes
from oarlock.program.graph import Op
from oarlock.program.layout import Layout, row_major
from oarlock.program.sizes import Shape, Size, ceildiv, maximum, product
from oarlock.program.values import FLOAT32, DType

_MOST_NUMBERS, _MOST_COPIES = 16, 4
_SHARED = {"add", "sub", "mul", "div", "min", "max", "abs", "and", "or", "xor", "equal", "not_equal"}
_SHARED |= {"less", "less_equal", "greater", "greater_equal"}
_FOR_INTEGERS = _SHARED | {"floordiv", "mod"}
_SLOW = {"floordiv", "mod", "pow", "sin", "cos"}
_FOR_FLOATS = _SHARED | _SLOW | ACTIVATIONS | {"affine", "erf", "exp", "log", "sqrt", "floor", "ceil"}


def is_integer(dtype: DType) -> bool:
    return dtype.kind in "biu" and has_enumerator(dtype.name)


def _has_function(op: Op) -> bool:
    assert isinstance(op.operator, Unary | Binary)
    if all(value.dtype in REALS for value in op.inputs):
        return op.operator.kind in _FOR_FLOATS
    return all(is_integer(value.dtype) for value in op.inputs) and op.operator.kind in _FOR_INTEGERS


def _moves_whole_words(op: Op) -> bool:
    return op.output.dtype.itemsize <= 8


def _function(operator: Unary | Binary) -> Fields:
    if isinstance(operator, Binary):
        return {"function": enumerator(operator.kind)}
    return dict(zip(("function", "alpha", "beta"), function(operator), strict=True))


@LAUNCHERS.register(Unary, Binary, when=_has_function)
def apply(kernels: Kernels, op: Op, operator: Unary | Binary) -> None:
    inputs = [kernels.read(value) for value in op.inputs]
    slow = operator.kind in _SLOW and is_real(op)
    _map(
        kernels,
        kernels.write(op.output, fit="pitched"),
        inputs,
        _function(operator),
        "map_floats_slowly" if slow else None,
    )


@LAUNCHERS.register(Quantize, when=lambda op: op.output.dtype == np.float32)
def quantize(kernels: Kernels, op: Op, operator: Quantize) -> None:
    levels = {"low": operator.low, "high": operator.high, "halves_away": int(operator.halves == "away")}
    fields = {"alpha": float(operator.factor), "beta": float(operator.step), **levels}
    source = kernels.read(op.inputs[0])
    _map(kernels, kernels.write(op.output, fit="pitched"), [source], fields, "quantize")


def _can_cast(op: Op) -> bool:
    readable = all(value.dtype in REALS or is_integer(value.dtype) for value in op.inputs)
    return readable and has_enumerator(op.output.dtype.name)


def _can_chain(op: Op) -> bool:
    assert isinstance(op.operator, ElementwiseChain)
    return _can_cast(op) and all(link.operator.kind in _FOR_FLOATS - _SLOW for link in op.operator.links)


@LAUNCHERS.register(ElementwiseChain, when=_can_chain)
def chain(kernels: Kernels, op: Op, operator: ElementwiseChain) -> None:
    inputs = [kernels.read(value) for value in op.inputs]
    fields, threads = _elementwise(kernels.write(op.output, fit="pitched"), inputs)
    links = [
        _function(link.operator)
        | {"operand": 0 if link.operand is None else link.operand + 1, "swapped": int(link.swapped)}
        for link in operator.links
    ]
    launch(kernels, "chain", {"map": fields, "length": len(links), "links": links}, threads)


@LAUNCHERS.register(Cast, when=_can_cast)
def cast(kernels: Kernels, op: Op, operator: Cast) -> None:
    source = kernels.read(op.inputs[0])
    _map(kernels, kernels.write(op.output, fit="pitched"), [source], {})


@LAUNCHERS.register(Where, when=_moves_whole_words)
def where(kernels: Kernels, op: Op, operator: Where) -> None:
    condition, x, y = (_as_integers(kernels.read(value)) for value in op.inputs)
    output = _as_integers(kernels.write(op.output, fit="pitched"))
    _map(kernels, output, [x, y, condition], {})


def copy(kernels: Kernels, source: View, destination: View) -> None:
    if source.dtype not in REALS:
        source, destination = _as_integers(source), _as_integers(destination)
    _map(kernels, destination, [source], {})


def copy_all(kernels: Kernels, pairs: Sequence[tuple[View, View]]) -> None:
    """Copies of floats, such as a concatenation's parts, share launches."""
    shared = [pair for pair in pairs if pair[0].dtype in REALS] if len(pairs) > 1 else []
    for pair in (pair for pair in pairs if pair not in shared):
        copy(kernels, *pair)
    for first in range(0, len(shared), _MOST_COPIES):
        maps, threads = zip(
            *(_elementwise(to, [source]) for source, to in shared[first : first + _MOST_COPIES]), strict=True
        )
        ends = list(itertools.accumulate(ceildiv(each, signatures()["copy_several"].threads) for each in threads))
        launch_blocks(kernels, "copy_several", {"maps": maps, "ends": ends}, ends[-1], FLOAT32)


@LAUNCHERS.register(Gather, when=_moves_whole_words)
def gather(kernels: Kernels, op: Op, operator: Gather) -> None:
    source, indices = (kernels.read(value) for value in op.inputs)
    output, axis = kernels.write(op.output, fit="pitched"), operator.axis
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
    launch(kernels, "gather", {"space": sizes, **fields, **choices, "status": kernels.status}, product(output.shape))


@LAUNCHERS.register(SetAt, when=_moves_whole_words)
def set_at(kernels: Kernels, op: Op, operator: SetAt) -> None:
    index, values = (kernels.read(value) for value in op.inputs[1:])
    target, axis = kernels.update(op), operator.axis
    place = Layout(values.shape, target.strides[:axis] + target.strides[axis + 1 :])
    axes = merged_axes([place, values.layout], place.likely_order())
    sizes, (output, source) = space(axes, [_as_integers(target), _as_integers(values)])
    fields = {"space": sizes, "output": output, "source": source, "indices": operand(index), "status": kernels.status}
    choices = {"choices": target.shape[axis], "choice_stride": target.strides[axis]}
    launch(kernels, "set_at", fields | choices, maximum(product(values.shape), 1))


@LAUNCHERS.register(Range, when=lambda op: has_enumerator(op.output.dtype.name))
def count(kernels: Kernels, op: Op, operator: Range) -> None:
    output = operand(kernels.write(op.output))
    launch(kernels, "range", {"count": operator.count, "output": output}, operator.count)


def _is_short_list(op: Op) -> bool:
    assert isinstance(op.operator, Sizes)
    return len(op.operator.elements) <= _MOST_NUMBERS and has_enumerator(op.output.dtype.name)


@LAUNCHERS.register(Sizes, when=_is_short_list)
def write_numbers(kernels: Kernels, op: Op, operator: Sizes) -> None:
    """InferShape has done the arithmetic, and the results travel as the launch's arguments."""
    output, numbers = operand(kernels.write(op.output, row_major(op.output.rank))), operator.elements
    launch(kernels, "write_numbers", {"count": len(numbers), "numbers": numbers, "output": output}, len(numbers))


def _as_integers(view: View) -> View:
    return replace(view, dtype=np.dtype(f"i{view.dtype.itemsize}"))


def _elementwise(output: View, inputs: Sequence[View]) -> tuple[Fields, Size]:
    """The Elementwise struct but for its function, and the number of threads."""
    layouts = [output.layout, *(view.layout.broadcast(output.shape) for view in inputs)]
    inner, *others = merged_axes(layouts, output.layout.likely_order())
    # In a transposition, a thread writes along the output's innermost axis and its neighbours read along the input's.
    across = [axis for axis in others if axis.strides[1] == 1 and inner.strides[1] not in (0, 1)][:1]
    axes = [*across, Axis(ceildiv(inner.size, 4), inner.strides), *(axis for axis in others if axis not in across)]
    sizes, operands = space(axes, [output, *inputs])
    fields = {"space": sizes, "quad_axis": len(across), "quad_length": inner.size, "operands": operands}
    return fields, product(axis.size for axis in axes)


def _map(kernels: Kernels, output: View, inputs: Sequence[View], more: Fields, kernel: str | None = None) -> None:
    fields, threads = _elementwise(output, inputs)
    if inputs[0].dtype not in REALS:
        kernel, fields["status"] = "map_integers", kernels.status
    launch(kernels, kernel or "map_floats", fields | more, threads)
