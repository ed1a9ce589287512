"""Gathers and scatters."""

import paddle
import paddle.nn.functional as F

from tests.cases.language import PADDLE, bools, case, floats, given, ints, op, weight

N, K = (3, 4), (4, 1)
CUBE = floats(N, 4, (5, 3))

case(
    "gather",
    lambda x, i: [x.gather(i), x.gather(i, 1), x.gather(i.astype("int32"), 2), x.gather(i.unsqueeze(1))],
    x=CUBE,
    i=ints(K, high=3),
)
case("gather_scalar", lambda x, i: [x.gather(i), x.gather(i, 1)], x=CUBE, i=ints(high=3))
case("gather_nothing", paddle.gather, x=CUBE, i=ints((0, 2), high=3), only=3)
case("index_select", lambda x, i: [x.index_select(i), x.index_select(i, -1)], x=CUBE, i=ints(K, high=3))
case(
    "gather_nd",
    lambda x, i: [x.gather_nd(i), x.gather_nd(i[..., :2]), x.gather_nd(i[0, :, :1]), x.gather_nd(i[0, 0])],
    x=CUBE,
    i=ints(2, K, 3, high=3),
)
case("gather_nd_negative", paddle.gather_nd, x=CUBE, i=ints(5, 2, low=-3, high=3), only=3)
case("index_sample", paddle.index_sample, x=floats(N, 6), i=ints(N, K, high=6))
case(
    "take_along_axis",
    lambda x, i: [
        paddle.take_along_axis(x, i, 1),
        paddle.take_along_axis(x, i[:1, :, :1], 1),
        paddle.take_along_axis(x, i[:2], 1, broadcast=False),
    ],
    x=floats(3, 4, 5),
    i=ints(3, 2, 5, high=4),
)
case(
    "embedding",
    lambda i: [F.embedding(i, weight(10, 7)), F.embedding(i, weight(10, 3), padding_idx=2)],
    i=ints(N, (9, 1), high=5),
)
case(
    "embedding_legacy",
    lambda i: op("lookup_table", {"W": weight(6, 3), "Ids": i}, padding_idx=1),
    i=ints(N, 4, 1, high=6),
    only=2,
)
case("one_hot", lambda i: [F.one_hot(i, 6), F.one_hot(i[0, 0], 7)], i=ints(N, K, high=6))
case(
    "multiplex",
    lambda x, i: paddle.multiplex([x, x * 2, x * 3], i),
    x=floats(N, 4),
    i=ints(N, 1, high=3, dtype="int32"),
)
case("nonzero", lambda x, n: [paddle.nonzero(x), paddle.nonzero(n, as_tuple=True)], x=bools(N, K), n=ints(2, N, high=2))
case("nonzero_of_none", paddle.nonzero, x=given([0, 0, 0], [0, 5]))
case("masked_select", lambda x: [x.masked_select(x > 0), x.masked_select(x > 9), x.masked_select(x[0] > 0)], x=CUBE)
case(
    "scatter",
    lambda x, i, u: [
        paddle.scatter(x, i, u),
        paddle.scatter(x, i, u, overwrite=False),
        paddle.scatter(x, i.unsqueeze(1), u),
    ],
    x=floats(N, 2),
    i=given([2, 0, 2], [1]),
    u=floats((3, 1), 2),
)
case("scatter_scalar", paddle.scatter, x=floats(N, 2), i=ints(high=3), u=floats(2))
case(
    "scatter_nd",
    lambda x, i, u: [paddle.scatter_nd_add(x, i, u), paddle.scatter_nd(i, u, [3, 3, 2])],
    x=floats(N, 3, 2),
    i=ints(2, 5, 2, high=3),
    u=floats(2, 5, 2),
)
case(
    "put_along_axis",
    lambda x, i, u: [
        paddle.put_along_axis(x, i, u, 1, reduce) for reduce in ("assign", "add", "mul", "amax", "amin", "mean")
    ],
    x=floats(3, 4),
    i=ints(3, 3, high=4),
    u=floats(3, 3),
)
case(
    "put_along_axis_without_self",
    lambda x, i, u: [
        paddle.put_along_axis(x, i, u, 0, reduce, False, False) for reduce in ("add", "mul", "amax", "amin", "mean")
    ],
    x=floats(3, 4),
    i=ints(4, 3, high=2),
    u=floats(4, 3),
)
case("index_add", lambda x, i, u: paddle.index_add(x, i, 1, u), x=floats(2, 4), i=ints(5, high=4), u=floats(2, 5))
case(
    "index_put",
    lambda x, i, u: [
        paddle.index_put(x, (i, i), u),
        paddle.index_put(x, (i,), u, True),
        paddle.index_put(x, (x[:, :, 0] > 0,), u),
    ],
    x=floats(3, 4, 2),
    i=ints(5, low=-3, high=3),
    u=floats(2),
)
case("gather_tree", F.gather_tree, ids=ints((4, 2), 2, 3), parents=ints((4, 2), 2, 3, high=3))
case(
    "no_coordinates",
    lambda x, rows, grid, updates: [
        paddle.gather_nd(x, rows),
        paddle.gather_nd(x, grid),
        paddle.scatter_nd_add(x, rows, updates),
    ],
    x=floats((2, 3), 3),
    rows=ints(4, 0),
    grid=ints(2, 3, 0),
    updates=floats(4, (2, 3), 3),
)


def _fill_diagonal(x, offset, wrap):
    if PADDLE == 2:
        return op("fill_diagonal", {"X": x}, value=7.0, offset=offset, wrap=wrap)
    return paddle._C_ops.fill_diagonal(x, 7.0, offset, wrap)


case(
    "fill_diagonal",
    lambda x, cube: [
        [_fill_diagonal(x, offset, wrap) for offset in (0, 1, -2) for wrap in (False, True)],
        [_fill_diagonal(cube, 0, wrap) for wrap in (False, True)],
    ],
    x=floats((8, 2, 4), (3, 5, 4)),
    cube=ints(3, 3, 3),
)
case(
    "diagonal_scatter",
    lambda x, y, z: [paddle.diagonal_scatter(x, y, 1, 0, 2), paddle.diagonal_scatter(x, z, -1, 2, 1)],
    x=floats(2, 3, 4),
    y=floats(3, 2),
    z=floats(2, 3),
)
