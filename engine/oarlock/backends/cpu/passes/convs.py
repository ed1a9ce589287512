"""What the passes ask about convolutions."""

from oarlock.backends.cpu.launchers.convolution import has_kernel
from oarlock.backends.cpu.operators import Convs
from oarlock.ops.convolution import Conv
from oarlock.ops.epilogue import Epilogue
from oarlock.ops.gates import GatedConv
from oarlock.program.graph import Op


def as_convs(op: Op | None) -> Convs | None:
    """The op as a chain, if it is one or is a convolution that could be a stage of one."""
    if op is None or not isinstance(op.operator, Conv | Convs):
        return None
    if isinstance(op.operator, Convs):
        return op.operator
    fixed = all(isinstance(pad, int) for pair in op.operator.pads for pad in pair)
    convs = Convs((Conv(**vars(op.operator)),), gated=isinstance(op.operator, GatedConv))
    return convs if fixed and op.output.rank == 4 and has_kernel(op) else None


def unpadded(epilogue: Epilogue) -> Conv:
    return Conv((1, 1), ((0, 0), (0, 0)), (1, 1), epilogue=epilogue)
