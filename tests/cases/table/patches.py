"""Ops that move a picture's pixels between its channels, rows and columns."""

import paddle
import paddle.nn.functional as F

from tests.cases.language import PADDLE, case, floats, op

N, H, W = (2, 1), (4, 2), (2, 6)
SHUFFLES = [F.pixel_shuffle, F.pixel_unshuffle, F.channel_shuffle]

case("shuffles", lambda x: [shuffle(x, 2) for shuffle in SHUFFLES], x=floats(N, 12, 4, 6))
case("shuffles_channels_last", lambda x: [shuffle(x, 2, "NHWC") for shuffle in SHUFFLES], x=floats(N, 2, 4, 12))
case(
    "shuffle_channel",
    lambda x: paddle._C_ops.shuffle_channel(x, 3) if PADDLE == 3 else op("shuffle_channel", {"X": x}, group=3),
    x=floats(N, 6, H, W),
)
case(
    "temporal_shift",
    lambda x: [F.temporal_shift(x, 3, 0.2), F.temporal_shift(x, 1, 0.3, data_format="NHWC")],
    x=floats((6, 3), 10, 2, (4, 7)),
)
case(
    "unfold",
    lambda x: [F.unfold(x, 2), F.unfold(x, [3, 2], [2, 1], [1, 0, 2, 1], [1, 2])],
    x=floats(N, 2, (4, 5), (5, 3)),
)
case(
    "fold",
    lambda x: [F.fold(x, [4, 6], [3, 2], [1, 1]), F.fold(x, [4, 7], [3, 2], [2, 1], [1, 0], [1, 2])],
    x=floats(2, 12, 10),
)
case(
    "im2sequence",
    lambda x: op("im2sequence", {"X": x}, kernels=[3, 2], strides=[1, 2], paddings=[1, 0, 0, 1]),
    x=floats(N, 2, 3, (5, 2)),
    only=2,
)
