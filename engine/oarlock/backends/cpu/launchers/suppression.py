"""Non-maximum suppression, and proposals."""

from oarlock.backends import fields
from oarlock.backends.cpu import library
from oarlock.backends.cpu.launchers import base
from oarlock.backends.cpu.launchers.base import LAUNCHERS
from oarlock.backends.cpu.padded import PaddedNms, PaddedProposals
from oarlock.backends.fields import Fields
from oarlock.ops.suppression import MatrixNms, MulticlassNms
from oarlock.planning.launching import Address, Kernels, View
from oarlock.program.graph import Op
from oarlock.program.layout import row_major
from oarlock.program.sizes import Shape, Size, product
from oarlock.program.values import INT64, Value


@LAUNCHERS.register(PaddedNms)
def _suppress(kernels: Kernels, op: Op, operator: PaddedNms) -> None:
    if isinstance(nms := operator.nms, MatrixNms):
        return _matrix(kernels, op, nms)
    assert isinstance(nms, MulticlassNms)
    return (_shared_boxes if len(op.inputs) == 2 else _boxes_by_class)(kernels, op, nms)


def _shared_boxes(kernels: Kernels, op: Op, nms: MulticlassNms) -> None:
    scores = kernels.read(op.inputs[1])
    if 1 not in scores.strides[1:]:
        scores = _dense(kernels, op.inputs[1])
    pictures, classes, count = scores.shape
    words = pictures * (classes * (count + 3) + 2 * nms.per_picture)
    arguments = _detections(kernels, op, nms, scores.address, scores.shape, scores.strides, words)
    library.launch(kernels, "suppress", "SuppressArguments", arguments)


def _boxes_by_class(kernels: Kernels, op: Op, nms: MulticlassNms) -> None:
    scores, counts = (_dense(kernels, value) for value in op.inputs[1:])
    (count, classes), (pictures,) = scores.shape, counts.shape
    words = classes * count + pictures * (3 * classes + 2 * nms.per_picture)
    shared = _detections(kernels, op, nms, scores.address, (pictures, classes, count), (0, 1, classes), words)
    arguments = {"nms": shared, "counts": counts.address, "counts_type": base.element_type(counts)}
    library.launch(kernels, "suppress_by_class", "SuppressByClassArguments", arguments)


def _matrix(kernels: Kernels, op: Op, nms: MatrixNms) -> None:
    scores = _dense(kernels, op.inputs[1])
    words = scores.shape[0] * 4 * (scores.shape[2] + nms.per_picture + 1)
    shared = _detections(kernels, op, nms, scores.address, scores.shape, scores.strides, words)
    arguments = {"nms": shared, "gaussian": int(nms.sigma is not None), "sigma": float(nms.sigma or 0)}
    library.launch(kernels, "matrix_nms", "MatrixNmsArguments", arguments)


def _detections(
    kernels: Kernels, op: Op, nms: MulticlassNms | MatrixNms, scores: Address, shape: Shape, strides: Shape, words: Size
) -> Fields:
    """A SuppressArguments. The scores' shape and strides are those of pictures, classes and boxes."""
    threshold, eta = (nms.post_threshold, 1) if isinstance(nms, MatrixNms) else (nms.threshold, nms.eta)
    return {
        "boxes": _dense(kernels, op.inputs[0]).address,
        "scores": scores,
        **dict(zip(("pictures", "classes", "count"), shape, strict=True)),
        **dict(zip(("picture_stride", "class_stride", "box_stride"), strides, strict=True)),
        **_outputs(kernels, op, "rows", "places", "found"),
        "scratch": kernels.scratch(words * INT64.itemsize),
        **{name: int(getattr(nms, name)) for name in ("per_class", "per_picture", "background", "pixels")},
        "score_threshold": float(nms.score_threshold),
        "threshold": float(threshold),
        "eta": float(eta),
    }


@LAUNCHERS.register(PaddedProposals)
def _proposals(kernels: Kernels, op: Op, operator: PaddedProposals) -> None:
    proposals = operator.proposals
    scores, deltas = (kernels.read(value, fields.channels_last(4)) for value in op.inputs[:2])
    sizes, anchors, variances = (_dense(kernels, value) for value in op.inputs[2:])
    pictures, count = scores.shape[0], product(scores.shape[1:])
    candidates = operator.candidates(count)
    tensors = {"scores": scores, "deltas": deltas, "sizes": sizes, "anchors": anchors, "variances": variances}
    arguments = {
        **{name: view.address for name, view in tensors.items()},
        **_outputs(kernels, op, "boxes", "kept_scores", "found"),
        "scratch": kernels.scratch(pictures * (5 * candidates + 1) * INT64.itemsize),
        "sizes_stride": sizes.shape[1],
        "pictures": pictures,
        "count": count,
        "candidates": candidates,
        "room": op.outputs[0].shape[1],
        **{name: float(getattr(proposals, name)) for name in ("threshold", "eta", "min_size")},
        **{name: int(getattr(proposals, name)) for name in ("pixels", "scaled")},
    }
    library.launch(kernels, "proposals", "ProposalsArguments", arguments)


def _dense(kernels: Kernels, value: Value) -> View:
    return kernels.read(value, row_major(value.rank))


def _outputs(kernels: Kernels, op: Op, *names: str) -> Fields:
    return {name: kernels.write(y, row_major(y.rank)).address for name, y in zip(names, op.outputs, strict=True)}
