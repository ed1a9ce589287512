"""An entry for each operator that converts: first the teller's rules, then the nodes."""

import math
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from oarlock.ops.convolution import Conv, ConvTranspose
from oarlock.ops.elementwise import Binary, Unary
from oarlock.ops.linear import MatMul
from oarlock.ops.movement import Concat, Expand, Reshape, Slice, Squeeze, Transpose
from oarlock.ops.normalization import BatchNorm, LayerNorm
from oarlock.ops.pooling import Pool
from oarlock.ops.reduction import Reduce, Softmax
from oarlock.ops.resize import Resize
from oarlock.program.graph import Op
from oarlock.program.operator import Operator
from oarlock.program.sizes import Expr, Size, at_least, ceildiv, hint, maximum
from oarlock.program.values import FLOAT32
from oarlock.subgraphs.fragment import Fragment, refuse_unless

T = TypeVar("T", bound=Operator)
CONVERTERS: dict[type[Operator], Callable[[Fragment, Any, Op], str]] = {}

# ONNX has these under the same names, capitalised.
_PLAIN_UNARY = {"relu", "sigmoid", "tanh", "erf", "exp", "log", "sqrt", "abs", "floor", "ceil", "sin", "cos"}
_BINARY = {"add", "sub", "mul", "div", "pow", "min", "max"}


def converts(operator: type[T]) -> Callable[[Callable[[Fragment, T, Op], str]], None]:
    return lambda converter: CONVERTERS.update({operator: converter})


@converts(Conv)
def _conv(g: Fragment, conv: Conv, op: Op) -> str:
    x, weights = op.inputs
    refuse_unless(weights.data is not None, "its weights are computed")
    padding = _padding(conv.pads, op, weights.shape[2:], conv.strides, same_allowed=set(conv.dilations) == {1})
    window = {"strides": conv.strides, "dilations": conv.dilations, "group": conv.groups}
    return g.node("Conv", g.read(x), g.read(weights), **window, **padding)


@converts(ConvTranspose)
def _conv_transpose(g: Fragment, conv: ConvTranspose, op: Op) -> str:
    x, weights = op.inputs
    refuse_unless(weights.data is not None, "its weights are computed")
    refuse_unless(not op.needs, "its padding or output size depends on the request")
    extra = [hint(size) for size in conv.extra or [0] * len(conv.strides)]
    refuse_unless(all(map(int.__lt__, extra, conv.strides)), "its output padding is as large as its stride")
    window = {"strides": conv.strides, "dilations": conv.dilations, "group": conv.groups, "output_padding": extra}
    return g.node("ConvTranspose", g.read(x), g.read(weights), pads=_flat(conv.pads), **window)


@converts(BatchNorm)
def _batch_norm(g: Fragment, norm: BatchNorm, op: Op) -> str:
    refuse_unless(not norm.has_momentum_tensor, "it has a MomentumTensor input")
    refuse_unless(norm.is_complete, "it does not have exactly one each of X, Scale, Bias, Mean, Variance and Y")
    vectors = [value.data.astype(np.float64) for value in op.inputs[1:] if value.data is not None]
    refuse_unless(len(vectors) == 4, "its statistics are computed")
    scale, bias, mean, variance = vectors
    # FP16 would flush a tiny variance and epsilon to zero, so they are first folded into a scale and a shift.
    factor = scale / np.sqrt(variance + norm.epsilon)
    folded = (factor, bias - mean * factor, np.zeros_like(mean), np.ones_like(variance))
    return g.node("BatchNormalization", g.read(op.inputs[0]), *map(g.constant, folded), epsilon=0.0)


@converts(LayerNorm)
def _layer_norm(g: Fragment, norm: LayerNorm, op: Op) -> str:
    return g.node("LayerNormalization", *map(g.read, op.inputs), axis=-1, epsilon=norm.epsilon)


@converts(Unary)
def _unary(g: Fragment, unary: Unary, op: Op) -> str:
    x, a, b = g.read(op.inputs[0]), float(unary.a), float(unary.b)
    match unary.kind:
        case "affine":
            return g.node("Add", g.node("Mul", x, g.constant(a)), g.constant(b))
        case "clip":
            limit = float(np.finfo(g.dtype).max)
            return g.node("Clip", x, *map(g.constant, np.clip([a, b], -limit, limit)))
        case "leaky_relu":
            return g.node("LeakyRelu", x, alpha=a)
        case "hard_sigmoid":
            return g.node("HardSigmoid", x, alpha=a, beta=b)
        case "hard_swish":
            return g.node("Mul", x, g.node("HardSigmoid", x, alpha=1 / 6, beta=0.5))
        case "swish":
            return g.node("Mul", x, g.node("Sigmoid", x))
        case "mish":
            return g.node("Mul", x, g.node("Tanh", g.node("Softplus", x)))
        case "gelu":
            gate = g.node("Add", g.node("Erf", g.node("Div", x, g.constant(math.sqrt(2)))), g.constant(1))
            return g.node("Mul", g.node("Mul", x, gate), g.constant(0.5))
    refuse_unless(unary.kind in _PLAIN_UNARY, f"{unary.kind} has no converter")
    return g.node(unary.kind.title(), x)


@converts(Binary)
def _binary(g: Fragment, binary: Binary, op: Op) -> str:
    refuse_unless(binary.kind in _BINARY, f"{binary.kind} has no converter")
    return g.node(binary.kind.title(), *map(g.read, op.inputs))


@converts(Pool)
def _pool(g: Fragment, pool: Pool, op: Op) -> str:
    refuse_unless(not op.needs, "its padding depends on the request")
    counts_pads = pool.kind == "average" and not pool.exclusive
    is_even = not pool.ceil_mode and all(before == after for before, after in pool.pads)
    refuse_unless(is_even or not counts_pads, "it averages over padding that is uneven")
    # ONNX's ceil mode drops a last window that Paddle keeps, but more padding says the same as Paddle's.
    pads = [(a, b + (stride - 1) * pool.ceil_mode) for (a, b), stride in zip(pool.pads, pool.strides, strict=True)]
    for size, window, (before, after) in zip(op.inputs[0].shape[2:], pool.window, pads, strict=True):
        refuse_unless(max(hint(before), hint(after)) < window, "a window may lie wholly in its padding")
        g.conditions.append(at_least(size + before + after, window))
    window_ = {"kernel_shape": pool.window, "strides": pool.strides, "pads": _flat(tuple(pads))}
    if pool.kind == "max":
        return g.node("MaxPool", g.read(op.inputs[0]), **window_)
    return g.node("AveragePool", g.read(op.inputs[0]), count_include_pad=int(counts_pads), **window_)


@converts(Resize)
def _resize(g: Fragment, resize: Resize, op: Op) -> str:
    (x,) = op.inputs
    refuse_unless(resize.mode != "cubic" and x.rank == 4, "only nearest and bilinear resizing convert")
    factors = [new // old for new, old in zip(resize.size, x.shape[2:], strict=True)]
    is_multiple = all(
        isinstance(factor, int) and factor * old == new and scale in (0, factor)
        for factor, old, new, scale in zip(factors, x.shape[2:], resize.size, resize.scales or (0, 0), strict=True)
    )
    # Otherwise the engine's rounding, or the ratio it takes, would differ from Paddle's.
    refuse_unless(is_multiple or not resize.scales, "its scale is not a whole number")
    if resize.mode == "nearest":
        is_exact = is_multiple and not resize.align_corners and all(hint(f) & (hint(f) - 1) == 0 for f in factors)
        refuse_unless(is_exact, "it does not enlarge by a power of two")
    centres = "align_corners" if resize.align_corners else "pytorch_half_pixel" if resize.half_pixel else "asymmetric"
    target = [g.constant([1, 1, *factors], FLOAT32)] if is_multiple else ["", g.sizes(op.output.shape)]
    how = {"mode": resize.mode, "nearest_mode": "floor", "coordinate_transformation_mode": centres}
    return g.node("Resize", g.read(x), "", *target, **how)


@converts(MatMul)
def _matmul(g: Fragment, _: MatMul, op: Op) -> str:
    return g.node("MatMul", *map(g.read, op.inputs))


@converts(Softmax)
def _softmax(g: Fragment, softmax: Softmax, op: Op) -> str:
    return g.node("Softmax", g.read(op.inputs[0]), axis=softmax.axis)


@converts(Reduce)
def _reduce(g: Fragment, reduce: Reduce, op: Op) -> str:
    refuse_unless(reduce.axes, "it reduces no axis")
    x = g.read(op.inputs[0])
    if reduce.kind == "mean" and op.output.rank == 4 and sorted(reduce.axes) == [2, 3]:
        return g.node("GlobalAveragePool", x)
    if reduce.kind == "sum":
        return g.node("ReduceSum", x, g.sizes(reduce.axes))
    return g.node(f"Reduce{reduce.kind.title()}", x, axes=reduce.axes)


@converts(Reshape)
def _reshape(g: Fragment, reshape: Reshape, op: Op) -> str:
    shape = [size if g.knows(size) else -1 for size in reshape.shape]
    refuse_unless(shape.count(-1) <= 1, "it needs two sizes that no tensor has")
    return g.node("Reshape", g.read(op.inputs[0]), g.sizes(shape))


@converts(Squeeze)
def _squeeze(g: Fragment, squeeze: Squeeze, op: Op) -> str:
    x = g.read(op.inputs[0])
    return g.node("Squeeze", x, g.sizes(squeeze.axes)) if squeeze.axes else x


@converts(Transpose)
def _transpose(g: Fragment, transpose: Transpose, op: Op) -> str:
    refuse_unless(transpose.axes, "it has no axes")
    return g.node("Transpose", g.read(op.inputs[0]), perm=transpose.axes)


@converts(Slice)
def _slice(g: Fragment, cut: Slice, op: Op) -> str:
    refuse_unless(cut.step > 0, "it steps backwards")
    return g.node("Slice", g.read(op.inputs[0]), *(g.sizes([n]) for n in (cut.start, cut.end, cut.axis, cut.step)))


@converts(Expand)
def _expand(g: Fragment, expand: Expand, op: Op) -> str:
    return g.node("Expand", g.read(op.inputs[0]), g.sizes(expand.shape))


@converts(Concat)
def _concat(g: Fragment, concat: Concat, op: Op) -> str:
    return g.node("Concat", *map(g.read, op.inputs), axis=concat.axis)


def _padding(
    pads: tuple[tuple[Size, Size], ...], op: Op, window: tuple[Size, ...], strides: tuple[int, ...], same_allowed: bool
) -> dict[str, object]:
    if not any(isinstance(pad, Expr) for pair in pads for pad in pair):
        return {"pads": _flat(pads)}
    axes = zip(op.inputs[0].shape[2:], window, strides, strict=True)
    totals = [maximum((ceildiv(size, stride) - 1) * stride + reach - size, 0) for size, reach, stride in axes]
    is_same = pads == tuple((total // 2, total - total // 2) for total in totals)
    refuse_unless(is_same and same_allowed, "its padding depends on the request")
    return {"auto_pad": "SAME_UPPER"}


def _flat(pads: tuple[tuple[Size, Size], ...]) -> list[Size]:
    return [pair[side] for side in (0, 1) for pair in pads]
