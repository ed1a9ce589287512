"""Normalisation, dropout and PReLU."""

import paddle
import paddle.incubate.nn.functional as fused
import paddle.nn.functional as F

from tests.cases.language import PADDLE, case, floats, op, weight

N, H, W = (2, 1), (3, 5), (4, 2)


def _batch_norm(x, channels, layout):
    statistics = weight(channels), weight(channels, low=0.1, high=2)
    return F.batch_norm(x, *statistics, weight(channels), weight(channels), epsilon=0.0009, data_format=layout)


case(
    "batch_norm",
    lambda x, y: [
        _batch_norm(x, 6, "NCHW"),
        _batch_norm(x[0].transpose([1, 0, 2]), 6, "NCL"),
        _batch_norm(x.unsqueeze(2), 6, "NCDHW"),
        _batch_norm(y, 5, "NHWC"),
        _batch_norm(y[:, 0, 0], 5, "NC"),
        F.batch_norm(x, weight(6), weight(6, low=0.1, high=2)),
    ],
    x=floats(N, 6, H, W),
    y=floats(N, H, W, 5),
)
case(
    "layer_norm",
    lambda x: [
        F.layer_norm(x, [19], weight(19), weight(19), epsilon=0.0009),
        F.layer_norm(x, [3, 19], weight(57), weight(57)),
        F.layer_norm(x, [19]),
        F.layer_norm(x, [19], bias=weight(19)),
    ],
    x=floats(N, H, 3, 19),
)


def _group_norm(x, groups, layout, affine=True):
    parameters = {} if affine else {"weight_attr": False, "bias_attr": False}
    layer = paddle.nn.GroupNorm(groups, 6, 0.01, data_format=layout, **parameters)
    if affine:
        layer.weight, layer.bias = weight(6), weight(6)
    return layer(x)


case(
    "group_norm",
    lambda x: [
        [_group_norm(x, groups, "NCHW") for groups in (1, 2, 6)],
        _group_norm(x[:, :, 0], 3, "NCHW", affine=False),
        _group_norm(x.transpose([0, 2, 3, 1]), 3, "NHWC"),
    ],
    x=floats(N, 6, H, W),
)
case(
    "instance_norm",
    lambda x: [F.instance_norm(x, weight=weight(3), bias=weight(3), eps=0.01), F.instance_norm(x[:, :, 0])],
    x=floats(N, 3, H, (4, 6)),
)


def _affine_channel(x, channels, layout):
    scale, bias = weight(channels), weight(channels)
    if PADDLE == 3:
        return paddle._C_ops.affine_channel(x, scale, bias, layout)
    return op("affine_channel", {"X": x, "Scale": scale, "Bias": bias}, data_layout=layout)


case("affine_channel", lambda x: [_affine_channel(x, 3, "NCHW"), _affine_channel(x, 4, "NHWC")], x=floats(N, 3, H, 4))
case(
    "lrn",
    lambda x: [
        op("lrn", {"X": x}, {"Out": "float32", "MidOut": "float32"}, n=n, k=1.5, alpha=0.2, beta=0.6, data_format=f)[0]
        for n, f in ((5, "NCHW"), (3, "NHWC"))
    ],
    x=floats(N, 6, H, 4),
    only=2,
)
case(
    "prelu",
    lambda x: [
        F.prelu(x, weight(1)),
        F.prelu(x, weight(3)),
        F.prelu(x, weight(4, low=-3, high=3), data_format="NHWC"),
        F.prelu(x[:, :, 0, 0], weight(3, low=1, high=3)),
    ],
    x=floats(N, 3, H, 4),
)
case(
    "prelu_by_element",
    lambda x: op("prelu", {"X": x, "Alpha": weight(1, 3, 2, 4)}, mode="element"),
    x=floats(N, 3, 2, 4),
    only=2,
)
case(
    "dropout",
    lambda x: [F.dropout(x, 0.3, training=False, mode=mode) + 1 for mode in ("upscale_in_train", "downscale_in_infer")],
    x=floats(N, 5),
)
case(
    "spectral_norm",
    lambda x: [paddle.nn.SpectralNorm([3, 4, 2], axis, rounds)(x) for axis, rounds in ((0, 1), (1, 3))],
    x=floats(3, 4, 2),
)
case("lrn_energy", lambda x: op("lrn", {"X": x}, {"Out": "float32", "MidOut": "float32"}), x=floats(N, 6, 2, 3), only=2)
case(
    "rms_norm",
    lambda x, y: [
        fused.fused_rms_norm(x, weight(5), None, 1e-6, 2)[0],
        fused.fused_rms_norm(x, weight(15), weight(15), 0.1, 1)[0],
        fused.fused_rms_norm(x, weight(5), weight(5), 1e-6, 2, bias=weight(5))[0],
        fused.fused_rms_norm(x, weight(5), weight(5), 1e-6, 2, residual=y)[:2],
        fused.fused_rms_norm(x, weight(5), None, 1e-6, 2, bias=weight(5), residual=y)[:2],
    ],
    x=floats(N, 3, 5),
    y=floats(N, 3, 5),
    only=3,
)
