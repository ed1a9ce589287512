"""The ops that read a feature map between its pixels."""

from oarlock.backends import fields
from oarlock.backends.cpu import library
from oarlock.backends.cpu.launchers import base
from oarlock.backends.cpu.launchers.base import LAUNCHERS
from oarlock.backends.fields import Fields
from oarlock.ops.regions import RoiAlign
from oarlock.ops.sampling import DeformableColumns, GridSample
from oarlock.planning.launching import Kernels, View
from oarlock.program.graph import Op
from oarlock.program.layout import row_major
from oarlock.program.values import FLOAT32, INT64


def _sampling(source: View, target: View) -> Fields:
    pictures = {"input": fields.image(source), "output": fields.image(target), "channels": source.shape[1]}
    return pictures | base.picture_sizes(source.shape, target.shape) | {"output_channel_stride": target.strides[1]}


@LAUNCHERS.register(GridSample, when=lambda op: base.all_float32(op) and op.output.rank == 4)
def _grid_sample(kernels: Kernels, op: Op, sample: GridSample) -> None:
    maps, points = fields.read_picture(kernels, op.inputs[0]), kernels.read(op.inputs[1], row_major(4))
    arguments = {
        "sampling": _sampling(maps, kernels.write(op.output, fit="any")),
        "points": points.address,
        "nearest": int(sample.nearest),
        "align_corners": int(sample.align_corners),
        "reflects": int(sample.padding == "reflection"),
        "clamps": int(sample.padding != "zeros"),
    }
    library.launch(kernels, "grid_sample", "GridSampleArguments", arguments)


@LAUNCHERS.register(DeformableColumns, when=base.all_float32)
def _deformable_columns(kernels: Kernels, op: Op, taps: DeformableColumns) -> None:
    maps, *others = (fields.read_picture(kernels, value) for value in op.inputs)
    arguments = {
        "sampling": _sampling(maps, fields.write_picture(kernels, op.output)),
        **dict(zip(("offsets", "mask"), map(fields.image, others), strict=False)),
        "window": fields.window(taps.kernel, taps.strides, taps.dilations, taps.padding),
        "groups": taps.groups,
    }
    library.launch(kernels, "deformable_columns", "DeformableArguments", arguments)


def _can_align(op: Op) -> bool:
    maps, boxes, counts = op.inputs
    return maps.dtype == boxes.dtype == FLOAT32 and counts.dtype.kind == "i"


@LAUNCHERS.register(RoiAlign, when=_can_align)
def _roi_align(kernels: Kernels, op: Op, align: RoiAlign) -> None:
    maps = fields.read_picture(kernels, op.inputs[0])
    boxes, counts = (kernels.read(value, row_major(value.rank)) for value in op.inputs[1:])
    arguments = {
        "sampling": _sampling(maps, kernels.write(op.output, fit="any")),
        "boxes": boxes.address,
        "counts": counts.address,
        "count_type": base.element_type(counts),
        "ends": kernels.scratch(counts.shape[0] * INT64.itemsize),
        "pictures": counts.shape[0],
        "scale": float(align.scale),
        "samples": align.samples,
        "aligned": int(align.aligned),
    }
    library.launch(kernels, "roi_align", "RoiAlignArguments", arguments)
