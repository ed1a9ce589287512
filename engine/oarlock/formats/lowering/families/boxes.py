"""Making and moving boxes, all composed of core operators. A point is x then y; a box is two opposite corners."""

import math

import numpy as np

from oarlock.errors import ModelError
from oarlock.formats.lowering import Node, Results, lowers
from oarlock.formats.lowering.formula import Operand, Term, concat, stack
from oarlock.formats.lowering.pictures import positive
from oarlock.formats.lowering.ragged import lengths_of
from oarlock.ops.indexing import Gather
from oarlock.ops.sequences import SequenceOwners
from oarlock.program.sizes import product
from oarlock.program.values import Value

_MAX_PRIORS = 2**16


@lowers("yolo_box", pir="yolo_box", inputs="X ImgSize", outputs="Boxes Scores")
def yolo_box(op: Node) -> Results:
    anchors, classes = _positive_numbers(op, "anchors"), op.integer("class_num", default=1)
    if not anchors or len(anchors) % 2:
        raise ModelError("its anchors must be pairs of a width and a height")
    kinds, knows_iou = len(anchors) // 2, op.flag("iou_aware")
    x = Term.of(op, "X", None, kinds * (classes + 5 + knows_iou), None, None)
    count, _, height, width = x.shape
    picture = Term.of(op, "ImgSize", count, 2).cast(x.value.dtype).reshape(count, 1, 1, 1, 2)
    picture = concat([picture[..., 1:], picture[..., :1]], -1)
    entries = x[:, kinds * knows_iou :].reshape(count, kinds, classes + 5, height, width).move_axis(2, -1)

    confidence = entries[..., 4:5].unary("sigmoid")
    if knows_iou:
        share = op.number("iou_aware_factor", default=0.5)
        iou = x[:, :kinds, ..., None].unary("sigmoid")
        confidence = confidence.binary("pow", 1 - share) * iou.binary("pow", share)
    is_sure = confidence.binary("greater_equal", op.number("conf_thresh", default=0.01))
    scores = entries[..., 5:].unary("sigmoid") * confidence.where(is_sure, 0)

    reach, (stride,) = op.number("scale_x_y", default=1.0), positive(op, "downsample_ratio", 1, 32)
    cell = picture / x.vector(width, height)
    centre = (entries[..., :2].unary("sigmoid").unary("affine", reach, (1 - reach) / 2) + _cells(x)) * cell
    half = entries[..., 2:4].unary("exp") * (np.reshape(anchors, (kinds, 1, 1, 2)) / (2 * stride)) * cell
    near, far = centre - half, centre + half
    if op.flag("clip_bbox", default=True):
        near, far = near.unary("relu"), far.binary("min", picture - 1)
    boxes, total = concat([near, far], -1).where(is_sure, 0), kinds * height * width
    return boxes.reshape(count, total, 4).value, scores.reshape(count, total, classes).value


@lowers("prior_box", pir="prior_box", inputs="Input Image", outputs="Boxes Variances")
def prior_box(op: Node) -> Results:
    small, large = _positive_numbers(op, "min_sizes"), _positive_numbers(op, "max_sizes")
    if large and len(large) != len(small):
        raise ModelError("its min_sizes and max_sizes differ in number")
    ratios = [1.0]
    for ratio in _positive_numbers(op, "aspect_ratios"):
        if all(abs(ratio - known) >= 1e-6 for known in ratios):
            ratios += [ratio, 1 / ratio] if op.flag("flip", default=True) else [ratio]
    sizes = []
    for index, side in enumerate(small):
        shapes = [(side * math.sqrt(ratio), side / math.sqrt(ratio)) for ratio in ratios]
        if large:
            between = math.sqrt(side * large[index])
            shapes.insert(1 if op.flag("min_max_aspect_ratios_order") else len(shapes), (between, between))
        sizes += shapes
    centres, _, picture = _prior_grid(op)
    near, far = (corner / picture for corner in _corners(centres, np.reshape(sizes, (-1, 2)) / 2))
    return _priors(op, concat([near, far], -1), op.flag("clip", default=True))


@lowers("density_prior_box", inputs="Input Image", outputs="Boxes Variances")
def density_prior_box(op: Node) -> Results:
    """Each size and ratio has density x density boxes, spread over the cell in whole pixels."""
    sides, roots = _positive_numbers(op, "fixed_sizes"), np.sqrt(_positive_numbers(op, "fixed_ratios"))
    densities = positive(op, "densities", len(sides))
    if len(roots) * sum(density**2 for density in densities) > _MAX_PRIORS:
        raise ModelError(f"more than {_MAX_PRIORS} boxes for a cell are not supported")
    rows = [
        (side * root / 2, side / root / 2, column + 0.5, row + 0.5, density)
        for side, density in zip(sides, densities, strict=True)
        for root in roots
        for row, column in np.ndindex(density, density)
    ]
    table = np.reshape(rows, (-1, 5))
    centres, step, picture = _prior_grid(op)
    span = ((step[:1] + step[1:]) / 2).unary("floor")
    near, far = _corners(centres + ((span / table[:, 4:]).unary("floor") * table[:, 2:4] - span / 2), table[:, :2])
    boxes = concat([(near / picture).unary("relu"), (far / picture).binary("min", 1)], -1)
    if op.flag("flatten_to_2d"):
        boxes = boxes.reshape(boxes.value.type.count // 4, 4)
    return _priors(op, boxes, op.flag("clip", default=True))


@lowers("anchor_generator", pir="anchor_generator", inputs="Input", outputs="Anchors Variances")
def anchor_generator(op: Node) -> Results:
    stride = np.array(_positive_numbers(op, "stride") or (16.0, 16.0))
    if len(stride) != 2:
        raise ModelError("its stride must be two numbers")
    sizes = []
    for ratio in _positive_numbers(op, "aspect_ratios"):
        width = math.floor(math.sqrt(stride.prod() / ratio) + 0.5)
        base = np.array([width, math.floor(float(np.float32(width * ratio)) + 0.5)]) / stride
        sizes += [side * base for side in _positive_numbers(op, "anchor_sizes")]
    cells = _cells(Term.of(op, "Input", None, None, None, None))[:, :, None]
    centres = cells * stride + op.number("offset", default=0.5) * (stride - 1)
    return _priors(op, concat(_corners(centres, (np.reshape(sizes, (-1, 2)) - 1) / 2), -1), clip=False)


@lowers("box_coder", pir="box_coder", inputs="PriorBox PriorBoxVar TargetBox", outputs="OutputBox")
def box_coder(op: Node) -> Value:
    pixel = int(not op.flag("box_normalized", default=True))
    priors = Term.of(op, "PriorBox", None, 4)
    given = np.array(op.numbers("variance", default=()) or (1.0,) * 4)
    variances = Term.of(op, "PriorBoxVar", *priors.shape) if op.inputs("PriorBoxVar") else priors.like(given)[None]
    kinds = ("encode_center_size", "decode_center_size")
    encodes = op.text("code_type", default=kinds[0], choices=kinds) == kinds[0]
    if not encodes and op.integer("axis", default=0) == 1:
        priors, variances = priors[:, None], variances[:, None]
    size = priors[..., 2:] - priors[..., :2] + pixel
    centre = priors[..., :2] + size / 2
    if encodes:
        boxes = Term.of(op, "TargetBox", None, 4)[:, None]
        near, far = boxes[..., :2], boxes[..., 2:]
        growth = ((far - near + pixel) / size).unary("abs").unary("log")
        return (concat([((near + far) / 2 - centre) / size, growth], -1) / variances).value
    deltas = Term.of(op, "TargetBox", None, None, 4) * variances
    near, far = _corners(deltas[..., :2] * size + centre, deltas[..., 2:].unary("exp") * (size / 2))
    return concat([near, far - pixel], -1).value


@lowers("box_clip", pir="box_clip", inputs="Input ImInfo", outputs="Output")
def box_clip(op: Node) -> Value:
    """Clips each picture's boxes to its size before it was scaled."""
    boxes, counts = Term.of(op, "Input"), lengths_of(op, "Input")
    info = Term.of(op, "ImInfo", counts.shape[0], 3)
    last = (stack([info[:, 1], info[:, 0]], 1) / info[:, 2:] + 0.5).unary("floor") - 1
    rows = boxes.shape[0]
    points = boxes.reshape(rows, product(boxes.shape[1:]) // 2, 2)
    limits = last.apply(Gather(0), counts.apply(SequenceOwners(rows)))[:, None]
    return points.binary("min", limits).unary("relu").reshape(*boxes.shape).value


@lowers("polygon_box_transform", inputs="Input", outputs="Output")
def polygon_box_transform(op: Node) -> Value:
    """EAST's channels are pairs of offsets in x and y, from each cell of a map with a stride of 4 to a corner."""
    maps = Term.of(op, "Input", None, None, None, None)
    count, channels, height, width = maps.shape
    offsets = maps.reshape(count, channels // 2, 2, height, width)
    return (_cells(maps).move_axis(-1, 0) * 4 - offsets).reshape(*maps.shape).value


@lowers("iou_similarity", inputs="X Y")
def iou_similarity(op: Node) -> Value:
    pixel = int(not op.flag("box_normalized", default=True))
    first, second = Term.of(op, "X", None, 4)[:, None], Term.of(op, "Y", None, 4)
    near, far = first[..., :2].binary("max", second[:, :2]), first[..., 2:].binary("min", second[:, 2:])
    sizes = (far - near + pixel).unary("relu"), *(boxes[..., 2:] - boxes[..., :2] + pixel for boxes in (first, second))
    shared, one, other = (size[..., 0] * size[..., 1] for size in sizes)
    return (shared / (one + other - shared + 1e-10)).value


def _positive_numbers(op: Node, name: str) -> tuple[float, ...]:
    numbers = op.numbers(name, default=())
    if len(numbers) ** 2 > _MAX_PRIORS or not all(1e-9 < number < 1e9 for number in numbers):
        raise ModelError(f"its {name} must be a few positive numbers")
    return numbers


def _cells(maps: Term) -> Term:
    """The column and row of each cell: [height, width, 2]."""
    height, width = maps.shape[2:]
    return stack([maps.range(width).expand(height, width), maps.range(height)[:, None].expand(height, width)], -1)


def _corners(centres: Term, half: Operand) -> tuple[Term, Term]:
    return centres - half, centres + half


def _prior_grid(op: Node) -> tuple[Term, Term, Term]:
    """The cells' centres [height, width, 1, 2], the step between them, and the picture's size."""
    maps, image = (Term.of(op, slot, None, None, None, None) for slot in ("Input", "Image"))
    picture = maps.vector(*image.shape[:1:-1])
    steps = np.array([op.number("step_w", default=0.0), op.number("step_h", default=0.0)])
    step = maps.like(steps) if steps.all() else picture / maps.vector(*maps.shape[:1:-1])
    return ((_cells(maps) + op.number("offset", default=0.5)) * step)[:, :, None], step, picture


def _priors(op: Node, boxes: Term, clip: bool) -> Results:
    variances = boxes.like(np.array(op.numbers("variances"))).expand(*boxes.shape)
    return (boxes.unary("clip", 0, 1) if clip else boxes).value, variances.value
