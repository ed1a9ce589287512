"""A convolution that resizes its input tile by tile: a chain with resizes before its last stage."""

from oarlock.backends import fields
from oarlock.backends.cpu.launchers import base
from oarlock.backends.cpu.launchers.base import LAUNCHERS
from oarlock.backends.cpu.launchers.convolution import launch_chain, stage
from oarlock.backends.cpu.launchers.pictures import resizing
from oarlock.ops.pyramids import PyramidConv
from oarlock.planning.launching import Kernels
from oarlock.program.graph import Op


@LAUNCHERS.register(PyramidConv)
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
