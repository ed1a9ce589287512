"""Multi-class non-maximum suppression."""

from oarlock.backends.cpu import library
from oarlock.backends.cpu.launchers.base import LAUNCHERS
from oarlock.backends.cpu.operators import PaddedNms
from oarlock.planning.launching import Kernels
from oarlock.program.graph import Op
from oarlock.program.layout import row_major
from oarlock.program.values import INT64


@LAUNCHERS.register(PaddedNms)
def _suppress(kernels: Kernels, op: Op, operator: PaddedNms) -> None:
    nms, scores = operator.nms, kernels.read(op.inputs[1])
    if 1 not in scores.strides[1:]:
        scores = kernels.read(op.inputs[1], row_major(3))
    pictures, classes, count = scores.shape
    outputs = (kernels.write(value, row_major(value.rank)).address for value in op.outputs)
    arguments = {
        "boxes": kernels.read(op.inputs[0], row_major(3)).address,
        "scores": scores.address,
        **dict(zip(("picture_stride", "class_stride", "box_stride"), scores.strides, strict=True)),
        **dict(zip(("rows", "places", "found"), outputs, strict=True)),
        "scratch": kernels.scratch(pictures * (classes * (count + 3) + 2 * nms.per_picture) * INT64.itemsize),
        "pictures": pictures,
        "classes": classes,
        "count": count,
        **{name: int(getattr(nms, name)) for name in ("per_class", "per_picture", "background", "pixels")},
        **{name: float(getattr(nms, name)) for name in ("score_threshold", "threshold", "eta")},
    }
    library.launch(kernels, "suppress", "SuppressArguments", arguments)
