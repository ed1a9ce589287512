"""Pooling, and its reverse."""

import paddle.nn.functional as F

from tests.cases.language import case, distinct, floats, op

N, H, W = (2, 1), (9, 6), (7, 12)

case(
    "max",
    lambda x: [
        F.max_pool2d(x, 2),
        F.max_pool2d(x, 3, 2, 1),
        F.max_pool2d(x, (3, 2), (2, 3), ceil_mode=True),
        F.max_pool2d(x, 3, 2, [0, 1, 2, 0]),
        F.max_pool2d(x, (4, 3), 2, "SAME"),
        F.max_pool2d(x, 3, 3, "VALID"),
        F.max_pool2d(x, 5, 1, 2),
    ],
    x=floats(N, 3, H, W),
)
case(
    "average",
    lambda x: [
        F.avg_pool2d(x, window, stride, padding, ceil_mode=ceil, exclusive=exclusive)
        for window, stride, padding, ceil in [
            (2, 2, 0, True),
            (3, 2, 1, True),
            (3, 2, [0, 1, 2, 0], False),
            ((4, 3), 2, "SAME", False),
        ]
        for exclusive in (True, False)
    ],
    x=floats(N, 3, H, W),
)
case("window_too_large", lambda x: [F.max_pool2d(x, 3), F.avg_pool2d(x, (3, 2))], x=floats(1, 2, (2, 3), (7, 1)))
case(
    "adaptive",
    lambda x: [[F.adaptive_avg_pool2d(x, size), F.adaptive_max_pool2d(x, size)] for size in (1, (3, 5), (10, 1))],
    x=floats(N, 3, H, W),
)
case(
    "channels_last",
    lambda x: (
        [F.max_pool2d(x, 3, 2, "SAME", data_format="NHWC")]
        + [F.adaptive_avg_pool2d(x, size, data_format="NHWC") for size in (1, (2, 3))]
    ),
    x=floats(N, H, W, 3),
)
case(
    "global",
    lambda x: [
        op("pool2d", {"X": x}, ksize=[2, 2], paddings=[1, 1], global_pooling=True, pooling_type=kind)
        for kind in ("max", "avg")
    ],
    x=floats(N, 3, H, W),
    only=2,
)
case(
    "one_axis",
    lambda x: [F.max_pool1d(x, 3, 2, 1), F.avg_pool1d(x, 2, ceil_mode=True), F.adaptive_avg_pool1d(x, 3)],
    x=floats(N, 3, W),
)
case(
    "three_axes",
    lambda x: [
        F.max_pool3d(x, (2, 3, 2), 2, (0, 1, 1)),
        F.avg_pool3d(x, 3, 2, 1, ceil_mode=True, exclusive=False),
        F.adaptive_avg_pool3d(x, (2, 3, 1)),
        F.adaptive_avg_pool3d(x, 1),
        F.max_pool3d(x, 2, 1, return_mask=True),
    ],
    x=floats(N, 2, (3, 4), (4, 5), 3),
)
case(
    "with_index",
    lambda x: [
        F.max_pool2d(x, (3, 2), (2, 1), 1, return_mask=True),
        F.max_pool2d(x.round(), 3, 2, return_mask=True),
        F.adaptive_max_pool2d(x, (4, 3), return_mask=True),
        F.adaptive_max_pool2d(x, 1, return_mask=True),
    ],
    x=floats(N, 2, H, W),
)
case("with_index_ceil", lambda x: F.max_pool2d(x, 2, return_mask=True, ceil_mode=True), x=floats(N, 2, H, W), only=3)
case(
    "unpool",
    lambda x, y: [
        F.max_unpool2d(*F.max_pool2d(x, 2, return_mask=True), 2, output_size=[5, 6]),
        F.max_unpool3d(*F.max_pool3d(y, 2, return_mask=True), 2),
    ],
    x=distinct(N, 2, 5, 6),
    y=distinct(N, 2, 2, 4, 4),
)
case("maxout", lambda x: [F.maxout(x, 3), F.maxout(x, 2, axis=-1)], x=floats(N, 6, (3, 2), 4))
case(
    "power",
    lambda x: [F.lp_pool2d(x, 2, 3, 2, 1, ceil_mode=True), F.lp_pool2d(x, 1.5, (2, 1), data_format="NHWC")],
    x=floats(N, 3, H, W, low=0),
    only=3,
)
case(
    "window_outside",
    lambda x, volume: [
        [F.avg_pool2d(x, k, s, p, ceil_mode=True, exclusive=exclusive) for k, s, p in [(4, 4, 2), (1, 5, 0), (3, 5, 1)]]
        + [F.avg_pool3d(volume, 1, 5, ceil_mode=True, exclusive=exclusive)]
        for exclusive in (True, False)
    ],
    x=floats(1, 2, 12, 17),
    volume=floats(1, 1, 3, 2, 7),
)
case(
    "with_index_outside",
    lambda x: F.max_pool2d(x, 2, 3, return_mask=True, ceil_mode=True),
    x=floats(N, 2, (9, 8), (6, 9)),
    only=3,
)
