"""Rewrites convolutions with so few output channels that most lanes of a vector would be idle."""

from dataclasses import replace

import numpy as np

from oarlock.backends.cpu.launchers.convolution import has_kernel, is_thin
from oarlock.backends.cpu.passes.convs import as_convs, unpadded
from oarlock.ops.convolution import Conv, ConvTranspose
from oarlock.ops.epilogue import Epilogue
from oarlock.ops.movement import Reshape, Transpose
from oarlock.passes.rewriting import Rewriter, rewrite
from oarlock.program.graph import Op, Program
from oarlock.program.values import FLOAT32, Array, constant

_VECTOR = 16


def widen_thin_convs(program: Program) -> Program:
    return rewrite(program, _rule)


def _rule(rewriter: Rewriter, op: Op) -> None:
    if isinstance(op.operator, Conv) and as_convs(op):
        _sum_depthwise(rewriter, op, op.operator)
    elif (found := _patches(op)) and found[0].shape[-1] < _VECTOR // 2:
        _paint_patches(rewriter, op, *found)


def _sum_depthwise(rewriter: Rewriter, op: Op, conv: Conv) -> None:
    """One output channel is the sum of the channels of a depthwise convolution."""
    x, weights, *residual = op.inputs
    assert weights.data is not None
    if is_thin(weights.data):
        channels = weights.data.shape[1]
        depthwise = replace(conv, groups=channels, epilogue=Epilogue())
        terms = rewriter.insert(op, depthwise, [x, constant(weights.data.swapaxes(0, 1))], op.guards).output
        rewriter.replace(
            op, unpadded(conv.epilogue), [terms, constant(np.ones((1, channels, 1, 1), FLOAT32)), *residual]
        )


def _patches(op: Op | None) -> tuple[Array, Epilogue] | None:
    """Weights [inputs, height, width, outputs] and epilogue, if each pixel is transposed into a patch of its own."""
    if op is None or not isinstance(conv := op.operator, ConvTranspose) or op.output.rank != 4 or not has_kernel(op):
        return None
    weights = op.inputs[1].data
    apart = op.inputs[1].shape[2:] == conv.strides and conv.dilations == (1, 1) and conv.pads == ((0, 0), (0, 0))
    plain = conv.groups == 1 and all(extra == 0 for extra in conv.extra) and not conv.epilogue.residual
    return (weights.transpose(0, 2, 3, 1), conv.epilogue) if weights is not None and apart and plain else None


def _paint_patches(rewriter: Rewriter, op: Op, weights: Array, epilogue: Epilogue) -> None:
    """A pointwise convolution computes each pixel's whole patch as channels, and a view puts them in their places.

    If the input was itself made of patches, and a vector has room, both steps are taken from the smaller picture.
    """
    x, absorbed = op.inputs[0], []
    before = rewriter.sole_producer(x)
    if before and (first := _patches(before)) and first[0][0, :, :, 0].size * weights[0].size <= _VECTOR:
        pointwise, matrix = _pointwise(*first)
        x, absorbed = (
            rewriter.insert(op, pointwise, [before.inputs[0], constant(matrix)], before.guards).output,
            [before],
        )
        rows, columns = (np.eye(size, dtype=FLOAT32) for size in first[0].shape[1:3])
        weights = np.einsum("yv,xu,chwo->yxcvhuwo", rows, columns, weights).reshape(
            len(matrix), len(rows) * weights.shape[1], len(columns) * weights.shape[2], -1
        )
    pointwise, matrix = _pointwise(weights, epilogue)
    value = rewriter.insert(op, pointwise, [x, constant(matrix)], op.guards).output
    batch, _, height, width = value.shape
    value = rewriter.insert(op, Reshape((batch, *weights.shape[1:], height, width)), [value]).output
    value = rewriter.insert(op, Transpose((0, 3, 4, 1, 5, 2)), [value]).output
    rewriter.replace(op, Reshape(op.output.shape), [value], absorbed)


def _pointwise(patches: Array, epilogue: Epilogue) -> tuple[Conv, Array]:
    vectors = {name: getattr(epilogue, name) for name in ("bias", "scale", "shift")}
    tiled = {name: np.tile(vector, patches[0, :, :, 0].size) for name, vector in vectors.items() if vector is not None}
    return unpadded(replace(epilogue, **tiled)), patches.reshape(len(patches), -1).T[:, :, None, None]  # type: ignore[arg-type]
