"""Reductions, softmax and its likeliest element, and layer norm.

How many threads share a row follows from its typical length alone, so a row's answer never depends on the others.
"""

from collections.abc import Sequence

from oarlock.backends.cuda.launchers.base import (
    LAUNCHERS,
    REALS,
    enumerator,
    is_real,
    launch,
    operand,
    power_of_two,
    space,
)
from oarlock.backends.cuda.launchers.elementwise import is_integer
from oarlock.backends.fields import Axis, Fields, merged_axes, scratch
from oarlock.ops.normalization import AddLayerNorm, LayerNorm
from oarlock.ops.reduction import Likeliest, Reduce, Softmax
from oarlock.planning.launching import Kernels, View
from oarlock.program.graph import Op
from oarlock.program.layout import Order, row_major
from oarlock.program.sizes import Size, ceildiv, hint, maximum, product
from oarlock.program.values import FLOAT32, INT64

_BLOCK, _WARP = 256, 32
_FEWEST_EACH, _MOST_EACH = 4, 32  # Elements of a row for one thread.
_FUNCTIONS = {"sum": "add", "mean": "add", "prod": "mul", "max": "max", "min": "min"}


def _rows(axes: Sequence[Axis], along: Axis, source: View, output: View) -> tuple[Fields, Size]:
    """The Rows struct, and the number of threads. `axes` number the rows."""
    team, side_by_side = _team(axes, along)
    sizes, operands = space(axes, [source, output])
    fields = dict(zip(("input", "output", "input_step", "output_step"), (*operands, *along.strides), strict=True))
    fields |= {"space": sizes, "length": along.size, "team": team, "side_by_side": int(side_by_side)}
    return fields, team * product(axis.size for axis in axes)


def _team(axes: Sequence[Axis], along: Axis) -> tuple[int, bool]:
    """How many threads share a row, and whether neighbouring rows lie closer together than a row's own elements."""
    side_by_side = 0 < abs(hint(axes[0].strides[0])) < abs(hint(along.strides[0]))
    rows_in_a_warp = min(power_of_two(hint(axes[0].size)), _WARP) if side_by_side else 1
    return min(power_of_two(hint(along.size) // _FEWEST_EACH), _BLOCK // rows_in_a_warp), side_by_side


def _split(source: View, output: View, axes: Sequence[int], order: Order) -> tuple[list[Axis], list[Axis]]:
    """The merged axes that number the rows, and those that run along each."""
    layouts = [source.layout, output.layout.broadcast(source.shape)]
    kept, reduced = [axis for axis in order if axis not in axes], [axis for axis in order if axis in axes]
    return merged_axes(layouts, kept), merged_axes(layouts, reduced)


def _can_reduce(op: Op) -> bool:
    return is_real(op) or (is_integer(op.output.dtype) and getattr(op.operator, "kind", None) != "mean")


@LAUNCHERS.register(Reduce, when=_can_reduce)
def reduce(kernels: Kernels, op: Op, operator: Reduce) -> None:
    (x,) = op.inputs
    source, output = kernels.read(x), kernels.write(op.output, fit="pitched")
    order = source.layout.likely_order()
    if len(_split(source, output, operator.axes, order)[1]) > 1:
        order = (*(axis for axis in order if axis not in operator.axes), *operator.axes)
        source = kernels.read(x, order)
    axes, (along,) = _split(source, output, operator.axes, order)
    function = _FUNCTIONS[operator.kind]
    if x.dtype.kind == "b":
        function = {"max": "add", "min": "mul"}.get(function, function)
    kernel, wide = ("reduce_floats", FLOAT32) if x.dtype in REALS else ("reduce_integers", INT64)
    fields = {"function": enumerator(function), "divisor": along.size if operator.kind == "mean" else 1}

    part = _MOST_EACH * _team(axes, along)[0]
    if hint(along.size) > 2 * part:
        # A global pooling has too few rows to fill the chip: reduce parts of each, and then the parts.
        parts = maximum(ceildiv(along.size, part), 1)
        partial = scratch(kernels, (parts, *(axis.size for axis in axes[::-1])), wide)
        between_parts, *steps = partial.strides
        pairs = list(zip(axes, steps[::-1], strict=True))
        cut = [*(Axis(axis.size, (axis.strides[0], step)) for axis, step in pairs), Axis(parts, (0, between_parts))]
        rows, threads = _rows(cut, along, source, partial)
        launch(kernels, kernel, {**fields, "rows": rows, "part_length": part, "part_step": part, "divisor": 1}, threads)
        axes = [Axis(axis.size, (step, axis.strides[1])) for axis, step in pairs]
        source, along = partial, Axis(parts, (between_parts, 0))
    rows, threads = _rows(axes, along, source, output)
    launch(kernels, kernel, {**fields, "rows": rows, "part_length": along.size}, threads)


def _along(source: View, output: View, axis: int) -> tuple[Fields, Size]:
    axes, (along,) = _split(source, output, [axis], source.layout.likely_order())
    return _rows(axes, along, source, output)


@LAUNCHERS.register(Softmax, when=is_real)
def softmax(kernels: Kernels, op: Op, operator: Softmax) -> None:
    source, output = kernels.read(op.inputs[0]), kernels.write(op.output, fit="pitched")
    launch(kernels, "softmax", *_along(source, output, operator.axis), output.dtype)


@LAUNCHERS.register(Likeliest, when=lambda op: op.inputs[0].dtype in REALS)
def likeliest(kernels: Kernels, op: Op, operator: Likeliest) -> None:
    source = kernels.read(op.inputs[0])
    indices, chances = (kernels.write(value, row_major(value.rank)) for value in op.outputs)
    rows, threads = _along(source, chances, operator.axis)
    launch(kernels, "likeliest", {"rows": rows, "indices": indices.address}, threads, source.dtype)


@LAUNCHERS.register(LayerNorm, AddLayerNorm, when=is_real)
def layer_norm(kernels: Kernels, op: Op, operator: LayerNorm | AddLayerNorm) -> None:
    x, scale, bias, *addend = op.inputs
    plain = row_major(x.rank)
    terms = [kernels.read(value, plain).address for value in (x, *addend) if addend]
    source = kernels.write(op.outputs[1], plain) if addend else kernels.read(x)
    rows, threads = _along(source, kernels.write(op.outputs[0], fit="pitched"), x.rank - 1)
    vectors = {"scale": operand(kernels.read(scale)), "bias": operand(kernels.read(bias))}
    launch(
        kernels, "layer_norm", {"rows": rows, **vectors, "epsilon": operator.epsilon, "terms": terms}, threads, x.dtype
    )
