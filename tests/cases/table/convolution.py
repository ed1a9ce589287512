"""Convolutions: plain, transposed and deformable."""

import paddle.nn.functional as F
from paddle.vision.ops import deform_conv2d

from tests.cases.language import PADDLE, case, floats, given, op, weight

N, H, W = (2, 1), (9, 6), (7, 12)

case(
    "conv2d",
    lambda x: [
        F.conv2d(x, weight(5, 6, 3, 3), weight(5), padding=1),
        F.conv2d(x, weight(19, 6, 1, 1)),
        F.conv2d(x, weight(3, 6, 1, 1), stride=2, padding=1),
        F.conv2d(x, weight(4, 3, 3, 2), stride=(2, 1), padding=[0, 2, 1, 0], dilation=(1, 2), groups=2),
        F.conv2d(x, weight(2, 6, 4, 3), stride=(2, 3), padding="SAME"),
        F.conv2d(x, weight(2, 6, 3, 3), padding="SAME", dilation=2),
        F.conv2d(x, weight(2, 6, 5, 1), stride=2, padding="VALID"),
    ],
    x=floats(N, 6, H, W),
)
case(
    "depthwise",
    lambda x: [
        F.conv2d(x, weight(6, 1, 3, 3), weight(6), padding=1, groups=6),
        F.conv2d(x, weight(6, 1, 5, 5), stride=(2, 1), padding=2, groups=6),
        F.conv2d(x, weight(12, 1, 2, 3), padding=[1, 2], dilation=2, groups=6),
    ],
    x=floats(N, 6, H, W),
)
case("computed_weights", lambda x, w: F.conv2d(x, w, groups=2), x=floats(N, 4, H, W), w=floats(6, 2, (3, 2), 2))
case(
    "channels_last",
    lambda x: [
        F.conv2d(x, weight(5, 4, 3, 2), weight(5), stride=2, padding="SAME", data_format="NHWC"),
        F.conv2d(x, weight(4, 1, 3, 3), padding=[[0, 0], [1, 0], [0, 2], [0, 0]], groups=4, data_format="NHWC"),
        F.conv2d_transpose(x, weight(4, 2, 2, 3), weight(2), stride=(2, 1), data_format="NHWC"),
    ],
    x=floats(N, H, W, 4),
)
case(
    "transposed",
    lambda x: [
        F.conv2d_transpose(x, weight(4, 3, 2, 2), weight(3), stride=2),
        F.conv2d_transpose(x, weight(4, 1, 4, 4), stride=2, padding=1, groups=4),
        F.conv2d_transpose(x, weight(4, 3, 3, 3), stride=(2, 3), padding=1, output_padding=(1, 2), groups=2),
        F.conv2d_transpose(x, weight(4, 1, 3, 2), padding=[0, 2, 1, 0], dilation=(2, 3)),
        F.conv2d_transpose(x, weight(4, 1, 3, 4), stride=2, padding="SAME"),
        F.conv2d_transpose(x, weight(4, 1, 1, 2), stride=3, padding="VALID"),
    ],
    x=floats(N, 4, (4, 3), (3, 6)),
)
case(
    "transposed_to_size",
    lambda x, size: [F.conv2d_transpose(x, weight(2, 2, 3, 3), stride=2, output_size=to) for to in ([10, 7], size)],
    x=floats(N, 2, 4, 3),
    size=given([9, 8], [10, 7], dtype="int32"),
)
case(
    "one_axis",
    lambda x: [
        F.conv1d(x, weight(6, 2, 3), weight(6), stride=2, padding=[2, 0], dilation=2, groups=2),
        F.conv1d_transpose(x, weight(4, 3, 4), stride=2, padding=1),
    ],
    x=floats(N, 4, W),
)
case(
    "three_axes",
    lambda x: [
        F.conv3d(x, weight(4, 1, 2, 3, 2), weight(4), stride=(1, 2, 1), padding=(1, 0, 1), groups=2),
        F.conv3d(x.transpose([0, 2, 3, 4, 1]), weight(3, 2, 3, 3, 3), stride=2, padding="SAME", data_format="NDHWC"),
        F.conv3d_transpose(x, weight(2, 1, 2, 2, 3), stride=(2, 1, 2), padding=(0, 0, 1), output_padding=(1, 0, 0)),
    ],
    x=floats(N, 2, (3, 2), (4, 5), 3),
)
case(
    "deformable",
    lambda x, offset, mask: [
        deform_conv2d(x, offset, weight(6, 2, 3, 2), None, (2, 1), 1, (1, 2), deformable_groups=2, groups=2, mask=each)
        for each in (mask, None)
    ],
    x=floats(N, 4, (5, 6), (4, 3)),
    offset=floats(N, 24, 3, (4, 3), low=-3, high=3),
    mask=floats(N, 12, 3, (4, 3), low=0, high=1),
)


def _depthwise_by_name(x):
    """Paddle's functions write these spellings only for some builds."""
    if PADDLE == 2:
        slots, settings = {"Input": x, "Filter": weight(4, 1, 3, 3)}, {"groups": 4, "strides": [2, 1]}
        names = ("depthwise_conv2d", "depthwise_conv2d_transpose")
        return [op(name, slots, {"Output": "float32"}, **settings) for name in names]
    from paddle import _C_ops as ops

    settings = [2, 1], [0, 1], "EXPLICIT", 4, [1, 1], "NCHW"
    return [
        ops.depthwise_conv2d(x, weight(4, 1, 3, 3), *settings),
        ops.depthwise_conv2d_transpose(x, weight(4, 1, 3, 3), *settings[:2], [], [], *settings[2:]),
    ]


case("depthwise_by_name", _depthwise_by_name, x=floats(N, 4, 4, (3, 5)))
