"""Moves the activation, residual add and trailing affine after a convolution or product into its epilogue."""

from dataclasses import replace

import numpy as np

from oarlock.ops.elementwise import ACTIVATIONS, Binary, Unary
from oarlock.ops.epilogue import Epilogue
from oarlock.passes.affines import Affine, as_affine, weighted_producer
from oarlock.passes.rewriting import Rewriter, rewrite
from oarlock.program.graph import Op, Program
from oarlock.program.values import FLOAT32


def fuse_epilogues(program: Program) -> Program:
    return rewrite(program, _rule)


def _rule(rewriter: Rewriter, op: Op) -> None:
    affine = as_affine(op)
    for index, value in enumerate(op.inputs):
        if not (found := weighted_producer(rewriter, value)) or len(op.outputs) != 1 or value.type != op.output.type:
            continue
        producer, operator = found
        epilogue, extra = operator.epilogue, []
        fused: Epilogue | None = None
        if affine and affine.x is value:
            fused = _with_affine(epilogue, affine, operator.channel_axis)
        elif isinstance(op.operator, Unary) and op.operator.kind in ACTIVATIONS and not _is_activated(epilogue):
            fused = replace(epilogue, activation=op.operator)
        elif isinstance(op.operator, Binary) and op.operator.kind == "add" and not epilogue.residual:
            extra = [op.inputs[1 - index]]
            if extra[0].type == value.type:
                fused = replace(epilogue, residual="after" if _is_activated(epilogue) else "before")
        if fused:
            inputs = [*producer.inputs, *extra]
            return rewriter.replace(op, replace(operator, epilogue=fused), inputs, [producer], producer.origin)
    return None


def _is_activated(epilogue: Epilogue) -> bool:
    return epilogue.activation is not None or epilogue.scale is not None


def _with_affine(epilogue: Epilogue, affine: Affine, axis: int) -> Epilogue | None:
    if epilogue.residual == "after" or not (vectors := affine.per_channel(axis)):
        return None
    scale, shift = vectors
    if epilogue.scale is not None and epilogue.shift is not None:
        scale, shift = epilogue.scale * scale, epilogue.shift * scale + shift
    return replace(epilogue, scale=np.array(scale, FLOAT32), shift=np.array(shift, FLOAT32))
