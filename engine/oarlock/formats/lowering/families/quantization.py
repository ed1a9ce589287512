"""Quantised models, in both of PaddleSlim's formats. As in Paddle, whole levels are held in float tensors.

A *scale* is the number that the highest level stands for. Dequantising only multiplies, so passes fold it into weights.
"""

from dataclasses import replace

from oarlock.errors import ModelError
from oarlock.formats.lowering import Node, Results, lowers
from oarlock.formats.lowering import tensors as t
from oarlock.formats.lowering.formula import Term
from oarlock.ops.quantization import Quantize
from oarlock.program.values import FLOAT32, Value

_BY_STORED_SCALE = (
    "fake_quantize_range_abs_max fake_quantize_moving_average_abs_max fake_quantize_dequantize_moving_average_abs_max"
)
_BY_OWN_SCALE = (
    "fake_quantize_abs_max fake_quantize_dequantize_abs_max "
    "fake_channel_wise_quantize_abs_max fake_channel_wise_quantize_dequantize_abs_max"
)
_BY_TENSOR = "fake_dequantize_max_abs dequantize_abs_max"
_BY_CHANNEL = "fake_channel_wise_dequantize_max_abs"
_MOST_BITS = 16


@lowers("quantize_linear", pir="quantize_linear", inputs="X Scale ZeroPoint", outputs="Y", defaults={"round_type": 0})
@lowers("dequantize_linear", pir="dequantize_linear", inputs="X Scale ZeroPoint", outputs="Y")
def linear(op: Node) -> Value:
    """Paddle ignores the zero point. An observer only notes a range for other engines."""
    x, axis = Term(op, t.floating(op, op.input())), op.integer("quant_axis", default=0)
    if op.flag("only_observer"):
        return x.value
    scale = _along(Term.of(op, "Scale"), x, None if axis < 0 else axis)
    if op.type == "quantize_linear":
        return _quantized(op, x, scale).value
    return _scaled(op, x, scale / _highest(op)).value


@lowers(_BY_STORED_SCALE, pir=_BY_STORED_SCALE, inputs="X InScale", outputs="Out OutScale")
def by_stored_scale(op: Node) -> Results:
    """Only training would update the scale."""
    scale = Term.of(op, "InScale")
    return _simulated(op, _along(scale, Term.of(op), None)), _stored_scale(op) or scale.value


@lowers(_BY_OWN_SCALE, pir=_BY_OWN_SCALE, outputs="Out OutScale")
def by_own_scale(op: Node) -> Results:
    """The scale is the largest magnitude in the tensor, or in each of its channels."""
    x = Term.of(op)
    axis = t.position(op.integer("quant_axis", default=0), x.rank) if "channel" in op.type else None
    scale = _stored_scale(op) if op.type == "fake_channel_wise_quantize_abs_max" and op.flag("is_test") else None
    others = [other for other in range(x.rank) if other != axis]
    scale = scale or t.ravel(op, t.reduce(op, "max", x.unary("abs").value, others))
    return _simulated(op, _along(Term(op, scale), x, axis)), scale


@lowers("moving_average_abs_max_scale", pir="moving_average_abs_max_scale")
def observer(op: Node) -> Value:
    return op.input()


@lowers(_BY_TENSOR, pir=_BY_TENSOR, inputs="X Scale")
def dequantize_by_tensor(op: Node) -> Value:
    x = Term(op, t.floating(op, op.input()))
    return _scaled(op, x, _along(Term.of(op, "Scale"), x, None) / op.number("max_range")).value


@lowers(_BY_CHANNEL, pir=_BY_CHANNEL, inputs="X Scales")
def dequantize_by_channel(op: Node) -> Value:
    """With one scale it dequantises weights. With two, the sums of a layer: the second is that of the layer's input."""
    x, scales, bits = Term.of(op), op.inputs("Scales"), op.integers("quant_bits", default=(8,))
    if len(scales) not in (1, 2) or len(bits) < len(scales):
        raise ModelError("it needs one or two scales, and a number of bits for each")
    axis = op.integer("quant_axis", default=0) if len(scales) == 1 else max(op.integer("x_num_col_dims", default=1), 1)
    step = _along(Term(op, scales[0]), x, axis) / _highest_of(bits[0])
    if len(scales) == 2:
        step *= _along(Term(op, scales[1]), x, None) / _highest_of(bits[1])
    return _scaled(op, x, step).value


def _along(scale: Term, x: Term, axis: int | None) -> Term:
    """The scale, shaped to broadcast along an axis of x. For the whole tensor, Paddle reads its first number."""
    scale = scale.cast(x.value.dtype if x.value.dtype.kind == "f" else FLOAT32).flatten()
    if axis is None:
        return scale[0]
    return scale.reshape(*scale.shape, *[1] * (x.rank - 1 - t.position(axis, x.rank)))


def _stored_scale(op: Node) -> Value | None:
    """In test mode Paddle does not write OutScale, which keeps the value that was saved with the model."""
    names = op.record.outputs.get("OutScale", ())
    return op.namespace.value(names[0]) if names and op.namespace.is_bound(names[0]) else None


def _simulated(op: Node, scale: Term) -> Value:
    levels = _quantized(op, Term.of(op), scale)
    return (_scaled(op, levels, scale / _highest(op)) if "dequantize" in op.type else levels).value


def _quantized(op: Node, x: Term, scale: Term) -> Term:
    """The factor is worked out in Paddle's order of steps, since its last bit decides some roundings."""
    high, is_even = _highest(op), op.integer("round_type", default=1) == 0
    factor = scale.like(1) / scale.where(scale.binary("greater", 1e-30), scale + 1e-6) * high
    rounding = Quantize(1.0, -high - is_even, high, "even" if is_even else "away")
    if (number := _number(factor)) is None:
        return (x * factor).apply(rounding)
    return x.apply(replace(rounding, factor=number))


def _scaled(op: Node, x: Term, step: Term) -> Term:
    """x * step. Straight after a Quantize it joins that op, so that a pass sees both."""
    made = next((each for each in reversed(op.builder.ops) if x.value in each.outputs), None)
    if made and isinstance(made.operator, Quantize) and (number := _number(step)) is not None:
        return Term(op, op.emit(replace(made.operator, step=made.operator.step * number), *made.inputs))
    return x * step


def _number(term: Term) -> float | None:
    data = term.value.data
    return float(data.item()) if data is not None and data.size == 1 else None


def _highest(op: Node) -> int:
    """Paddle 3 adds `qmax`. A translated program has its default, 127, whatever the number of bits."""
    if (high := op.integer("qmax", default=127)) == 127:
        return _highest_of(op.integer("bit_length", default=8))
    if high in (448, 57344):
        raise ModelError("quantisation to 8-bit floats is not supported")
    if not 0 < high < 2**_MOST_BITS:
        raise ModelError(f"its qmax, {high}, is out of range")
    return high


def _highest_of(bits: int) -> int:
    if not 2 <= bits <= _MOST_BITS:
        raise ModelError(f"it must have 2 to {_MOST_BITS} bits, not {bits}")
    return (1 << bits - 1) - 1
