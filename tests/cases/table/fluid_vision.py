"""Paddle 1's own spellings of pictures, boxes and sequences."""

from paddle.fluid import layers

from tests.cases.language import case, distinct, floats, given, ints, op, weight

N, H, W = (2, 1), (8, 6), (6, 10)
ROWS, LOD = (8, 3), ([0, 2, 7, 8], [0, 3])


def _pictures(x):
    x = layers.batch_norm(layers.conv2d(x, 4, 3, padding=1), is_test=True)
    return [
        layers.pool2d(layers.conv2d(x, 4, 3, groups=4, use_cudnn=False), 3, "avg", 2, 1, ceil_mode=True),
        layers.conv2d_transpose(x, 1, filter_size=2, stride=2),
        layers.adaptive_pool2d(layers.prelu(x, "channel"), [2, 3], "avg"),
        layers.pool2d(layers.dropout(layers.group_norm(x, 2), 0.2, is_test=True), global_pooling=True),
        layers.resize_nearest(layers.lrn(x), scale=0.7),
        layers.resize_bilinear(layers.instance_norm(x), [3, 5], align_corners=False, align_mode=0),
    ]


def _deformable(x):
    offset = layers.conv2d(x, 8, 2)
    return [
        layers.deformable_conv(x, offset, None, 3, 2, modulated=False, im2col_step=1),
        layers.deformable_conv(x, offset, layers.conv2d(x, 4, 2, act="sigmoid"), 3, 2, im2col_step=1),
        layers.grid_sampler(x, layers.transpose(x, [0, 2, 3, 1])),
    ]


def _single_shot(x, deltas, scores):
    priors, variances = layers.prior_box(x, x, [2.0], aspect_ratios=[1.0], clip=True)
    priors, variances = layers.reshape(priors, [-1, 4]), layers.reshape(variances, [-1, 4])
    return layers.detection_output(deltas, scores, priors, variances, score_threshold=0.4)


def _two_stage(x, scores, deltas, info):
    anchors, variances = layers.anchor_generator(x, [8.0, 12.0], [1.0], stride=[4.0, 4.0])
    boxes, _ = layers.generate_proposals(scores, deltas, info, anchors, variances, 12, 4)
    pooled = [layers.roi_align(x, boxes, 2, 2, 0.25), layers.roi_pool(x, boxes, 2, 2, 0.25)]
    return layers.box_clip(boxes, info), pooled, layers.psroi_pool(x, boxes, 2, 0.25, 2, 1)


def _sentences(words):
    x = layers.embedding(words, [10, 4])
    hidden, _ = layers.dynamic_lstm(layers.fc(x, 12), 12, is_reverse=True)
    gated = layers.dynamic_gru(layers.fc([x, hidden], 9), 3)
    return layers.sequence_pool(layers.sequence_conv(gated, 3, 3, act="tanh"), "max"), layers.sequence_last_step(hidden)


def _gru(x, others, **settings):
    outputs = dict.fromkeys(("Hidden", "BatchGate", "BatchResetHiddenPrev", "BatchHidden"), "float32")
    return op("gru", {"Input": x, "Weight": weight(3, 9), **others}, outputs, **settings)[0]


case("pictures", _pictures, x=floats(N, 2, H, W))
case("deformable", _deformable, x=floats(N, 2, 4, 5))
case("single_shot", _single_shot, x=floats(1, 1, 3, 4), deltas=floats(N, 12, 4), scores=distinct(N, 12, 3))
case(
    "two_stage",
    _two_stage,
    x=floats(N, 4, 4, 5),
    scores=distinct(N, 2, 4, 5),
    deltas=floats(N, 8, 4, 5),
    info=given([[16, 20, 1], [14, 18, 1.5]], [[16, 20, 0.8]], dtype="float32"),
)
case("sentences", _sentences, words=ints(ROWS, 1, lod=LOD))
case(
    "ragged_gru",
    lambda x, hidden: [
        _gru(x, {}),
        _gru(x, {"H0": hidden, "Bias": weight(1, 9)}, is_reverse=True, origin_mode=True),
        _gru(x, {}, gate_activation="tanh", activation="relu"),
    ],
    x=floats(ROWS, 9, lod=LOD),
    hidden=floats((3, 1), 3),
)
case("lstm_unit", lambda x, h: layers.lstm_unit(x, h, h * 2, 0.5), x=floats(N, 4), h=floats(N, 3))
