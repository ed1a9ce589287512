"""The gate of a squeeze-and-excite block, in two launches: partial sums of each channel, and all the rest."""

from oarlock.backends.cuda.launchers.base import LAUNCHERS, REALS, divisor, launch_blocks, power_of_two
from oarlock.backends.fields import epilogue, image, read_picture, scratch, write_picture
from oarlock.ops.gates import ChannelGate
from oarlock.planning.launching import Kernels
from oarlock.program.graph import Op
from oarlock.program.sizes import ceildiv, maximum, product
from oarlock.program.values import FLOAT32

_THREADS, _MOST_CHANNELS, _TILE = 256, 2048, 64  # As in gates.cu.
_MOST_QUADS_ACROSS, _FEWEST_PIXELS_EACH, _MOST_PARTS = 32, 8, 128
_MOST_REPEATED_WEIGHTS = 1 << 18  # Every block reads all but the last stage's. Beyond this, products are quicker.


def _has_kernel(op: Op) -> bool:
    x, stages = op.inputs[0], [value.data for value in op.inputs[1:] if value.data is not None]
    is_plain = x.dtype in REALS and op.output.dtype == x.dtype and len(stages) == len(op.inputs) - 1
    fits = all(each.shape[1] <= _MOST_CHANNELS for each in stages)
    return is_plain and fits and sum(each.size for each in stages[:-1]) <= _MOST_REPEATED_WEIGHTS


@LAUNCHERS.register(ChannelGate, when=_has_kernel)
def channel_gate(kernels: Kernels, op: Op, operator: ChannelGate) -> None:
    source, output = read_picture(kernels, op.inputs[0]), write_picture(kernels, op.output)
    matrices = [value.data[:, :, 0, 0].T.astype(FLOAT32) for value in op.inputs[1:] if value.data is not None]
    (batch, _, height, width), channels = source.shape, len(matrices[0])
    across = min(power_of_two(-(-channels // 4)), _MOST_QUADS_ACROSS)
    # The parts follow from the picture's size alone, so its sums do not depend on the batch.
    part_length = maximum(ceildiv(height * width, _MOST_PARTS), _FEWEST_PIXELS_EACH * _THREADS // across)
    parts, channel_tiles = ceildiv(height * width, part_length), ceildiv(channels, 4 * across)
    shared = {
        "sums": scratch(kernels, (batch, parts, channels), FLOAT32).address,
        "channels": channels,
        "pixels": height * width,
    }
    summing = {
        "input": image(source),
        "width": divisor(width),
        "part_length": part_length,
        "quads_across": across,
        "channel_tiles": divisor(channel_tiles),
        "parts": divisor(parts),
    }
    launch_blocks(kernels, "channel_sums", shared | summing, product((batch, parts, channel_tiles)), source.dtype)

    stages = [
        {"weights": kernels.constant(matrix), "outputs": matrix.shape[1], "epilogue": epilogue(kernels, stage)}
        for matrix, stage in zip(matrices, operator.stages, strict=True)
    ]
    tiles = ceildiv(matrices[-1].shape[1], _TILE)
    gating = {"parts": parts, "stage_count": len(stages), "stages": stages, "tiles": divisor(tiles)}
    launch_blocks(kernels, "channel_gate", shared | gating | {"output": image(output)}, batch * tiles, source.dtype)
