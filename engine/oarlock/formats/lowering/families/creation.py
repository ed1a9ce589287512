"""Ops that make a tensor from nothing but sizes and numbers."""

import numpy as np

from oarlock.formats.lowering import Node, lowers
from oarlock.formats.lowering import tensors as t
from oarlock.formats.lowering.families.arithmetic import number_in
from oarlock.ops.creation import Random
from oarlock.program.builder import known_sizes
from oarlock.program.sizes import Shape, ceildiv, equal, less, maximum
from oarlock.program.values import FLOAT32, INT64, DType, Value, constant

_FLOAT64 = np.dtype("float64")


def _shape(op: Node) -> Shape:
    return op.sizes("shape", "ShapeTensor", "ShapeTensorList", default=())


def _value(op: Node) -> float | Value:
    text = op.text("str_value", default="")
    return number_in(text) if text and not op.has("ValueTensor") else op.scalar("value", "ValueTensor", default=0)


@lowers("fill_constant empty", pir="full")
@lowers(pir="empty", inputs="shape")
@lowers(pir="full_with_tensor", inputs="value shape")
def full(op: Node) -> Value:
    return t.fill(op, _shape(op), _value(op), op.dtype(default=FLOAT32))


@lowers("fill_any_like fill_zeros_like fill_any", pir="full_like empty_like fill", inputs="X value")
def full_like(op: Node) -> Value:
    x = op.input()
    return t.fill(op, x.shape, _value(op), op.dtype(default=x.dtype))


@lowers("fill_constant_batch_size_like", pir="full_batch_size_like", inputs="Input")
def full_with_batch_size(op: Node) -> Value:
    x, shape = t.with_rank(op.input("Input"), 1), op.sizes("shape")
    source = t.position(op.integer("input_dim_idx", default=0), x.rank)
    offsets = op.optional_offsets("Input") if source == 0 else None
    size = offsets.shape[0] - 1 if offsets else x.shape[source]
    shape = t.replaced(shape, t.position(op.integer("output_dim_idx", default=0), len(shape)), size)
    op.set_offsets("Out", None)
    return t.fill(op, shape, _value(op), op.dtype(default=FLOAT32))


@lowers(pir="full_int_array")
def integer_array(op: Node) -> Value:
    return _array(op.integers("value"), op.dtype(default=INT64))


@lowers("assign_value", pir="assign_value")
def assign_value(op: Node) -> Value:
    return literal(op, op.dtype())


def literal(op: Node, dtype: DType) -> Value:
    """The tensor that an op spells out in its attributes. Older files have a list for each type, and may fill two."""
    kinds = (dtype.name.replace("float", "fp"), "fp32", "int32", "int64", "bool", "fp64", "fp16")
    names = ("values", *(f"{kind}_values" for kind in kinds))
    numbers = next(filter(None, (op.numbers(name, default=()) for name in names)), ())
    return t.reshape(op, _array(numbers, dtype), op.integers("shape", default=()))


def _array(numbers: tuple[float, ...], dtype: DType) -> Value:
    with np.errstate(all="ignore"):
        return constant(np.array(numbers).astype(dtype))


@lowers("range", pir="arange", inputs="Start End Step")
def arange(op: Node) -> Value:
    bounds = [t.reshape(op, op.input(slot), ()) for slot in ("Start", "End", "Step")]
    dtype = op.dtype(default=bounds[0].dtype)
    start, end, step = bounds
    if all(bound.dtype.kind != "f" or known_sizes(bound) for bound in bounds):
        (first,), (last,), (stride,) = map(op.builder.sizes, bounds)
        direction = 1 - 2 * less(stride, 0)
        counted = t.arange(op, maximum(ceildiv((last - first) * direction, stride * direction), 0), dtype)
        counted = t.require(op, counted, 1 - equal(stride, 0), "a range's step cannot be 0")
        return t.affine(op, counted, stride, first)
    steps = t.unary(op, "ceil", t.binary(op, "div", t.binary(op, "sub", end, start), step))
    (count,) = op.builder.sizes(t.cast(op, steps, INT64))
    return t.cast(op, t.affine(op, t.arange(op, maximum(count, 0), steps.dtype), step, start), dtype)


@lowers("linspace", pir="linspace", inputs="Start Stop Num")
def linspace(op: Node) -> Value:
    dtype, count = op.dtype(default=op.input("Start").dtype), op.size("Num")
    exact = dtype if dtype.kind == "f" else _FLOAT64
    start, stop = (t.cast(op, t.cast(op, t.reshape(op, op.input(s), ()), dtype), exact) for s in ("Start", "Stop"))
    step = t.binary(op, "div", t.binary(op, "sub", stop, start), maximum(count - 1, 1))
    places = t.arange(op, count, exact)
    # Each half counts from its own end, so that both ends are exact.
    rising = t.affine(op, places, step, start)
    falling = t.affine(op, t.affine(op, places, 1, 1 - count), step, stop)
    return t.cast(op, t.where(op, t.binary(op, "less", places, maximum(count // 2, 1)), rising, falling), dtype)


@lowers("gaussian_random", pir="gaussian", inputs="shape")
def gaussian(op: Node) -> Value:
    return _random(
        op, Random("normal", _shape(op), _seed(op)), op.number("std", default=1), op.number("mean", default=0)
    )


@lowers("uniform_random", pir="uniform", inputs="shape min max")
def uniform(op: Node) -> Value:
    low, high = op.number("min", default=-1), op.number("max", default=1)
    return _random(op, Random("uniform", _shape(op), _seed(op)), high - low, low)


def _seed(op: Node) -> int | None:
    return abs(op.integer("seed", default=0)) or None


def _random(op: Node, standard: Random, spread: float, offset: float) -> Value:
    return t.affine(op, t.cast(op, op.emit(standard), op.dtype(default=FLOAT32)), spread, offset)
