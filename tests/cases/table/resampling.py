"""Interpolation, and sampling at computed places."""

import paddle
import paddle.nn.functional as F

from tests.cases.language import PADDLE, case, floats, given, op

N, H, W = (2, 1), (5, 10), (4, 3)
ALIGNMENTS = [{"align_corners": True}, {"align_mode": 0}, {"align_mode": 1}]
TARGETS = [{"scale_factor": 2}, {"scale_factor": [0.7, 1.6]}, {"size": [3, 7]}, {"size": [1, 3]}]
PADDINGS = ("zeros", "border", "reflection")


def _resized(mode, alignments):
    return lambda x: [F.interpolate(x, mode=mode, **how, **target) for how in alignments for target in TARGETS]


case("nearest", _resized("nearest", [{}]), x=floats(N, 3, H, W))
case("bilinear", _resized("bilinear", ALIGNMENTS), x=floats(N, 2, H, W))
case("bicubic", _resized("bicubic", ALIGNMENTS[:2]), x=floats(N, 2, H, W))
case(
    "rounded_scales",
    lambda x: [F.interpolate(x, scale_factor=[scale, 1]) for scale in (0.1, 0.35, 0.7, 0.9, 1 / 3, 1.3, 2.1)],
    x=floats(1, 1, (10, 20, 30, 60, 90, 100, 180), 1),
)
case(
    "computed_size",
    lambda x, size: [
        F.interpolate(x, size, mode="bilinear"),
        F.interpolate(x, [size[0], 5]),
        F.interpolate(x, paddle.shape(x)[2:] * 2 - 1, mode="bilinear", align_corners=True),
    ],
    x=floats(N, 2, H, W),
    size=given([3, 8], [10, 3], dtype="int32"),
)
case(
    "channels_last",
    lambda x: [F.interpolate(x, scale_factor=1.5, mode=mode, data_format="NHWC") for mode in ("nearest", "bilinear")],
    x=floats(N, H, W, 3),
)
case(
    "other_ranks",
    lambda x, y: [
        [F.interpolate(x, [7], mode="linear", data_format="NCW", **how) for how in ALIGNMENTS],
        [F.interpolate(y, [3, 2, 5], mode="trilinear", data_format="NCDHW", **how) for how in ALIGNMENTS],
        F.interpolate(y, scale_factor=1.5, data_format="NCDHW"),
    ],
    x=floats(N, 2, H),
    y=floats(N, 2, 2, W, 3),
)
case(
    "legacy",
    lambda x, size: (
        [
            op(f"{method}_interp{version}", {"X": x, **slots}, interp_method=method, align_corners=corners, **target)
            for method, version, scale in [("nearest", "", 1.6), ("bilinear", "", 1.6), ("nearest", "_v2", [1.6, 1.6])]
            for corners in (True, False)
            for slots, target in [({}, {"scale": scale}), ({"OutSize": size}, {"out_h": 2, "out_w": 2})]
        ]
        + [op("bilinear_interp_v2", {"X": x, "Scale": paddle.full([1], 1.5)}, align_corners=False, align_mode=0)]
    ),
    x=floats(N, 2, H, W),
    size=given([3, 8], [7, 3], dtype="int32"),
    only=2,
)
case(
    "legacy_other_ranks",
    lambda x: [
        op("linear_interp", {"X": x[:, :, 0]}, interp_method="linear", out_w=7),
        op("bicubic_interp", {"X": x}, interp_method="bicubic", scale=1.6, align_corners=False),
        op("trilinear_interp", {"X": x.unsqueeze(1)}, interp_method="trilinear", out_d=3, out_h=2, out_w=5),
    ],
    x=floats(N, 2, H, W),
    only=2,
)
case(
    "grid_sample",
    lambda x, grid: [
        F.grid_sample(x, grid + 0.001, mode, padding, corners)
        for mode in ("bilinear", "nearest")
        for padding in PADDINGS
        for corners in (True, False)
    ],
    x=floats(N, 3, (5, 1), W),
    grid=floats(N, (3, 2), 4, 2, low=-2.5, high=2.5),
)
case(
    "grid_sample_volume",
    lambda x, grid: [F.grid_sample(x, grid, "bilinear", padding, padding != "zeros") for padding in PADDINGS],
    x=floats(N, 2, 3, 4, W),
    grid=floats(N, 2, 3, 2, 3, low=-1.5, high=1.5),
)
case(
    "affine_grid",
    lambda theta, solid, shape: [
        [F.affine_grid(theta, shape, corners), F.affine_grid(solid, [2, 1, 2, 3, 4], corners)]
        for corners in (True, False)
    ],
    theta=floats(2, 2, 3),
    solid=floats(2, 3, 4),
    shape=given([2, 3, 4, 5], [2, 1, 2, 3], dtype="int32"),
)


def _by_fed_scale(method, x, scale, **attributes):
    if PADDLE == 2:
        return op(f"{method}_interp_v2", {"X": x, "Scale": scale}, interp_method=method, **attributes)
    corners, mode = attributes.get("align_corners"), attributes.get("align_mode", 1)
    return getattr(paddle._C_ops, f"{method}_interp")(
        x, None, None, scale, "NCHW", -1, -1, -1, [], method, corners, mode
    )


case(
    "fed_scale",
    lambda x, one, each: [
        [_by_fed_scale("nearest", x, scale, align_corners=False) for scale in (one, each)],
        [_by_fed_scale("bilinear", x, each, align_corners=False, align_mode=mode) for mode in (0, 1)],
        _by_fed_scale("bilinear", x, one, align_corners=True),
        _by_fed_scale("bicubic", x, each, align_corners=False),
        _by_fed_scale("linear", x[:, :, 0], one, align_corners=False),
        _by_fed_scale("trilinear", paddle.stack([x, -x, x * 2], 2), one, align_corners=False, align_mode=0),
    ],
    x=floats(1, 2, (5, 10, 4), (4, 3, 10)),
    one=given([1.5], [0.7], [1.3], dtype="float32"),
    each=given([2, 0.6], [0.9, 1.7], [1.1, 0.35], dtype="float32"),
)
