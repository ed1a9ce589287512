"""Padding, as the concatenation of a tensor with its borders."""

from oarlock.errors import ModelError
from oarlock.formats.lowering import Node, lowers
from oarlock.formats.lowering import tensors as t
from oarlock.program.sizes import Shape, Size, all_of, at_least
from oarlock.program.values import Value

_MODES = ["constant", "reflect", "replicate", "edge", "circular"]


@lowers("pad", pir="pad", inputs="X pad_value")
def pad(op: Node) -> Value:
    x = op.input()
    return _pad(op, x, range(x.rank), op.sizes("paddings"))


@lowers("pad3d", pir="pad3d", inputs="X paddings", renames={"value": "pad_value"})
def pad3d(op: Node) -> Value:
    """Its paddings run from the last spatial axis to the first."""
    is_last = op.text("data_format", default="NCDHW", choices=["NCDHW", "NDHWC"]) == "NDHWC"
    axes = range(3, 0, -1) if is_last else range(4, 1, -1)
    return _pad(op, t.with_rank(op.input(), 5, 5), axes, op.sizes("paddings", "Paddings"))


@lowers("pad2d")
def pad2d(op: Node) -> Value:
    is_last = op.text("data_format", default="NCHW", choices=["NCHW", "NHWC"]) == "NHWC"
    axes = range(1, 3) if is_last else range(2, 4)
    return _pad(op, t.with_rank(op.input(), 4, 4), axes, op.sizes("paddings", "Paddings"))


@lowers("pad_constant_like")
def pad_like(op: Node) -> Value:
    model, x = op.input("X"), op.input("Y")
    paddings = (size for wanted, own in zip(model.shape, x.shape, strict=False) for size in (0, wanted - own))
    return _pad(op, x, range(model.rank), tuple(paddings))


def _pad(op: Node, x: Value, axes: range, paddings: Shape) -> Value:
    if len(paddings) != 2 * len(axes):
        raise ModelError(f"it has {len(paddings)} paddings for {len(axes)} axes")
    for axis, before, after in zip(axes, paddings[::2], paddings[1::2], strict=True):
        if isinstance(before, int) and before < 0:
            x, before = t.narrow(op, x, axis, -before), 0
        if isinstance(after, int) and after < 0:
            x, after = t.narrow(op, x, axis, 0, after), 0
        leading = [_border(op, x, axis, before, is_after=False)] if before != 0 else []
        trailing = [_border(op, x, axis, after, is_after=True)] if after != 0 else []
        x = t.concat(op, [*leading, x, *trailing], axis)
    return x


def _border(op: Node, x: Value, axis: int, width: Size, *, is_after: bool) -> Value:
    mode = op.text("mode", default="constant", choices=_MODES)
    size, shape = x.shape[axis], t.replaced(x.shape, axis, width)
    if mode == "constant":
        return t.fill(op, shape, op.scalar("pad_value", default=0), x.dtype)
    if mode == "circular":
        places = t.affine(op, t.arange(op, width), 1, 0 if is_after else -width)
        return t.gather(op, x, t.binary(op, "mod", places, size), axis)
    if mode != "reflect":
        return t.expand(op, t.narrow(op, x, axis, -1) if is_after else t.narrow(op, x, axis, 0, 1), shape)
    fits = all_of(at_least(width, 0), at_least(size, width + 1))
    x = t.require(op, x, fits, "axis {} of shape {} is too short to be reflected by {}", axis, x.shape, width)
    start = size - 1 - width if is_after else 1
    return t.reshape(op, t.flip(op, t.narrow(op, x, axis, start, start + width), axis), shape)
