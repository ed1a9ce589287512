"""Recognises the many ways to write x * scale + shift with constants."""

from dataclasses import dataclass

import numpy as np

from oarlock.ops.elementwise import Binary, Unary
from oarlock.ops.epilogue import Weighted
from oarlock.ops.normalization import BatchNorm
from oarlock.passes.rewriting import Rewriter
from oarlock.program.graph import Op
from oarlock.program.values import FLOAT32, Array, Value


@dataclass(frozen=True)
class Affine:
    """`scale` and `shift` are FP64 and broadcast to `x`."""

    x: Value
    scale: Array
    shift: Array

    def per_channel(self, axis: int) -> tuple[Array, Array] | None:
        """A scale and a shift for each index of the axis, if they vary along no other."""
        channels, axis = self.x.shape[axis], axis % self.x.rank
        if not isinstance(channels, int) or not (np.isfinite(self.scale).all() and np.isfinite(self.shift).all()):
            return None
        shape = np.broadcast_shapes(self.scale.shape, self.shift.shape, (1,) * self.x.rank)
        if any(size != 1 for other, size in enumerate(shape) if other != axis):
            return None
        return np.broadcast_to(self.scale.ravel(), channels), np.broadcast_to(self.shift.ravel(), channels)


def as_affine(op: Op) -> Affine | None:
    if len(op.outputs) != 1 or op.output.dtype != FLOAT32:
        return None
    with np.errstate(all="ignore"):
        affine = _match(op)
    return affine if affine and affine.x.type == op.output.type else None


def weighted_producer(rewriter: Rewriter, value: Value) -> tuple[Op, Weighted] | None:
    """The FP32 convolution or matrix product that makes a value which only the current op reads."""
    op = rewriter.sole_producer(value)
    return (op, op.operator) if op and isinstance(op.operator, Weighted) and value.dtype == FLOAT32 else None


def _match(op: Op) -> Affine | None:
    one, zero = np.array(1.0), np.array(0.0)
    match op.operator, op.inputs:
        case Unary(kind="affine", a=a, b=b), (x,):
            return Affine(x, one * a, one * b)
        case BatchNorm(epsilon=epsilon), (x, *vectors):
            known = [
                each.data.astype(float).reshape(-1, *[1] * (x.rank - 2)) for each in vectors if each.data is not None
            ]
            if len(known) == len(vectors):
                scale, bias, mean, variance = known
                factor = scale / np.sqrt(variance + epsilon)
                return Affine(x, factor, bias - mean * factor)
        case Binary(kind=kind), (x, y) if y.data is not None and kind in ("add", "sub", "mul", "div"):
            c = y.data.astype(float)
            return Affine(x, *{"add": (one, c), "sub": (one, -c), "mul": (c, zero), "div": (1 / c, zero)}[kind])
        case Binary(kind=kind), (y, x) if y.data is not None and kind in ("add", "sub", "mul"):
            c = y.data.astype(float)
            return Affine(x, *{"add": (one, c), "sub": (-one, c), "mul": (c, zero)}[kind])
    return None
