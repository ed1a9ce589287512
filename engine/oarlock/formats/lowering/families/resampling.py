"""Interpolation, and sampling at places that the network computes."""

from dataclasses import replace
from typing import Literal

import numpy as np

from oarlock.errors import ModelError
from oarlock.formats.lowering import Node, lowers
from oarlock.formats.lowering.formula import Term
from oarlock.formats.lowering.pictures import channels_first, in_own_layout, scaled_size
from oarlock.ops.resize import Resize, ResizeByScales
from oarlock.ops.sampling import GridSample
from oarlock.program.sizes import Shape, maximum
from oarlock.program.values import FLOAT32, INT64, Value

_MODES: dict[str, Literal["nearest", "linear", "cubic"]] = {
    "nearest": "nearest",
    "linear": "linear",
    "bilinear": "linear",
    "trilinear": "linear",
    "bicubic": "cubic",
}
_NAMES = " ".join(f"{method}_interp" for method in _MODES)


@lowers(_NAMES, defaults={"first_version": True})
@lowers(_NAMES.replace("interp", "interp_v2"), pir=_NAMES, inputs="X OutSize SizeTensor Scale")
def interpolate(op: Node) -> Value:
    """The second version steps through the input by 1 / scale; the first always by the ratio of the sizes."""
    x = channels_first(op)
    if not 3 <= x.rank <= 5:
        raise ModelError(f"its input must have 3 to 5 axes, not {x.rank}")
    mode = _MODES[op.text("interp_method", default=op.type.partition("_")[0], choices=_MODES)]
    corners = op.flag("align_corners", default=True)
    half_pixel = not corners and (mode == "cubic" or (mode == "linear" and op.integer("align_mode", default=1) == 0))
    scales = _scales(op, x)
    resize = Resize(mode, _size(op, x, scales), (), corners, half_pixel)
    if op.flag("first_version") or corners:
        return in_own_layout(op, x.apply(resize))
    if isinstance(scales, Term):
        return in_own_layout(op, x.apply(ResizeByScales(mode, resize.size, half_pixel), scales))
    return in_own_layout(op, x.apply(replace(resize, scales=scales)))


@lowers("grid_sampler", pir="grid_sample", inputs="X Grid", outputs="Output")
def grid_sample(op: Node) -> Value:
    nearest = op.text("mode", default="bilinear", choices=("bilinear", "nearest")) == "nearest"
    outside = op.text("padding_mode", default="zeros", choices=("zeros", "border", "reflection"))
    return op.emit(GridSample(nearest, outside, op.flag("align_corners", default=True)), op.input(), op.input("Grid"))


@lowers("affine_grid", pir="affine_grid", inputs="Theta OutputShape", outputs="Output")
def affine_grid(op: Node) -> Value:
    sizes = op.sizes("output_shape", "OutputShape")[2:]
    axes = len(sizes)
    theta = Term.of(op, "Theta", None, axes, axes + 1)
    theta = theta.reshape(theta.shape[0], *[1] * axes, axes, axes + 1)
    grid = theta[..., axes]
    for axis, size in enumerate(reversed(sizes)):
        cells = theta.range(size).reshape(size, *[1] * (axis + 1))
        corners = op.flag("align_corners", default=True)
        grid += ((cells * 2 / maximum(size - 1, 1) if corners else (cells * 2 + 1) / size) - 1) * theta[..., axis]
    return grid.value


def _scales(op: Node, x: Term) -> tuple[float, ...] | Term:
    """One for each spatial axis, or none. They are a tensor if they come with the request."""
    axes, fed = x.rank - 2, op.optional("Scale")
    if op.inputs("SizeTensor"):
        return ()
    if fed and fed.data is None:
        # Paddle 3.3 multiplies in double precision, and Paddle 2.6 in single: 10 * 0.7f is 6 or 7.
        return Term(op, fed).flatten().cast(np.dtype("float64") if op.is_pir else FLOAT32).expand(axes)
    scales = op.numbers("scale", "Scale", default=())
    if not scales or min(scales) <= 0:
        return ()
    if len(scales) not in (1, axes):
        raise ModelError(f"it has {len(scales)} scales for {axes} axes")
    return scales * (axes // len(scales))


def _size(op: Node, x: Term, scales: tuple[float, ...] | Term) -> Shape:
    if op.inputs("SizeTensor") or op.inputs("OutSize"):
        return op.sizes("size", "SizeTensor", "OutSize")
    if isinstance(scales, Term):
        return op.builder.sizes((scales * scales.vector(*x.shape[2:])).cast(INT64).value)
    if scales:
        return tuple(map(scaled_size, x.shape[2:], scales))
    return tuple(op.integer(name) for name in ("out_d", "out_h", "out_w")[2 - x.rank :])
