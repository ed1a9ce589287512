"""The ops that read a feature map between its pixels."""

from oarlock.backends.cuda.launchers.base import (
    REALS,
    Fields,
    Target,
    enumerator,
    extent,
    image,
    is_real,
    launches,
    operand,
    quads,
    window,
)
from oarlock.ops.regions import RoiAlign
from oarlock.ops.sampling import DeformableColumns, GridSample
from oarlock.program.graph import Op


def _sample(target: Target, op: Op, kernel: str, operands: tuple[str, ...], fields: Fields) -> None:
    """`operands` names the inputs that follow the feature map."""
    views = {"maps": target.read_picture(op.inputs[0])}
    named = {name: operand(target.kernels.read(value)) for name, value in zip(operands, op.inputs[1:], strict=False)}
    views["output"] = target.kernels.write(op.output, fit="pitched")
    sampling: dict[str, object] = {}
    for side, view in views.items():
        sampling |= {side: image(view), f"{side}_extent": extent(view.shape), f"{side}_channel_stride": view.strides[1]}
    target.launch(kernel, {"sampling": sampling, **named, **fields}, quads(op.output.shape), op.output.dtype)


@launches(RoiAlign, when=lambda op: all(value.dtype in REALS for value in op.inputs[:2]))
def roi_align(target: Target, op: Op, operator: RoiAlign) -> None:
    fields = {"scale": operator.scale, "samples": operator.samples, "aligned": int(operator.aligned)}
    _sample(target, op, "roi_align", ("boxes", "counts"), {**fields, "status": target.kernels.status})


@launches(GridSample, when=lambda op: is_real(op) and op.output.rank == 4)
def grid_sample(target: Target, op: Op, operator: GridSample) -> None:
    flags = {"nearest": int(operator.nearest), "align_corners": int(operator.align_corners)}
    _sample(target, op, "grid_sample", ("grid",), {**flags, "padding": enumerator(operator.padding)})


@launches(DeformableColumns, when=is_real)
def deformable_columns(target: Target, op: Op, operator: DeformableColumns) -> None:
    taps = window(operator.kernel, operator.strides, operator.dilations, operator.padding)
    _sample(target, op, "deformable_columns", ("offsets", "mask"), {"window": taps, "groups": operator.groups})
