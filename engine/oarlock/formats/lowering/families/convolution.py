"""Convolutions: plain, transposed and deformable. Paddle writes one-dimensional ones as two-dimensional."""

from oarlock.errors import ModelError
from oarlock.formats.lowering import Node, lowers
from oarlock.formats.lowering.formula import Term
from oarlock.formats.lowering.pictures import channels_first, in_own_layout, padding, per_channel, positive
from oarlock.formats.lowering.tensors import declared_sizes
from oarlock.ops.convolution import Conv, ConvTranspose
from oarlock.ops.sampling import DeformableColumns
from oarlock.program.sizes import Size, product
from oarlock.program.values import Value

_PLAIN = "conv2d depthwise_conv2d conv3d"
_TRANSPOSED = "conv2d_transpose depthwise_conv2d_transpose conv3d_transpose"


@lowers(_PLAIN, pir=_PLAIN, inputs="Input Filter", outputs="Output")
def conv(op: Node) -> Value:
    x, weights = _operands(op)
    if op.flag("fuse_relu_before_depthwise_conv"):
        x = x.unary("relu")
    return _with_bias(op, x.apply(Conv(*_geometry(op, x, weights)), weights))


@lowers(_TRANSPOSED, pir=_TRANSPOSED, inputs="Input Filter output_size", outputs="Output")
def conv_transpose(op: Node) -> Value:
    x, weights = _operands(op)
    strides, pads, dilations, groups = _geometry(op, x, weights)
    wanted = op.sizes("output_size", default=())
    extra = wanted or op.sizes("output_padding", default=())
    if len(extra) not in (0, len(strides)):
        raise ModelError(f"its output_size or output_padding must have {len(strides)} numbers, not {len(extra)}")
    if wanted:
        axes = zip(wanted, x.shape[2:], weights.shape[2:], strides, pads, dilations, strict=True)
        extra = tuple(out - ((size - 1) * s + (k - 1) * d + 1 - sum(p)) for out, size, k, s, p, d in axes)
    extra = extra if any(size != 0 for size in extra) else ()
    return _with_bias(op, x.apply(ConvTranspose(strides, pads, dilations, groups, extra), weights))


@lowers(
    "deformable_conv deformable_conv_v1", pir="deformable_conv", inputs="Input Offset Filter Mask", outputs="Output"
)
def deformable_conv(op: Node) -> Value:
    weights = Term.of(op, "Filter", None, None, None, None)
    kernel = declared_sizes("its Filter", weights.shape[2:])
    weights = weights.expect("its input Filter", None, None, *kernel)
    strides, dilations = positive(op, "strides", 2, 1), positive(op, "dilations", 2, 1)
    taps = DeformableColumns(kernel, strides, op.integers("paddings"), dilations, op.integer("deformable_groups"))
    columns = op.emit(taps, op.input("Input"), op.input("Offset"), *op.inputs("Mask"))
    pointwise = weights.reshape(weights.shape[0], product(weights.shape[1:]), 1, 1)
    return op.emit(Conv((1, 1), ((0, 0), (0, 0)), (1, 1), op.integer("groups", default=1)), columns, pointwise.value)


def _operands(op: Node) -> tuple[Term, Term]:
    rank = 5 if "3d" in op.type else 4
    return channels_first(op, "Input", rank), Term.of(op, "Filter", *[None] * rank)


def _geometry(
    op: Node, x: Term, weights: Term
) -> tuple[tuple[int, ...], tuple[tuple[Size, Size], ...], tuple[int, ...], int]:
    """Strides, pads, dilations and groups. Under SAME padding, Paddle ignores the dilations."""
    axes = x.rank - 2
    strides = positive(op, "strides", axes, 1)
    is_same = op.text("padding_algorithm", default="EXPLICIT") == "SAME"
    dilations = (1,) * axes if is_same else positive(op, "dilations", axes, 1)
    return strides, padding(op, x.shape[2:], weights.shape[2:], strides), dilations, op.integer("groups", default=1)


def _with_bias(op: Node, sums: Term) -> Value:
    return in_own_layout(op, sums + per_channel(Term.of(op, "Bias"), sums) if op.inputs("Bias") else sums)
