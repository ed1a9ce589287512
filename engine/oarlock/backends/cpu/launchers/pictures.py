"""Pooling and resizing."""

from dataclasses import replace

from oarlock.backends import fields
from oarlock.backends.cpu import library
from oarlock.backends.cpu.launchers import base
from oarlock.backends.cpu.launchers.base import LAUNCHERS
from oarlock.backends.cpu.launchers.elementwise import copy
from oarlock.backends.fields import Fields
from oarlock.ops.gates import GatedResize
from oarlock.ops.pooling import AdaptivePool, Pool
from oarlock.ops.resize import Resize
from oarlock.planning.launching import Kernels, View
from oarlock.program.graph import Op
from oarlock.program.layout import CHANNELS_LAST
from oarlock.program.sizes import Shape

# A larger window is pooled along its rows first, and then along its columns.
_SMALL_WINDOW = 3


def _is_planar(op: Op) -> bool:
    return base.all_float32(op) and op.output.rank in (3, 4)


def _pictures(source: View, target: View) -> Fields:
    sizes = base.picture_sizes(source.shape, target.shape)
    return sizes | {"input": fields.image(source), "output": fields.image(target), "channels": target.shape[1]}


@LAUNCHERS.register(Pool, AdaptivePool, when=_is_planar)
def _pool(kernels: Kernels, op: Op, pool: Pool | AdaptivePool) -> None:
    source, target = fields.read_picture(kernels, op.inputs[0]), fields.write_picture(kernels, op.output)
    if isinstance(pool, Pool) and len(pool.window) == 2 and min(pool.window) > 2 and max(pool.window) > _SMALL_WINDOW:
        between = fields.scratch(kernels, (*source.shape[:3], target.shape[3]), source.dtype, CHANNELS_LAST)
        (height, width), (down, across), (above, beside) = pool.window, pool.strides, pool.pads
        _pool_once(
            kernels, replace(pool, window=(1, width), strides=(1, across), pads=((0, 0), beside)), source, between
        )
        source, pool = between, replace(pool, window=(height, 1), strides=(down, 1), pads=(above, (0, 0)))
    _pool_once(kernels, pool, source, target)


def _pool_once(kernels: Kernels, pool: Pool | AdaptivePool, source: View, target: View) -> None:
    arguments = _pictures(source, target) | {"averages": int(pool.kind == "average")}
    if isinstance(pool, Pool):
        arguments["window"] = fields.window(pool.window, pool.strides, (), [before for before, _ in pool.pads])
        arguments["counts_padding"] = int(not pool.exclusive)
    library.launch(kernels, "pooling", "PoolArguments", arguments)


def can_resize(op: Op) -> bool:
    assert isinstance(op.operator, Resize)
    return (
        _is_planar(op)
        and op.operator.mode != "cubic"
        and op.output.shape == (*op.inputs[0].shape[:2], *op.operator.size)
    )


def resizing(resize: Resize, source: View, target: Shape) -> Fields:
    ratio_y, ratio_x = fields.planar([1 / scale for scale in resize.scales] or [0.0], 0.0)
    return base.picture_sizes(source.shape, target) | {
        "input": fields.image(source),
        "channels": source.shape[1],
        "ratio_y": ratio_y,
        "ratio_x": ratio_x,
        "linear": int(resize.mode == "linear"),
        "align_corners": int(resize.align_corners),
        "half_pixel": int(resize.half_pixel),
    }


@LAUNCHERS.register(Resize, GatedResize, when=can_resize)
def _resize(kernels: Kernels, op: Op, resize: Resize) -> None:
    source, target = fields.read_picture(kernels, op.inputs[0]), fields.write_picture(kernels, op.output)
    arguments = resizing(resize, source, target.shape) | {"output": fields.image(target)}
    if len(op.inputs) > 1:
        addend = kernels.read(op.inputs[1]).broadcast(target.shape)
        if not fields.has_adjacent(addend, 1):
            copy(kernels, addend, target)
            addend = target
        arguments["addend"] = fields.image(addend)
    if isinstance(resize, GatedResize):
        arguments["addend_gate"] = base.gate(kernels, op.inputs[2], target.shape[0])
    library.launch(kernels, "resize", "ResizeArguments", arguments)
