"""Reductions, running totals and orderings."""

import paddle
import paddle.nn.functional as F

from tests.cases.language import bools, case, distinct, floats, given, ints, op, weight

N, W = (2, 1), (5, 19)
CUBE = floats(N, 3, W)

for name in ("sum", "mean", "max", "min", "prod", "amax", "amin", "logsumexp", "all", "any"):
    case(
        name,
        lambda x, f=getattr(paddle, name): [f(x), f(x, 1), f(x, -1, keepdim=True), f(x, [0, 2]), f(x, keepdim=True)],  # noqa: B008
        x=bools(N, 3, (2, 1)) if name in ("all", "any") else floats(N, 3, W, low=-1.5, high=1.5),
    )
case("picture", lambda x: [x.mean([2, 3], keepdim=True), x.max(1, keepdim=True), x.sum(0)], x=floats(N, 19, (3, 1), W))
case("scalar", lambda x: [x.sum(), x.max(-1), x.mean(0), x.argmax(), x.cumsum()], x=floats())
case("empty", lambda x: [x.sum(0), x.sum(1), x.sum()], x=floats((0, 2), 3), only=3)
case(
    "types",
    lambda n, b: [n.sum(1), n.max(0), n.prod(1), n.sum(dtype="float32"), b.sum(), b.sum(0, dtype="int32")],
    n=ints(N, 4, low=-5, dtype="int32"),
    b=bools(N, W),
)
case("axis_tensor", lambda x: paddle.sum(x, paddle.full([1], 1, "int64")), x=CUBE)
case("spread", lambda x: [x.var(1), x.std(-1, unbiased=False, keepdim=True), x.std()], x=CUBE)
case("mean_of_all", lambda x: op("mean", {"X": x}), x=CUBE, only=2)
case(
    "norms",
    lambda x, y: [
        [paddle.linalg.norm(x, p, axis=1) for p in (2, 1, 0, 3.5, float("inf"), -float("inf"))],
        paddle.linalg.norm(x, "fro", axis=[1, 2], keepdim=True),
        paddle.linalg.norm(x),
        F.normalize(x, axis=-1),
        F.cosine_similarity(x, x * x),
        [paddle.dist(x, y, p) for p in (2, 0, 1.5, float("inf"))],
    ],
    x=CUBE,
    y=floats(W),
)
case(
    "l2_normalize",
    lambda x: op("norm", {"X": x}, {"Out": "float32", "Norm": "float32"}, axis=1, epsilon=0.1)[0],
    x=CUBE,
    only=2,
)
case(
    "arg",
    lambda x: [
        [f(x), f(x, 1), f(x, -1, True), f(x, 0, dtype="int32"), f(x, keepdim=True)]
        for f in (paddle.argmax, paddle.argmin)
    ],
    x=CUBE,
)
case("arg_ties", lambda x: [x.argmax(1), x.argmin(1)], x=ints(3, W, high=3))
case("top_k", lambda x: [x.topk(2), x.topk(3, axis=1), x.topk(4, largest=False)], x=distinct(N, 3, (5, 300)))
case("top_k_tensor", lambda x, k: x.topk(k), x=distinct(N, 9), k=given([3], [1], dtype="int32"))
case("top_k_whole", lambda x: [x.topk(3), x.topk(2, largest=False)], x=given([4, -(2**63), 9, 2**62, 0]))
case(
    "top_k_legacy",
    lambda x: op("top_k", {"X": x}, {"Out": "float32", "Indices": "int64"}, k=2),
    x=distinct(N, W),
    only=2,
)
case(
    "sort",
    lambda x: [x.argsort(), x.sort(1), x.argsort(0, descending=True), x.sort(descending=True)],
    x=distinct(N, 3, W),
)
case(
    "sort_stable",
    lambda x: [x.argsort(stable=True), x.argsort(descending=True, stable=True)],
    x=ints(W, high=3),
    only=3,
)
case("median", lambda x: [x.median(), x.median(1), x.median(-1, keepdim=True)], x=distinct(2, 3, 4))
case("median_lower", lambda x, n: [x.median(mode="min"), n.median(0)], x=distinct(N, W), n=ints(4, 3), only=3)
case(
    "data_norm",
    lambda x: op(
        "data_norm",
        {
            "X": x,
            **{
                slot: weight(4, low=1, high=9)
                for slot in ("BatchSize", "BatchSum", "BatchSquareSum", "scale_w", "bias")
            },
        },
        {"Y": "float32", "Means": "float32", "Scales": "float32"},
        enable_scale_and_shift=True,
    )[0],
    x=floats(N, 4),
    only=2,
)
case("kthvalue", lambda x: [paddle.kthvalue(x, 2), paddle.kthvalue(x, 3, axis=1, keepdim=True)], x=distinct(N, 3, W))
case("cumsum", lambda x, n: [x.cumsum(), x.cumsum(1), x.cumsum(-1), n.cumsum(0)], x=CUBE, n=ints(W, dtype="int32"))
case(
    "cumsum_variants",
    lambda x: [
        op("cumsum", {"X": x}, axis=1, exclusive=e, reverse=r) for e, r in ((True, False), (False, True), (True, True))
    ],
    x=CUBE,
    only=2,
)
case("running", lambda x: [x.cumprod(1), x.logcumsumexp(-1), paddle.cummax(x, 2), paddle.cummin(x, 1, "int32")], x=CUBE)
case("running_ties", lambda x: [paddle.cummax(x, 0), paddle.cummin(x, 0)], x=ints(W, high=3))
case("unique", lambda x: [paddle.unique(x, True, True, True), paddle.unique(x, dtype="int32")], x=ints(N, W))
case("unique_rows", lambda x: paddle.unique(x, True, True, True, axis=0), x=ints((9, 4), 2, high=2))
case("unique_consecutive", lambda x: paddle.unique_consecutive(x, True, True), x=ints(W, high=2))
case("unique_consecutive_rows", lambda x: paddle.unique_consecutive(x, True, True, axis=0), x=ints(9, 2, high=2))
case(
    "unique_legacy",
    lambda x: [
        op("unique", {"X": x}, {"Out": "int64", "Index": "int32"}, dtype=2),
        op("unique_with_counts", {"X": x}, {"Out": "int64", "Index": "int32", "Count": "int32"}, dtype=2),
    ],
    x=ints(W),
    only=2,
)
case(
    "searchsorted",
    lambda x, v: [paddle.searchsorted(x.sort(), v), paddle.searchsorted(x[0].sort(), v, out_int32=True, right=True)],
    x=ints(2, W),
    v=ints(2, 4),
)
case("bincount", lambda x, w: [paddle.bincount(x), paddle.bincount(x, w, minlength=12)], x=ints(W), w=floats(W))
case(
    "unique_of_scalar",
    lambda x: [
        op("unique", {"X": x}, {"Out": "float32", "Index": "int64"}, dtype=3),
        paddle.unique(x, True, True, True),
    ],
    x=floats(),
    only=2,
)
case(
    "norm",
    lambda x: [paddle._C_ops.norm(x, axis, 1e-3, test)[0] for axis, test in [(1, True), (-1, False)]],
    x=floats((2, 1), 3, 4),
    only=3,
)
case("sorted_mask", lambda x: paddle.argsort(x, descending=True, stable=True), x=ints(2, 300, high=2), only=3)
