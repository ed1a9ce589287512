"""Folds batch norms, biases and constant factors into the weights of the convolution or product before them."""

from dataclasses import replace

import numpy as np

from oarlock.passes.affines import as_affine, weighted_producer
from oarlock.passes.rewriting import Rewriter, rewrite
from oarlock.program.graph import Op, Program
from oarlock.program.values import FLOAT32, constant


def fold_affines(program: Program) -> Program:
    return rewrite(program, _rule)


def _rule(rewriter: Rewriter, op: Op) -> None:
    if not (affine := as_affine(op)) or not (found := weighted_producer(rewriter, affine.x)):
        return
    producer, operator = found
    epilogue = operator.epilogue
    if epilogue.activation or epilogue.residual or epilogue.scale is not None:
        return
    if not (vectors := affine.per_channel(operator.channel_axis)):
        return
    scale, shift = vectors
    x, weights = producer.inputs
    if (scale != 1).any():
        if weights.data is None:
            return
        weights = constant(operator.scale_outputs(weights.data, scale.astype(FLOAT32)), name=weights.name)
    bias = shift if epilogue.bias is None else epilogue.bias * scale + shift
    folded = replace(operator, epilogue=replace(epilogue, bias=np.array(bias, FLOAT32)))
    rewriter.replace(op, folded, [x, weights], [producer], producer.origin)
