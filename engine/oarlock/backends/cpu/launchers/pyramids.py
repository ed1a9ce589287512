"""A convolution that resizes its input tile by tile: a chain with resizes before its last stage."""

from oarlock.backends import fields
from oarlock.backends.cpu.launchers import base
from oarlock.backends.cpu.launchers.base import LAUNCHERS
from oarlock.backends.cpu.launchers.convolution import is_thin, launch_chain, stage
from oarlock.backends.cpu.launchers.pictures import resizing
from oarlock.ops.pyramids import PyramidConv
from oarlock.planning.launching import Kernels
from oarlock.program.graph import Op
from oarlock.program.sizes import hint

_MAX_LEVELS = 4
_MAX_WEIGHTS = 40_000  # Every tile reads them all.
_MAX_CHANNELS = 256


def _fits_tiles(op: Op) -> bool:
    pyramid, weights = op.operator, op.inputs[0].data
    assert isinstance(pyramid, PyramidConv) and weights is not None
    conv, lateral_weights = pyramid.conv, hint(op.inputs[-2].type.count) if pyramid.lateral else 0
    plain = conv.groups == 1 and conv.strides == conv.dilations == (1, 1) and not is_thin(weights)
    small = max(weights.size, lateral_weights) <= _MAX_WEIGHTS and weights.shape[1] <= _MAX_CHANNELS
    resizable = len(pyramid.resizes) <= _MAX_LEVELS and all(resize.mode != "cubic" for resize in pyramid.resizes)
    return plain and small and resizable and max(weights.shape[2:]) <= 3


@LAUNCHERS.register(PyramidConv, when=_fits_tiles)
def _pyramid_conv(kernels: Kernels, op: Op, pyramid: PyramidConv) -> None:
    joined = pyramid.joined([value.type for value in op.inputs]).shape
    resizes = [
        resizing(resize, fields.read_picture(kernels, x), joined) | {"input_gate": base.gate(kernels, gate, joined[0])}
        for resize, x, gate in zip(pyramid.resizes, op.inputs[1::2], op.inputs[2::2], strict=False)
    ]
    name, last = stage(kernels, pyramid.conv, op.inputs[0], joined, op.output.shape)
    last["output"] = fields.image(fields.write_picture(kernels, op.output))
    if not pyramid.lateral:
        return launch_chain(kernels, [name], [last], resizes)

    x, weights, gate = op.inputs[-3:]
    source = fields.read_picture(kernels, x).broadcast((joined[0], x.shape[1], *joined[2:]))
    lateral_name, lateral = stage(kernels, pyramid.lateral, weights, source.shape, joined)
    resizes[0]["addend_gate"] = base.gate(kernels, gate, joined[0])
    return launch_chain(kernels, [lateral_name, name], [lateral | {"input": fields.image(source)}, last], resizes)
