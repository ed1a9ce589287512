"""Matrix products, softmax and attention."""

import paddle
import paddle.nn.functional as F

from tests.cases.language import case, floats, given, ints, op, weight

N, M = (2, 1), (5, 3)

case("linear", lambda x: [F.linear(x, weight(7, 19), weight(19)), F.linear(x, weight(7, 1))], x=floats(N, M, 7))
case(
    "matmul",
    lambda x, y: [paddle.matmul(x, y, transpose_y=True), paddle.matmul(x, x, transpose_x=True), x @ weight(3, 7, 2)],
    x=floats(N, 3, M, 7),
    y=floats((1, 3), (4, 9), 7),
)
case(
    "vectors",
    lambda x, v: [x @ v, paddle.matmul(v, x, transpose_y=True), v @ v, paddle.mv(x[0], v), v.dot(v), x[0].dot(x[0])],
    x=floats(N, M, 7),
    v=floats(7),
)
case(
    "linear_as_one_op",
    lambda x: [paddle._C_ops.linear_v2(x, weight(7, 7), weight(7), transposed) for transposed in (False, True)],
    x=floats(N, M, 7),
    only=3,
)
case("whole", paddle.matmul, x=ints(M, 4), y=ints(4, 3), only=3)
case("bmm", paddle.bmm, x=floats(N, M, (4, 17)), y=floats(N, (4, 17), 3))
case("addmm", lambda c, x: paddle.addmm(c, x, weight(4, 3), beta=0.5, alpha=-2.0), c=floats(1, 3), x=floats(M, 4))
case(
    "baddbmm",
    lambda c, x: paddle.baddbmm(c, x, weight(2, 4, 3), beta=0.5, alpha=2.0),
    c=floats(2, 5, 3),
    x=floats(2, 5, 4),
    only=3,
)
case("bilinear", lambda x, y: F.bilinear(x, y, weight(5, 3, 4), weight(1, 5)), x=floats(M, 3), y=floats(M, 4))
case("multi_dot", lambda x: paddle.linalg.multi_dot([x, weight(4, 3), weight(3, 2)]), x=floats(5, 4))
case("kron", paddle.kron, x=floats(N, 2, 3), y=floats(M, 2))
case("inverse", lambda x: paddle.inverse(x + paddle.eye(3) * 8), x=floats(N, 3, 3))
case("cross", lambda x, y: [paddle.cross(x, y), paddle.cross(x, y, axis=-1)], x=floats(2, 3, 3), y=floats(2, 3, 3))
case(
    "legacy",
    lambda x: [
        op("mul", {"X": x, "Y": weight(12, 5)}, x_num_col_dims=2),
        op("mul", {"X": x, "Y": weight(2, 12, 3, 2)}, y_num_col_dims=2),
        op("matmul", {"X": x, "Y": x}, transpose_X=True, alpha=0.5),
        op("matmul", {"X": x, "Y": weight(5, 4)}, transpose_Y=True),
        op("fc", {"Input": x, "W": weight(12, 5), "Bias": weight(5)}, in_num_col_dims=2, activation_type="relu"),
    ],
    x=floats(N, 2, 3, 4),
    only=2,
)
case(
    "einsum",
    lambda x, y: [
        paddle.einsum("bqc,bchw->bqhw", x, y),
        paddle.einsum("bqc,bkc->bkq", x, x),
        paddle.einsum("...c,...c->...", x, x),
        paddle.einsum("bqc->cb", x),
        paddle.einsum("bqc,bchw->h", x, y),
        paddle.einsum("i,j", x[0, 0], y[0, 0, 0]),
        paddle.einsum("bqc,bchw,bkc->qkw", x, y, x),
    ],
    x=floats(N, M, 4),
    y=floats(N, 4, 3, (2, 5)),
)
case("einsum_diagonal", lambda x: [paddle.einsum("bii->bi", x), paddle.einsum("bii,bij->j", x, x)], x=floats(2, 3, 3))
case(
    "softmax",
    lambda x: [[F.softmax(x, axis), F.log_softmax(x, axis)] for axis in (-1, 0, 1)],
    x=floats(N, 3, 2, (5, 37), low=-20, high=20),
)
case("softmax_scalar", lambda x: [F.softmax(x), F.log_softmax(x)], x=floats())
case(
    "cross_entropy",
    lambda x, label, soft: [
        F.softmax_with_cross_entropy(x, label, return_softmax=True, ignore_index=2),
        F.softmax_with_cross_entropy(x, soft, soft_label=True),
    ],
    x=floats(M, 4),
    label=ints(M, 1, high=4),
    soft=floats(M, 4, low=0, high=1),
)
case(
    "attention",
    lambda q, k, mask: [
        F.scaled_dot_product_attention(q, k, k * 2, mask, training=False),
        F.scaled_dot_product_attention(q, q, q * 2, is_causal=True, training=False),
    ],
    q=floats(2, 5, 2, 8),
    k=floats(2, 4, 2, 8),
    mask=floats(2, 1, 5, 4),
    only=3,
)
case(
    "position_encoding", lambda x: op("add_position_encoding", {"X": x}, alpha=0.5, beta=2.0), x=floats(N, M, 6), only=2
)
case(
    "narrow_labels",
    lambda x, unsigned, signed: [
        F.softmax_with_cross_entropy(x, unsigned),
        F.softmax_with_cross_entropy(x, unsigned, ignore_index=1),
        F.softmax_with_cross_entropy(x, signed),
    ],
    x=floats(4, 3),
    unsigned=given([[0], [2], [1], [0]], dtype="uint8"),
    signed=given([[0], [-100], [1], [2]], dtype="int8"),
)
