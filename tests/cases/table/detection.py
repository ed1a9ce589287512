"""Boxes: making them, moving them, choosing among them and pooling what they cover."""

import numpy as np
import paddle
from paddle.vision import ops

from tests.cases.language import PADDLE, case, distinct, drawn, floats, given, op

N, H, W = (2, 1), (3, 2), (4, 5)
FLOAT, INT = "float32", "int32"
ROWS, COUNTS, LOD = (7, 4), given([3, 4], [4], dtype=INT), ([0, 3, 7], [0, 4])


def boxes(*sizes, span=20, side=12, lod=()):
    """Corners within `span`, and sides up to `side`."""

    def draw(random, shape):
        near, size = random.uniform(0, span, (*shape[:-1], 2)), random.uniform(0.05, 1, (*shape[:-1], 2)) * side
        return np.round(np.concatenate([near, near + size], -1) * 16) / 16

    return drawn((*sizes, 4), FLOAT, draw, lod)


def multiclass_nms(boxes, scores, counts=None, version="3", **settings):
    defaults = {"score_threshold": 0.3, "nms_top_k": -1, "keep_top_k": -1, "nms_threshold": 0.3}
    settings = {**defaults, "normalized": True, "nms_eta": 1.0, "background_label": -1, **settings}
    if PADDLE == 3:
        return paddle._C_ops.multiclass_nms3(boxes, scores, counts, *settings.values())
    outputs = list({"Out": FLOAT, "Index": INT, "NmsRoisNum": INT}.items())[: int(version or 1)]
    inputs = {"BBoxes": boxes, "Scores": scores, **({} if counts is None else {"RoisNum": counts})}
    return op(f"multiclass_nms{version}", inputs, dict(outputs), **settings)


NMS_SETTINGS = [
    {},
    {"nms_top_k": 6, "keep_top_k": 9, "background_label": 1, "normalized": False},
    {"nms_threshold": 0.9, "nms_eta": 0.9, "keep_top_k": 30},
    {"score_threshold": 2.0},
]
case(
    "multiclass_nms",
    lambda b, s: [multiclass_nms(b, s, **settings) for settings in NMS_SETTINGS],
    b=boxes(N, (20, 33), span=6),
    s=floats(N, 3, (20, 33), low=0, high=1),
)
case(
    "multiclass_nms_crowded",
    lambda b, s: [multiclass_nms(b, s, keep_top_k=keep, nms_top_k=top) for keep, top in ((-1, -1), (40, 300), (5, 9))],
    b=boxes(1, 400, span=12),
    s=floats(1, 2, 400, low=0, high=1),
)
case(
    "multiclass_nms_by_class",
    lambda b, s, counts: [multiclass_nms(b, s, counts, **settings) for settings in NMS_SETTINGS],
    b=boxes((20, 9), 3, span=6),
    s=floats((20, 9), 3, low=0, high=1),
    counts=given([12, 0, 8], [9], dtype=INT),
)
case(
    "multiclass_nms_legacy",
    lambda b, s, own, scores: [
        multiclass_nms(b, s, version="", background_label=0),
        multiclass_nms(b, s, version="2", keep_top_k=4),
        multiclass_nms(own, scores, version="", normalized=False),
    ],
    b=boxes(N, 9, span=6),
    s=floats(N, 3, 9, low=0, high=1),
    own=boxes(ROWS, 2, span=6, lod=LOD),
    scores=floats(ROWS, 2, low=0, high=1, lod=LOD),
    only=2,
)
case(
    "matrix_nms",
    lambda b, s: [
        ops.matrix_nms(b, s, *limits, return_index=True, **settings)
        for limits, settings in [
            ((0.1, 0.6, -1, -1), {"background_label": -1}),
            ((0.3, 0.1, 9, 12), {"use_gaussian": True, "gaussian_sigma": 1.5, "normalized": False}),
            ((2.0, 0.1, 9, 12), {}),
        ]
    ],
    b=boxes(N, (15, 130), span=10),
    s=distinct(N, 3, (15, 130), low=0, high=1),
)
case(
    "nms",
    lambda b, s: [ops.nms(b, 0.4), ops.nms(b, 0.2, s)],
    b=boxes((12, 300), span=10),
    s=distinct((12, 300)),
)
case(
    "yolo_box",
    lambda x, aware, size: [
        ops.yolo_box(x, size, [10, 13, 33, 23], 3, 0.3, 8),
        ops.yolo_box(aware, size, [10, 13, 33, 23], 3, 0.4, 16, False, None, 1.2, True, 0.3),
    ],
    x=floats(N, 16, H, W),
    aware=floats(N, 18, H, W),
    size=given([[30, 50], [64, 48]], [[20, 25]], dtype=INT),
)
case(
    "prior_box",
    lambda x, image: [
        ops.prior_box(x, image, [4.0, 8.0], [9.0, 12.0], [1.0, 2.0, 0.5, 3.0], flip=True, clip=True),
        ops.prior_box(x, image, [5.0], [9.0], [2.0], steps=[4.0, 6.0], offset=0.2, min_max_aspect_ratios_order=True),
        ops.prior_box(x, image, [5.0], variance=[0.5, 0.4, 0.3, 0.2]),
    ],
    x=floats(1, 1, H, W),
    image=floats(1, 1, (17, 8), (14, 21)),
)
case(
    "density_prior_box",
    lambda x, image: [
        op(
            "density_prior_box",
            {"Input": x, "Image": image},
            {"Boxes": FLOAT, "Variances": FLOAT},
            variances=[0.1, 0.1, 0.2, 0.2],
            fixed_sizes=[3.0, 6.0],
            fixed_ratios=[1.0, 2.0],
            densities=[2, 1],
            **settings,
        )
        for settings in ({"clip": False}, {"flatten_to_2d": True, "step_w": 5.0, "step_h": 9.0, "offset": 0.3})
    ],
    x=floats(1, 1, H, W),
    image=floats(1, 1, (17, 8), (14, 21)),
    only=2,
)
case(
    "anchor_generator",
    lambda x: op(
        "anchor_generator",
        {"Input": x},
        {"Anchors": FLOAT, "Variances": FLOAT},
        anchor_sizes=[32.0, 64.0],
        aspect_ratios=[0.5, 1.0, 2.0],
        variances=[0.1, 0.1, 0.2, 0.2],
        stride=[16.0, 8.0],
        offset=0.4,
    ),
    x=floats(1, 1, H, W),
    only=2,
)
case(
    "box_coder",
    lambda priors, variances, targets, deltas: [
        ops.box_coder(priors, variances, targets),
        ops.box_coder(priors, [0.1, 0.1, 0.2, 0.2], targets, box_normalized=False),
        ops.box_coder(priors, variances, deltas, "decode_center_size"),
        ops.box_coder(targets, [0.1, 0.1, 0.2, 0.2], deltas, "decode_center_size", False, axis=1),
    ],
    priors=boxes((5, 2)),
    variances=floats((5, 2), 4, low=0.1, high=1),
    targets=boxes((3, 4)),
    deltas=floats((3, 4), (5, 2), 4),
)
case(
    "box_clip_and_iou",
    lambda b, info, others: [
        op("box_clip", {"Input": b, "ImInfo": info}, {"Output": FLOAT}),
        [op("iou_similarity", {"X": b, "Y": others}, box_normalized=normalized) for normalized in (True, False)],
    ],
    b=boxes(ROWS, lod=LOD),
    info=given([[30, 25, 2], [12, 18, 1]], [[20, 10, 0.7]], dtype=FLOAT),
    others=boxes(5),
    only=2,
)


def _proposals(scores, deltas, info, anchors, variances):
    results = [
        ops.generate_proposals(scores, deltas, info[:, :2], anchors, variances, *settings, return_rois_num=True)
        for settings in [(20, 6, 0.5, 3.0, 1.0, False), (100, 100, 0.7, 0.0, 0.9, True), (20, 6, 0.5, 99.0, 1.0, True)]
    ]
    if PADDLE == 2:
        inputs = {"Scores": scores, "BboxDeltas": deltas, "ImInfo": info, "Anchors": anchors, "Variances": variances}
        settings = {"pre_nms_topN": 25, "post_nms_topN": 9, "nms_thresh": 0.4, "min_size": 3.0, "eta": 1.0}
        results += op("generate_proposals", inputs, {"RpnRois": FLOAT, "RpnRoiProbs": FLOAT}, **settings)
    return results


case(
    "generate_proposals",
    _proposals,
    scores=distinct(N, 3, H, W),
    deltas=floats(N, 12, H, W, low=-1, high=1),
    info=given([[30, 25, 2], [12, 18, 1]], [[20, 24, 0.7]], dtype=FLOAT),
    anchors=boxes(H, W, 3),
    variances=floats(H, W, 3, 4, low=0.1, high=1),
)
case(
    "distribute_fpn_proposals",
    lambda b, counts: [ops.distribute_fpn_proposals(b, 2, 5, 4, 16, pixels, counts) for pixels in (False, True)],
    b=boxes(ROWS, side=30),
    counts=COUNTS,
)


def _collect(first, second, scores, more, counts):
    levels = [first, second], [scores, more], [counts, counts]
    if PADDLE == 3:
        return paddle._C_ops.collect_fpn_proposals(*levels, 7)
    inputs = dict(zip(("MultiLevelRois", "MultiLevelScores", "MultiLevelRoIsNum"), levels, strict=True))
    return op("collect_fpn_proposals", inputs, {"FpnRois": FLOAT, "RoisNum": INT}, post_nms_topN=7)


SCORES = floats(ROWS, 1, lod=LOD)
case("collect", _collect, a=boxes(ROWS), b=boxes(ROWS), s=floats(ROWS, 1), t=floats(ROWS, 1), counts=COUNTS)


def _ragged_pyramid(x, first, second, scores, more):
    """Paddle 1's way: nothing but the offsets tells which picture a box belongs to."""
    inputs = {"MultiLevelRois": [first, second], "MultiLevelScores": [scores, more]}
    best = op("collect_fpn_proposals", inputs, {"FpnRois": FLOAT}, post_nms_topN=11)
    outputs = {"MultiFpnRois": [FLOAT, FLOAT], "RestoreIndex": INT}
    settings = {"min_level": 2, "max_level": 3, "refer_level": 3, "refer_scale": 7}
    *levels, places = op("distribute_fpn_proposals", {"FpnRois": best}, outputs, **settings)
    return places, [op("roi_align", {"X": x, "ROIs": level}, pooled_height=2, spatial_scale=0.25) for level in levels]


case(
    "ragged_pyramid",
    _ragged_pyramid,
    x=floats(N, 2, 6, 7),
    a=boxes(ROWS, lod=LOD),
    b=boxes(ROWS, lod=LOD),
    s=SCORES,
    t=SCORES,
    only=2,
)
case(
    "roi_align",
    lambda x, b, counts: (
        [
            ops.roi_align(x, b - 4, counts, (2, 3), 0.5, samples, aligned)
            for samples in (-1, 2)
            for aligned in (True, False)
        ]
        + [ops.roi_align(x, b * 9 - 90, counts, 2, 1.0)]
    ),
    x=floats(N, 3, (9, 5), (7, 12)),
    b=boxes(ROWS),
    counts=COUNTS,
)
# Paddle 2 crashes in psroi_pool unless the boxes are ragged.
REGION_POOLS = [ops.roi_pool, ops.psroi_pool][: PADDLE - 1]
case(
    "roi_pool",
    lambda x, b, counts: [pool(x, b - 4, counts, (2, 3), 0.5) for pool in REGION_POOLS],
    x=floats(N, 12, (9, 5), (7, 12)),
    b=boxes(ROWS),
    counts=COUNTS,
)
case(
    "polygon_box_transform",
    lambda x: op("polygon_box_transform", {"Input": x}, {"Output": FLOAT}),
    x=floats((2, 1), 8, H, W),
    only=2,
)
case(
    "deformable_with_fed_weights",
    lambda x, offsets, mask, w: ops.deform_conv2d(x, offsets, w, mask=mask, padding=[1, 0]),
    x=floats(1, 2, 4, 5),
    offsets=floats(1, 12, 4, 4),
    mask=floats(1, 6, 4, 4),
    w=floats(3, 2, 3, 2),
)
