"""Choosing among boxes: suppression, proposals, and the pooling of regions.

Paddle 1 tells which boxes belong to which picture by LoD offsets, and later versions by a tensor of counts.
"""

from oarlock.errors import ModelError
from oarlock.formats.lowering import Node, Results, lowers
from oarlock.formats.lowering.formula import Term
from oarlock.formats.lowering.pictures import positive
from oarlock.formats.lowering.ragged import lengths_of, set_lengths
from oarlock.ops.proposals import CollectProposals, DistributeProposals, GenerateProposals
from oarlock.ops.regions import PositionSensitiveRoiPool, RegionPool, RoiAlign, RoiPool
from oarlock.ops.suppression import MatrixNms, MulticlassNms, Nms
from oarlock.program.values import Value

_TOP_N = {"pre_nms_top_n": "pre_nms_topN", "post_nms_top_n": "post_nms_topN", "post_nms_topn": "post_nms_topN"}
_REGION_POOLS = "roi_align roi_pool psroi_pool"


@lowers("nms", pir="nms", inputs="Boxes", outputs="KeepBoxesIdxs", renames={"threshold": "iou_threshold"})
def nms(op: Node) -> Value:
    return op.emit(Nms(op.number("iou_threshold", default=1.0)), op.input("Boxes"))


@lowers(
    "multiclass_nms multiclass_nms2 multiclass_nms3",
    pir="multiclass_nms3",
    inputs="BBoxes Scores RoisNum",
    outputs="Out Index NmsRoisNum",
)
def multiclass_nms(op: Node) -> Results:
    threshold, eta = op.number("nms_threshold", default=0.3), op.number("nms_eta", default=1.0)
    boxes, scores = op.input("BBoxes"), op.input("Scores")
    counts = [_counts(op, "BBoxes")] if scores.rank == 2 else []
    results = op.emit_all(MulticlassNms(*_selection(op), threshold, eta), boxes, scores, *counts)
    _divide(op, ("Out", "Index"), "NmsRoisNum", results[2])
    return results


@lowers("matrix_nms", pir="matrix_nms", inputs="BBoxes Scores", outputs="Out Index RoisNum")
def matrix_nms(op: Node) -> Results:
    sigma = op.number("gaussian_sigma", default=2.0) if op.flag("use_gaussian") else None
    operator = MatrixNms(*_selection(op), op.number("post_threshold", default=0.0), sigma)
    results = op.emit_all(operator, op.input("BBoxes"), op.input("Scores"))
    _divide(op, ("Out", "Index"), "RoisNum", results[2])
    return results


@lowers(
    "generate_proposals generate_proposals_v2",
    pir="generate_proposals",
    inputs="Scores BboxDeltas ImShape Anchors Variances",
    outputs="RpnRois RpnRoiProbs RpnRoisNum",
    renames=_TOP_N,
)
def generate_proposals(op: Node) -> Results:
    scaled = op.has("ImInfo")
    limits = op.integer("pre_nms_topN"), op.integer("post_nms_topN")
    settings = op.number("nms_thresh"), op.number("eta", default=1.0), op.number("min_size")
    slots = "Scores", "BboxDeltas", "ImInfo" if scaled else "ImShape", "Anchors", "Variances"
    operator = GenerateProposals(*limits, *settings, op.flag("pixel_offset", default=True), scaled)
    results = op.emit_all(operator, *map(op.input, slots))
    _divide(op, ("RpnRois", "RpnRoiProbs"), "RpnRoisNum", results[2])
    return results


@lowers(
    "distribute_fpn_proposals",
    pir="distribute_fpn_proposals",
    inputs="FpnRois RoisNum",
    outputs="MultiFpnRois MultiLevelRoIsNum RestoreIndex",
)
def distribute_fpn_proposals(op: Node) -> Results:
    settings = (op.integer(name) for name in ("min_level", "max_level", "refer_level", "refer_scale"))
    lowest, highest, level, side = settings
    operator = DistributeProposals(lowest, highest, level, side, op.flag("pixel_offset", default=True))
    *parts, places = op.emit_all(operator, op.input("FpnRois"), _counts(op, "FpnRois"))
    boxes, counts = parts[: len(parts) // 2], parts[len(parts) // 2 :]
    if not op.inputs("RoisNum"):
        set_lengths(op, "MultiFpnRois", *(Term(op, each) for each in counts))
    op.set_offsets("RestoreIndex", None)
    return boxes, counts, places


@lowers(
    "collect_fpn_proposals",
    pir="collect_fpn_proposals",
    inputs="MultiLevelRois MultiLevelScores MultiLevelRoIsNum",
    outputs="FpnRois RoisNum",
    renames=_TOP_N,
)
def collect_fpn_proposals(op: Node) -> Results:
    boxes, scores = op.inputs("MultiLevelRois"), op.inputs("MultiLevelScores")
    counts = op.inputs("MultiLevelRoIsNum") or [lengths_of(op, "MultiLevelRois", n).value for n in range(len(boxes))]
    if not len(boxes) == len(scores) == len(counts) > 0:
        raise ModelError("it needs boxes, scores and counts for each level")
    levels = (value for level in zip(boxes, scores, counts, strict=True) for value in level)
    results = op.emit_all(CollectProposals(op.integer("post_nms_topN")), *levels)
    _divide(op, ("FpnRois",), "RoisNum", results[1])
    return results


@lowers(_REGION_POOLS, pir=_REGION_POOLS, inputs="X ROIs RoisNum")
def pool_regions(op: Node) -> Value:
    (rows,), (columns,) = positive(op, "pooled_height", 1, 1), positive(op, "pooled_width", 1, 1)
    bins, scale = (rows, columns), op.number("spatial_scale", default=1.0)
    operator: RegionPool
    if op.type == "roi_align":
        operator = RoiAlign(bins, scale, op.integer("sampling_ratio", default=-1), op.flag("aligned"))
    else:
        operator = (RoiPool if op.type == "roi_pool" else PositionSensitiveRoiPool)(bins, scale)
    return op.emit(operator, op.input(), op.input("ROIs"), _counts(op, "ROIs"))


def _selection(op: Node) -> tuple[float, int, int, int, bool]:
    limits = op.integer("nms_top_k"), op.integer("keep_top_k")
    background = op.integer("background_label", default=0)
    return op.number("score_threshold"), *limits, background, not op.flag("normalized", default=True)


def _counts(op: Node, slot: str) -> Value:
    """How many of the slot's boxes each picture has. With neither counts nor offsets, there is one picture."""
    if op.inputs("RoisNum"):
        return Term.of(op, "RoisNum").flatten().value
    if op.optional_offsets(slot) is not None:
        return lengths_of(op, slot).value
    return op.builder.tensor(op.input(slot).shape[:1])


def _divide(op: Node, slots: tuple[str, ...], counts_slot: str, counts: Value) -> None:
    """Outputs are ragged unless the program reads the counts."""
    for slot in slots:
        if op.is_used(counts_slot):
            op.set_offsets(slot, None)
        else:
            set_lengths(op, slot, Term(op, counts))
