"""Reading and writing slices, and Python's indexing, which Paddle spells in many ways."""

import paddle

from tests.cases.language import bools, case, floats, given, ints, op

N, H, W = (2, 3), (4, 6), (5, 3)
CUBE = floats(N, H, W)


def assigned(x, index, value):
    return paddle.static.setitem(x * 1, index, value)


case("slice", lambda x: [x[1:], x[:, -3:-1], x[..., 1:100], x[:, -100:2, 1:], x[:, 2:2]], x=CUBE)
case("slice_drops_axes", lambda x: [x[0], x[:, -1], x[1, :, -2], x[1, 2, 0], x[None, 0, ..., None]], x=CUBE)
case("slice_by_sizes", lambda x: [x[:, : paddle.shape(x)[1] // 2], x[paddle.shape(x)[0] - 1]], x=CUBE)
case(
    "slice_by_data",
    lambda x, a, b: paddle.slice(x, [1, 2], a, b),
    x=CUBE,
    a=given([1, -2], [-9, 0], dtype="int32"),
    b=given([3, 99], [-1, 2], dtype="int32"),
)
case("index_by_data", lambda x, i: x[:, i], x=CUBE, i=given(2, -1, 0))
case("steps", lambda x: [x[::2], x[:, 1::2, ::3], x[:, ::-1], x[..., -1:0:-2], x[0, 3::-1], x[:, 100:1:-1]], x=CUBE)
case(
    "steps_by_data",
    lambda x, a, b, s: paddle.strided_slice(x, [1], a, b, s),
    x=CUBE,
    a=given([0], [5], dtype="int32"),
    b=given([4], [0], dtype="int32"),
    s=given([3], [-2], dtype="int32"),
)
case(
    "steps_at_the_ends",
    lambda x: [
        paddle.strided_slice(x, [0], [a], [b], [s]) for a, b, s in ((4, -1, -1), (-1, -5, -1), (99, 0, -2), (-2, -1, 1))
    ],
    x=floats(5),
)
case("crop", lambda x: [paddle.crop(x, [1, 2, -1], [1, 1, 1]), paddle.crop(x, [2, 2, 2])], x=floats(2, 4, 5))
case(
    "crop_legacy",
    lambda x, y: [op("crop", {"X": x, "Y": y}, offsets=[1, 2]), op("crop", {"X": x}, shape=[2, 2], offsets=[0, 1])],
    x=floats(4, 5),
    y=floats(2, 3),
    only=2,
)
case(
    "set_constant",
    lambda x, n: [
        assigned(x, 0, 1.5),
        assigned(x, (slice(None), slice(1, None, 2), -1), -3),
        assigned(x, (..., slice(None, None, -2)), 0),
        assigned(n, slice(1, 3), 7),
        assigned(n > 4, 0, True),
    ],
    x=CUBE,
    n=ints(W),
)
case(
    "set_tensor",
    lambda x, row: [
        assigned(x, (slice(None), 1), row),
        assigned(x, (slice(None), slice(1, 3)), x[:, :2] * 2),
        assigned(x, (slice(None), 2), x[:, 0]),
        assigned(x, (0, None, slice(None, None, -1)), x[1]),
        assigned(x, (1, 2, 0), row[0]),
    ],
    x=CUBE,
    row=floats(W),
)
case("set_by_data", lambda x, i: assigned(x, (slice(None), i), x[:, 0] * 2), x=CUBE, i=given(2, -2))
case(
    "set_values",
    lambda x: op(
        "set_value", {"Input": x * 1}, axes=[0], starts=[0], ends=[2], steps=[1], values=[1.0, 2.0, 3.0], shape=[3]
    ),
    x=floats(4, 3),
    only=2,
)
case("pick", lambda x, i: [x[i], x[:, i], x[i, i], x[i, :, i], x[:, i, 1:]], x=CUBE, i=given([1, 0, 1], [2, 0]))
case("pick_grid", lambda x, i, j: [x[i, j], x[:, i, j]], x=CUBE, i=ints(2, 1, high=2), j=ints(3, high=3))
case(
    "pick_by_mask",
    lambda x, rows, mask: [x[rows], x[mask], x[x > 0]],
    x=CUBE,
    rows=given([1, 0], [1, 0, 1], dtype="bool"),
    mask=bools(N, H),
)
case(
    "put",
    lambda x, i: [assigned(x, i, 2.0), assigned(x, (slice(None), i), x[:, :2] * 2), assigned(x, (i, i), x[0, 0])],
    x=CUBE,
    i=given([1, 0], [2, 0]),
)
case("put_by_mask", lambda x, mask: [assigned(x, x > 0, 0.5), assigned(x, mask, -1.0)], x=CUBE, mask=bools(N, H))
