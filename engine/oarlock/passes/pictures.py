"""What the passes ask about convolutions of pictures, and their gates."""

from oarlock.ops.convolution import Conv
from oarlock.ops.elementwise import Binary
from oarlock.passes.rewriting import Rewriter
from oarlock.program.graph import Op
from oarlock.program.values import FLOAT32, Value


def plain_conv(op: Op | None) -> Conv | None:
    """The operator of a 2-D convolution in FP32, with constant weights and padding, that has absorbed no other op."""
    if op is None or type(conv := op.operator) is not Conv or op.inputs[1].data is None or op.needs:
        return None
    return conv if op.output.rank == 4 and op.output.dtype == FLOAT32 else None


def pointwise_conv(op: Op | None) -> Conv | None:
    """As `plain_conv`, if it also reads each pixel alone and adds no residual."""
    if op is None or not (conv := plain_conv(op)) or conv.epilogue.residual:
        return None
    return conv if op.inputs[1].shape[2:] == conv.strides == (1, 1) and conv.pads == ((0, 0), (0, 0)) else None


def gating(rewriter: Rewriter, value: Value) -> tuple[Op, Value, Value] | None:
    """The op, picture and gate, if the value has one reader and is a picture times a factor for each channel."""
    op = rewriter.sole_producer(value)
    if op and op.operator == Binary("mul") and value.rank == 4 and value.dtype == FLOAT32:
        for picture, gate in (op.inputs, op.inputs[::-1]):
            if picture.shape == value.shape and gate.shape[1:] == (value.shape[1], 1, 1):
                return op, picture, gate
    return None
