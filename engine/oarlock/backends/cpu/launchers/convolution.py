"""Chooses an algorithm for each convolution, from its weights alone, and packs them for it."""

import itertools
import math
from collections.abc import Sequence

import numpy as np

from oarlock.backends import fields
from oarlock.backends.cpu import library, packing, winograd
from oarlock.backends.cpu.launchers import base
from oarlock.backends.cpu.launchers.base import LAUNCHERS
from oarlock.backends.cpu.operators import Convs
from oarlock.backends.fields import Fields
from oarlock.ops.convolution import Conv, ConvTranspose
from oarlock.ops.epilogue import Weighted
from oarlock.ops.gates import GatedConv
from oarlock.planning.launching import Kernels, View
from oarlock.program.graph import Op
from oarlock.program.rules import Rules
from oarlock.program.sizes import Shape, ceildiv
from oarlock.program.values import FLOAT32, Array, Value

MAX_DEPTH = 200_000
"""The weights behind one output. A gathered window must fit the workspace."""

_DIRECT_DEPTH = 1024  # kMaxDepth in direct.cpp
_DIRECT_WEIGHTS = 60_000  # Each row of the picture reads them all, so they must stay in cache.
_FEW_CHANNELS = 8
_LEAST_BFLOAT16_SIDE = 32


def has_kernel(op: Op) -> bool:
    weights = op.inputs[1].data
    return base.all_float32(op) and weights is not None and weights.ndim <= 4 and weights[0].size <= MAX_DEPTH


def is_thin(weights: Array) -> bool:
    """Whether a convolution has one output channel, and so is better done as the sum of a depthwise one."""
    return len(weights) == 1 and weights.shape[1] >= 16 and weights[0, 0].size >= 9


def product_kernel(operator: Weighted, depth: int, columns: int) -> str:
    """BF16 is used where it is allowed, unless rounding the rows would cost what it saves."""
    return "conv_bfloat16" if operator.low_operands and min(depth, columns) >= _LEAST_BFLOAT16_SIDE else "conv"


def algorithm(conv: Conv, weights: Array, *, gated: bool = False) -> str:
    outputs, inputs, *size = weights.shape
    if conv.groups == outputs > 1 and inputs == 1 and not gated:
        return "depthwise"
    # Winograd's algorithm stays in FP32. It would magnify BF16's rounding, and it saves more than BF16 does.
    if kernel := winograd.choose_kernel(conv, weights):
        return kernel
    general = product_kernel(conv, weights[0].size, outputs // conv.groups)
    if conv.groups > 1 or (general == "conv_bfloat16" and inputs >= _FEW_CHANNELS):
        return general
    small = weights[0].size <= _DIRECT_DEPTH and weights.size <= _DIRECT_WEIGHTS
    slides = size[-1] == 3 and conv.strides[-1] <= 2 and conv.dilations[-1] == 1
    if small and slides and inputs < _FEW_CHANNELS and not gated:
        return "stem"
    return "direct" if small and size[-1] > 1 and not gated else "conv"


@LAUNCHERS.register(Conv, when=has_kernel)
def _conv(kernels: Kernels, op: Op, operator: Conv) -> None:
    _convs(kernels, op, Convs((operator,)))


def _can_gate(op: Op) -> bool:
    conv, weights = op.operator, op.inputs[1].data
    assert isinstance(conv, Conv) and weights is not None
    return has_kernel(op) and algorithm(conv, weights) != "depthwise" and not is_thin(weights)


@LAUNCHERS.register(GatedConv, when=_can_gate)
def _gated_conv(kernels: Kernels, op: Op, operator: GatedConv) -> None:
    _convs(kernels, op, Convs((Conv(**vars(operator)),), gated=True))


@LAUNCHERS.register(Convs)
def _convs(kernels: Kernels, op: Op, convs: Convs) -> None:
    names: list[str] = []
    stages: list[Fields] = []
    types = convs.types(Rules(), [value.type for value in op.inputs])
    for conv, weights, (x, y) in zip(convs.stages, op.inputs[1:], types, strict=False):
        name, arguments = stage(
            kernels, conv, weights, x.shape, y.shape, op.inputs[-1], gated=convs.gated and not names
        )
        names.append(name)
        stages.append(arguments)

    # Few channels are read as they lie. Many are worth a copy that makes them adjacent.
    any_layout = names[0] in ("stem", "direct") and stages[0]["input_channels"] < _FEW_CHANNELS
    source = kernels.read(op.inputs[0]) if any_layout else fields.read_picture(kernels, op.inputs[0])
    stages[0]["input"] = fields.image(source)
    if not fields.has_adjacent(source, 1):
        stages[0]["input_channel_stride"] = source.strides[1]
    if convs.gated:
        stages[0]["gate"] = base.gate(kernels, op.inputs[len(stages) + 1], source.shape[0])
    stages[-1]["output"] = fields.image(fields.write_picture(kernels, op.output))
    if len(stages) == 1:
        library.launch(kernels, names[0], "ConvArguments", stages[0])
    else:
        launch_chain(kernels, names, stages)


def launch_chain(
    kernels: Kernels, names: Sequence[str], stages: Sequence[Fields], resizes: Sequence[Fields] = ()
) -> None:
    chain = {"count": len(stages), "kernels": [library.address(name) for name in names], "stages": stages}
    library.launch(kernels, "chain", "ChainArguments", chain | {"resize_count": len(resizes), "resizes": resizes})


def stage(
    kernels: Kernels,
    conv: Conv,
    weights: Value,
    source: Shape,
    target: Shape,
    residual: Value | None = None,
    *,
    gated: bool = False,
) -> tuple[str, Fields]:
    """The kernel for a convolution, and all its arguments but the input, the output and the gate."""
    assert weights.data is not None
    name = algorithm(conv, weights.data, gated=gated)
    added = fields.image(fields.read_picture(kernels, residual)) if residual and conv.epilogue.residual else None
    epilogue = fields.epilogue(kernels, conv.epilogue, added)
    return name, _geometry(kernels, name, conv, weights.data, source, target) | {"epilogue": epilogue}


def _geometry(kernels: Kernels, name: str, conv: Conv, weights: Array, source: Shape, target: Shape) -> Fields:
    groups = 1 if name == "depthwise" else conv.groups
    return base.picture_sizes(source, target) | {
        "groups": groups,
        "input_channel_stride": 1,
        "input_channels": weights.shape[1] * conv.groups // groups,
        "output_channels": len(weights) // groups,
        "window": fields.window(weights.shape[2:], conv.strides, conv.dilations, [before for before, _ in conv.pads]),
        "weights": kernels.constant(_packed(name, conv, weights if weights.ndim == 4 else weights[:, :, None])),
    }


def _packed(name: str, conv: Conv, weights: Array) -> Array:
    if name in ("depthwise", "stem"):
        return packing.vectors_of_outputs(weights)
    if name in winograd.KERNELS:
        return winograd.pack(name, weights, conv.strides)
    return packing.conv_weights(name, weights, conv.groups)


def _has_phases(op: Op) -> bool:
    assert isinstance(op.operator, ConvTranspose)
    fixed = all(isinstance(before, int) for before, _ in op.operator.pads)
    weights = op.inputs[1].data
    small = weights is not None and weights[:, 0].size <= MAX_DEPTH and math.prod(op.operator.strides) <= 256
    return fixed and small and has_kernel(op)


@LAUNCHERS.register(ConvTranspose, when=_has_phases)
def _conv_transpose(kernels: Kernels, op: Op, operator: ConvTranspose) -> None:
    """The output pixels that lie alike between the strides meet the same taps, in an ordinary convolution."""
    weights = op.inputs[1].data
    assert weights is not None
    grouped = weights.reshape(operator.groups, len(weights) // operator.groups, *weights.shape[1:]).swapaxes(1, 2)
    weights = grouped.reshape(-1, *grouped.shape[2:])
    source, target = fields.read_picture(kernels, op.inputs[0]), fields.write_picture(kernels, op.output)
    residual = fields.read_picture(kernels, op.inputs[-1]) if operator.epilogue.residual else None
    epilogue = fields.epilogue(kernels, operator.epilogue)
    for phase in itertools.product(*map(range, operator.strides)):
        conv, taps = _phase_conv(operator, weights, phase)
        name, part = algorithm(conv, taps), _phase_of(target, phase, operator.strides)
        if residual:
            added = fields.image(_phase_of(residual, phase, operator.strides))
            epilogue = epilogue | {f"residual_{operator.epilogue.residual}": added}
        pictures = {"input": fields.image(source), "output": fields.image(part), "epilogue": epilogue}
        library.launch(
            kernels, name, "ConvArguments", _geometry(kernels, name, conv, taps, source.shape, part.shape) | pictures
        )


def _phase_conv(operator: ConvTranspose, weights: Array, phase: Sequence[int]) -> tuple[Conv, Array]:
    pads, dilations = [], []
    for axis, (start, stride, dilation) in enumerate(zip(phase, operator.strides, operator.dilations, strict=True)):
        reach = start + operator.pads[axis][0]
        taps = [k for k in reversed(range(weights.shape[axis + 2])) if (reach - k * dilation) % stride == 0]
        if not taps:
            ones = (1,) * len(phase)
            return Conv(ones, ((0, 0),) * len(phase), ones, operator.groups), np.zeros(
                weights.shape[:2] + ones, FLOAT32
            )
        weights = weights.take(taps, axis + 2)
        pads.append(((taps[0] * dilation - reach) // stride, 0))
        dilations.append(dilation // math.gcd(dilation, stride))
    conv = Conv((1,) * len(phase), tuple(pads), tuple(dilations), operator.groups, low_operands=operator.low_operands)
    return conv, weights


def _phase_of(view: View, phase: Sequence[int], strides: Sequence[int]) -> View:
    layout = view.layout
    for axis, (start, stride) in enumerate(zip(phase, strides, strict=True), 2):
        layout = layout.narrowed(axis, start, ceildiv(layout.shape[axis] - start, stride), stride)
    return view.with_layout(layout)
