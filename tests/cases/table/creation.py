"""Ops that make a tensor from nothing but sizes."""

import numpy as np
import paddle

from tests.cases.language import case, floats, given, ints, op

N, W = (2, 1), (5, 3)
TABLE = floats(N, W)


def width(x):
    return paddle.shape(x)[1]


case(
    "full",
    lambda x: [
        x + paddle.full([1], 0.1),
        paddle.full([2, 3], 2**53 + 2, "int64"),
        paddle.full([], True, "bool"),
        paddle.full([2], -float("inf")),
        paddle.full([9, 11], 0.1, "float64"),
        paddle.full(paddle.shape(x), 7, "int32"),
        paddle.zeros([width(x), 2]),
        paddle.ones([0, 2]),
    ],
    x=TABLE,
)
case("full_by_data", lambda shape, value: paddle.full(shape, value), shape=given([2, 3], [1, 4]), value=floats(1))
case("full_like", lambda x: [paddle.full_like(x, 2.5), paddle.ones_like(x, "int64"), paddle.zeros_like(x > 0)], x=TABLE)
case("empty", lambda x: [paddle.shape(paddle.empty([width(x), 2])), paddle.shape(paddle.empty_like(x))], x=TABLE)
case(
    "legacy",
    lambda x: [
        op(
            "fill_constant_batch_size_like",
            {"Input": x},
            shape=[2, -1, 3],
            input_dim_idx=1,
            output_dim_idx=1,
            value=1.5,
        ),
        op("fill_zeros_like", {"X": x}),
        op("fill_any", {"X": x * 2}, value=3.0),
    ],
    x=TABLE,
    only=2,
)
case(
    "literals",
    lambda x: [
        x * 2,
        [paddle.assign(np.array([[1.5, 0, -3]]).astype(dtype)) for dtype in ("float32", "int32", "int64", "bool")],
    ],
    x=floats(1),
)
case(
    "arange",
    lambda x: [
        paddle.arange(width(x)),
        paddle.arange(width(x), dtype="float32"),
        paddle.arange(width(x), -2, -2, dtype="int32"),
        paddle.arange(0.5, 2.1, 0.25, dtype="float32"),
        paddle.arange(0, width(x).astype("float32"), 0.5, dtype="float32"),
    ],
    x=TABLE,
)
case("arange_by_data", paddle.arange, start=given([1], [9]), end=given([8], [0]), step=given([3], [-4]))
case(
    "arange_by_fractions",
    lambda start, end, step: paddle.arange(start, end, step, "float32"),
    start=floats(1, high=0),
    end=floats(1, low=1),
    step=floats(1, low=0.2, high=0.5),
    runs=2,
)
case(
    "linspace",
    lambda x: [
        paddle.linspace(-1, 2, width(x).astype("int32")),
        paddle.linspace(x[0, 0], 9.0, 1),
        paddle.linspace(0, 10, 4, "int64"),
    ],
    x=TABLE,
)
case("eye", lambda x: [paddle.eye(3), paddle.eye(2, width(x).reshape([1]), "int64")], x=TABLE)
case("triangle_indices", lambda x: [x + paddle.tril_indices(4, 3, -1), paddle.triu_indices(3, 4, 1)], x=ints(1))
case(
    "random",
    lambda x: [
        paddle.normal(3.0, 1e-6, paddle.shape(x)),
        paddle.uniform([width(x), 2], min=4, max=5).floor(),
        (paddle.randn([100_000]).std() + 0.5).floor(),
        (paddle.rand([100_000]).mean() * 9).floor(),
    ],
    x=TABLE,
)
case("fill_in_place", lambda x: paddle._C_ops.fill_(x * 2, 3.0), x=TABLE, only=3)
case(
    "direct",
    lambda x: [
        paddle._C_ops.shape(paddle._C_ops.empty_like(x, paddle.float32, paddle.CPUPlace())),
        paddle._C_ops.increment(x[0, 0], 2.0),
    ],
    x=TABLE,
    only=3,
)
case(
    "assign_value_with_two_lists",
    lambda x: [
        x
        + op(
            "assign_value",
            {},
            {"Out": name},
            dtype=code,
            shape=[2],
            fp32_values=[0.5, 1.5],
            int32_values=[7, 9],
            int64_values=[3, 4],
        ).astype("float32")
        for name, code in [("int32", 2), ("int64", 3), ("float32", 5)]
    ],
    x=floats(2),
    only=2,
)
