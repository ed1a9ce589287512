"""The ops that read a feature map between its pixels."""

from oarlock.backends.cuda.launchers.base import (
    LAUNCHERS,
    REALS,
    enumerator,
    extent,
    is_real,
    launch,
    operand,
    quads,
    shares,
)
from oarlock.backends.fields import Fields, image, read_picture, window
from oarlock.ops.regions import RoiAlign
from oarlock.ops.sampling import DeformableColumns, GridSample
from oarlock.planning.launching import Kernels
from oarlock.program.graph import Op


def _sample(kernels: Kernels, op: Op, kernel: str, operands: tuple[str, ...], fields: Fields) -> None:
    """`operands` names the inputs that follow the feature map."""
    views = {"maps": read_picture(kernels, op.inputs[0])}
    named = {name: operand(kernels.read(value)) for name, value in zip(operands, op.inputs[1:], strict=False)}
    views["output"] = kernels.write(op.output, fit="pitched")
    sampling: Fields = {"shares": shares(op.output.shape)}
    for side, view in views.items():
        sampling |= {side: image(view), f"{side}_extent": extent(view.shape), f"{side}_channel_stride": view.strides[1]}
    launch(kernels, kernel, {"sampling": sampling, **named, **fields}, quads(op.output.shape), op.output.dtype)


@LAUNCHERS.register(RoiAlign, when=lambda op: all(value.dtype in REALS for value in op.inputs[:2]))
def roi_align(kernels: Kernels, op: Op, operator: RoiAlign) -> None:
    fields = {"scale": operator.scale, "samples": operator.samples, "aligned": int(operator.aligned)}
    _sample(kernels, op, "roi_align", ("boxes", "counts"), {**fields, "status": kernels.status})


@LAUNCHERS.register(GridSample, when=lambda op: is_real(op) and op.output.rank == 4)
def grid_sample(kernels: Kernels, op: Op, operator: GridSample) -> None:
    flags = {"nearest": int(operator.nearest), "align_corners": int(operator.align_corners)}
    _sample(kernels, op, "grid_sample", ("grid",), {**flags, "padding": enumerator(operator.padding)})


@LAUNCHERS.register(DeformableColumns, when=is_real)
def deformable_columns(kernels: Kernels, op: Op, operator: DeformableColumns) -> None:
    taps = window(operator.kernel, operator.strides, operator.dilations, operator.padding)
    _sample(kernels, op, "deformable_columns", ("offsets", "mask"), {"window": taps, "groups": operator.groups})
