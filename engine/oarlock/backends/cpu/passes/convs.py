"""What the passes ask about convolutions and their gates."""

from oarlock.backends.cpu.launchers.convolution import has_kernel
from oarlock.backends.cpu.operators import Convs
from oarlock.ops.convolution import Conv
from oarlock.ops.elementwise import Binary
from oarlock.ops.epilogue import Epilogue
from oarlock.passes.rewriting import Rewriter
from oarlock.program.graph import Op
from oarlock.program.values import FLOAT32, Value


def as_convs(op: Op | None) -> Convs | None:
    """The op as a chain, if it is one or is a convolution that could be a stage of one."""
    if op is None or not isinstance(op.operator, Conv | Convs):
        return None
    if isinstance(op.operator, Convs):
        return op.operator
    fixed = all(isinstance(pad, int) for pair in op.operator.pads for pad in pair)
    return Convs((op.operator,)) if fixed and op.output.rank == 4 and has_kernel(op) else None


def unpadded(epilogue: Epilogue) -> Conv:
    return Conv((1, 1), ((0, 0), (0, 0)), (1, 1), epilogue=epilogue)


def is_pointwise(op: Op) -> bool:
    conv = op.operator
    return isinstance(conv, Conv) and op.inputs[1].shape[2:] == conv.strides == (1, 1) and conv.pads == ((0, 0), (0, 0))


def gating(rewriter: Rewriter, value: Value) -> tuple[Op, Value, Value] | None:
    """The op, picture and gate, if the value has one reader and is a picture times a factor for each channel."""
    op = rewriter.sole_producer(value)
    if op and op.operator == Binary("mul") and value.rank == 4 and value.dtype == FLOAT32:
        for picture, gate in (op.inputs, op.inputs[::-1]):
            if picture.shape == value.shape and gate.shape[1:] == (value.shape[1], 1, 1):
                return op, picture, gate
    return None
