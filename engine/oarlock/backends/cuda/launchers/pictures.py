"""Pooling and resizing, in one or two dimensions."""

from oarlock.backends.cuda.launchers.base import LAUNCHERS, is_picture, launch, pictures, quads, shares
from oarlock.backends.fields import image, read_picture, window, write_picture
from oarlock.ops.gates import GatedResize
from oarlock.ops.pooling import AdaptivePool, Pool
from oarlock.ops.resize import Resize
from oarlock.planning.launching import Kernels
from oarlock.program.graph import Op

_TAPS = {"nearest": 1, "linear": 2, "cubic": 4}


@LAUNCHERS.register(Pool, AdaptivePool, when=is_picture)
def pool(kernels: Kernels, op: Op, operator: Pool | AdaptivePool) -> None:
    source, output = read_picture(kernels, op.inputs[0]), write_picture(kernels, op.output)
    fields = {**pictures(source, output), "shares": shares(output.shape), "average": int(operator.kind == "average")}
    if isinstance(operator, Pool):
        pads = [before for before, _ in operator.pads]
        fields |= {"window": window(operator.window, operator.strides, (), pads), "exclusive": int(operator.exclusive)}
    else:
        fields["adaptive"] = 1
    launch(kernels, "pool", fields, quads(output.shape), output.dtype)


def _can_resize(op: Op) -> bool:
    """An addend may be broadcast to the result, but not along the channels, and the result not to it."""
    assert isinstance(op.operator, Resize)
    x, *addend = op.inputs
    is_plain = op.output.shape == (*x.shape[:2], *op.operator.size)
    alike = all(each.rank == x.rank and each.shape[1] == x.shape[1] and each.dtype == x.dtype for each in addend)
    return is_picture(op) and is_plain and alike


@LAUNCHERS.register(Resize, GatedResize, when=_can_resize)
def resize(kernels: Kernels, op: Op, operator: Resize) -> None:
    (source, *addend), output = (read_picture(kernels, value) for value in op.inputs), write_picture(kernels, op.output)
    ratio_y, ratio_x = (0.0, 0.0, *(1 / scale for scale in operator.scales))[-2:]
    names = ("addend", "addend_gate")
    fields = {
        **pictures(source, output),
        "taps": _TAPS[operator.mode],
        "ratio_y": ratio_y,
        "ratio_x": ratio_x,
        "align_corners": int(operator.align_corners),
        "half_pixel": int(operator.half_pixel),
        **{name: image(view.broadcast(output.shape)) for name, view in zip(names, addend, strict=False)},
        "shares": shares(output.shape),
    }
    launch(kernels, "resize", fields, quads(output.shape), output.dtype)
