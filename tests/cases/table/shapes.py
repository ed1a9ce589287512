"""Ops that rearrange a tensor, and arithmetic on sizes."""

import paddle
import paddle.nn.functional as F

from tests.cases.language import case, floats, given, ints, op

N, H, W = (2, 1), (3, 4), (5, 2)
PICTURE = floats(N, 4, H, W)
WITH_SHAPE = {"Out": "float32", "XShape": "float32"}


def size(x, axis):
    return paddle.shape(x)[axis]


case("reshape", lambda x: [x.reshape([0, 2, -1]), x.reshape([-1]), x.reshape([0, 1, 0, -1])], x=PICTURE)
case(
    "reshape_by_sizes",
    lambda x: [x.reshape([size(x, 0), size(x, 2) * 2, -1]), x.flatten().reshape(paddle.shape(x))],
    x=PICTURE,
)
case("reshape_by_data", paddle.reshape, x=floats(2, 3, 4), shape=given([4, 6], [-1, 2], [0, -1], dtype="int32"))
case("reshape_scalar", lambda x: [x.reshape([]), x.reshape([]).reshape([1, -1]), x.reshape([]).flatten()], x=floats(1))
case("flatten", lambda x: [x.flatten(), x.flatten(1), x.flatten(1, 2), x.flatten(-2, -2)], x=PICTURE)
case("squeeze", lambda x: [x.squeeze(1), x.squeeze([1, -1]), x.squeeze([1, 2])], x=floats(N, 1, 3, 1))
case("squeeze_all", lambda x: x.squeeze(), x=floats(2, 1, 3, 1))
case("squeeze_open", lambda x: x.squeeze([1, 2]), x=floats(2, (1, 3, 1), (1, 2, 4)))
case(
    "unsqueeze",
    lambda x: [x.unsqueeze(0), x.unsqueeze(-1), x.unsqueeze([1, 3]), x.unsqueeze([2, 0, -1])],
    x=floats(N, W),
)
case("transpose", lambda x: [x.transpose([0, 2, 3, 1]), x.transpose([3, 1, 0, 2]), x.moveaxis(0, -1)], x=PICTURE)
case(
    "legacy",
    lambda x: [
        op("reshape", {"X": x}, shape=[0, -1]),
        op("transpose", {"X": x}, axis=[1, 0, 3, 2]),
        op("flatten2", {"X": x}, WITH_SHAPE, axis=2)[0],
        op("flatten2", {"X": x}, WITH_SHAPE, axis=0)[0],
        op("expand", {"X": x}, expand_times=[2, 1, 1, 3]),
        op("reverse", {"X": x}, axis=[1, -1]),
        op("share_data", {"X": x * 2}),
    ],
    x=PICTURE,
    only=2,
)
case("shape", lambda x: [paddle.shape(x), paddle.numel(x), paddle.is_empty(x), paddle.assign(x)], x=PICTURE)
case(
    "size_arithmetic",
    lambda x: [
        size(x, 2) * 3 // 2 - size(x, 3) % 2,
        (size(x, 2).astype("float32") * 1.5).astype("int32"),
        size(x, 0) > 1,
    ],
    x=PICTURE,
)
case(
    "concat",
    lambda x, y: [paddle.concat([x, y, x], 1), paddle.concat([x, x], -1), paddle.concat([y])],
    x=PICTURE,
    y=floats(N, 3, H, W),
)
case("copies", lambda x: [(x * 2).cpu(), (x * 3).detach()], x=floats(N, W))
case("concat_empty", lambda x, y: paddle.concat([x, y]), x=ints((0, 2), 3), y=ints(2, 3))
case("stack", lambda x: [paddle.stack([x, x * 2], axis) for axis in (0, 1, -1)], x=floats(N, W))
case("stack_scalars", lambda x: paddle.stack([x, x + 1]), x=ints())
case(
    "split", lambda x: [paddle.split(x, 2, 1), paddle.split(x, [1, -1, 1], 1), paddle.split(x, [1, -1], -1)], x=PICTURE
)
case("split_by_sizes", lambda x: paddle.split(paddle.concat([x, x * 2], 1), [size(x, 1) - 1, -1], 1), x=floats(N, W))
case("unstack", lambda x: [paddle.unstack(x, 1), paddle.unbind(x, -1)], x=floats(N, 3, 2))
case("tile", lambda x: [x.tile([2, 1, 3]), x.tile([2]), x.tile([size(x, 1), 1])], x=floats(N, W))
case(
    "expand",
    lambda x, y: [x.expand([2, -1, 3]), x.expand(paddle.shape(y)), x.expand_as(y), x.expand([size(y, 0), -1, 2])],
    x=floats(H, 1),
    y=floats(N, H, W),
)
case("broadcast_tensors", lambda x, y: paddle.broadcast_tensors([x, y]), x=floats(3, 1), y=floats(2, 1, 4))
case("meshgrid", lambda x, y: [paddle.meshgrid(x, y), paddle.meshgrid(y, x, y)], x=floats(H), y=floats(W))
case("flip", lambda x: [x.flip([0]), x.flip([1, -1])], x=PICTURE)
case(
    "roll",
    lambda x: [x.roll(2), x.roll([-1, 7], [2, 3]), x.roll(4, 1), paddle.roll(x, size(x, 2).reshape([1]) - 1, 3)],
    x=PICTURE,
)
case(
    "repeat",
    lambda x, n: [x.repeat_interleave(2, 1), x.repeat_interleave(3), x.repeat_interleave(n, 1)],
    x=floats(N, 3),
    n=given([2, 0, 3], [1, 1, 4]),
)
case("triangles", lambda x: [x.tril(), x.triu(1), x.tril(-2), (x > 0).triu(-1)], x=floats(N, H, W))
case(
    "diagonals",
    lambda x: [x.diagonal(1, 1, 2), x.diagonal(-1, 2, 0), x.trace(0, -2, -1), paddle.diag(x[0], 1)],
    x=floats(N, H, W),
)
case(
    "diagonal_matrices",
    lambda x: [paddle.diag(x[0], -1, 7), paddle.diag_embed(x), paddle.diag_embed(x, 1, 2, 0)],
    x=floats(N, H),
)
for mode in ("constant", "reflect", "replicate", "circular"):
    case(
        f"pad_{mode}",
        lambda x, mode=mode: [
            F.pad(x, [1, 0, 2, 1], mode, 1.5),
            F.pad(x, [0, 2, 1, 1], mode, data_format="NHWC"),
            F.pad(x[0], [1, 1], mode, data_format="NCL"),
            F.pad(x.unsqueeze(0), [1, 0, 0, 1, 2, 1], mode, data_format="NCDHW"),
        ],
        x=floats(N, 3, H, W),
    )
case("pad_every_axis", lambda x: F.pad(x, [1, 0, 0, 2, 3, 1], value=-2.0), x=floats(N, H, W))
case(
    "pad_by_sizes",
    lambda x: F.pad(x, paddle.stack([size(x, 0) * 0, -size(x, 3) % 4, size(x, 0), -size(x, 2) % 4]).astype("int32")),
    x=PICTURE,
)
case(
    "partial",
    lambda x: [
        op(name, {"X": [x, x * 2]}, start_index=1, length=n)
        for name in ("partial_concat", "partial_sum")
        for n in (2, -1)
    ],
    x=floats(N, 5),
    only=2,
)
case("reshape_empty", lambda x: x[:0].reshape([0, 12]), x=floats((2, 1), 3, 4))
