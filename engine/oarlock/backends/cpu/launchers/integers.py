"""Rounding to levels, and convolutions and products in integers. kernels/integer_conv.cpp describes their weights."""

import numpy as np

from oarlock.backends import fields
from oarlock.backends.cpu import library, packing
from oarlock.backends.cpu.integers import LEVEL_OFFSET, IntegerLayer, ToLevels
from oarlock.backends.cpu.launchers import base
from oarlock.backends.cpu.launchers.base import LAUNCHERS
from oarlock.backends.cpu.launchers.elementwise import output_order
from oarlock.backends.fields import Fields
from oarlock.ops.convolution import Conv
from oarlock.ops.quantization import Quantize
from oarlock.planning.launching import Kernels, View
from oarlock.program.graph import Op
from oarlock.program.layout import row_major
from oarlock.program.sizes import Shape, product
from oarlock.program.values import FLOAT32, INT32, Array

_POINTWISE = Conv((1,), ((0, 0),), (1,))
_WORD = INT32.itemsize


@LAUNCHERS.register(Quantize, ToLevels, when=lambda op: op.inputs[0].dtype == FLOAT32)
def _quantize(kernels: Kernels, op: Op, operator: Quantize | ToLevels) -> None:
    source = kernels.read(op.inputs[0])
    rounding = operator.rounding if isinstance(operator, ToLevels) else operator
    order = kernels.order(op.output) if isinstance(operator, ToLevels) else output_order(kernels, op, [source])
    output = kernels.write(op.output, order, "any")
    shape, (target, *sources) = base.walk([output, source], output.layout.likely_order())
    tensors = {"shape": shape, "output": target, "inputs": sources}
    arguments = {"map": tensors, "rounding": _rounding(rounding), "step": float(rounding.step)}
    library.launch(kernels, "quantize", "QuantizeArguments", arguments)


def _rounding(rounding: Quantize) -> Fields:
    away = int(rounding.halves == "away")
    return {"factor": float(rounding.factor), "low": rounding.low, "high": rounding.high, "halves_away": away}


@LAUNCHERS.register(IntegerLayer)
def _layer(kernels: Kernels, op: Op, operator: IntegerLayer) -> None:
    layer, weights, source, target = operator.layer, op.inputs[1].data, op.inputs[0].shape, op.outputs[0].shape
    assert weights is not None
    if isinstance(layer, Conv):
        conv, order = layer, fields.channels_last(len(target))
    else:
        conv, order, weights = _POINTWISE, row_major(len(target)), weights.T[:, :, None]
        source, target = ((1, shape[-1], product(shape[:-1])) for shape in (source, target))

    def pixels(view: View) -> Fields:
        return {"data": view.address, "pixel_stride": view.layout.pitch(order)}

    levels = kernels.read(op.inputs[0], order, "pitched")
    residual = pixels(kernels.read(op.inputs[-1], order, "pitched")) if layer.epilogue.residual else None
    outputs = [kernels.write(value, order, "pitched") for value in op.outputs]
    arguments = base.picture_sizes(source, target) | _padding(kernels, conv, weights, source)
    arguments |= _weights(kernels, conv, weights, operator.steps) | {
        "input": levels.address,
        "input_stride": levels.layout.pitch(order),
        "input_channels": weights.shape[1] * conv.groups,
        "output_channels": len(weights),
        "window": fields.window(weights.shape[2:], conv.strides, conv.dilations, [before for before, _ in conv.pads]),
        "epilogue": fields.epilogue(kernels, layer.epilogue, residual),
    }
    if operator.floats:
        arguments["output"] = pixels(outputs[0])
    if operator.rounding:
        arguments["rounding"] = _rounding(operator.rounding)
        arguments["levels"], arguments["levels_stride"] = outputs[-1].address, outputs[-1].layout.pitch(order)
    library.launch(
        kernels, "integer_depthwise" if conv.groups > 1 else "integer_conv", "IntegerConvArguments", arguments
    )


def _element_size() -> int:
    return int(library.function("integer_element_size")())


def _padding(kernels: Kernels, conv: Conv, weights: Array, source: Shape) -> Fields:
    """A pointwise layer reads its input in place, if each pixel is whole words of bytes."""
    sizes = [size + sum(pads) for size, pads in zip(source[2:], conv.pads, strict=True)]
    padding: Fields = dict(zip(("padded_height", "padded_width"), fields.planar(sizes, 1), strict=True))
    is_pointwise = conv.groups == 1 and weights[0, 0].size == 1 and not np.any(np.array(conv.pads))
    if not is_pointwise or weights.shape[1] % _WORD or _element_size() != 1:
        elements = product((source[0], weights.shape[1] * conv.groups, *sizes)) + packing.lanes()
        padding["padded"] = kernels.scratch(elements * _element_size())
    return padding


def _weights(kernels: Kernels, conv: Conv, weights: Array, steps: Array) -> Fields:
    spare, lanes = -len(weights) % packing.lanes(), packing.lanes()
    taps = np.moveaxis(weights, 1, -1)
    run = weights.shape[1] * (weights.shape[-1] if conv.groups == 1 and conv.dilations[-1] == 1 else 1)
    runs = taps.reshape(len(weights), -1, run).astype(f"i{_element_size()}")
    runs = np.pad(runs, ((0, spare), (0, 0), (0, -run % (_WORD // runs.itemsize))))
    words = runs.reshape(len(runs), -1).view(INT32)
    width = lanes if conv.groups > 1 else int(library.function("integer_panel_width")())
    panels = [words[start : start + width].T.ravel() for start in range(0, len(words), width)]
    return {
        "weights": kernels.constant(np.concatenate(panels)),
        "corrections": kernels.constant(-LEVEL_OFFSET * runs.sum((1, 2), INT32)),
        "steps": kernels.constant(np.pad(steps, (0, spare))),
    }
