"""Paddle 1's spellings, recorded by Paddle 1.8: ops that are gone, attributes that were dropped, and no scalars."""

from paddle.fluid import layers

from tests.cases.language import case, floats, given, ints, op, weight

N, H, W = (2, 1), (3, 4), (5, 2)
PICTURE = floats(N, 4, H, W)

case(
    "activations",
    lambda x: [
        layers.swish(x, beta=1.7),
        layers.relu6(x, threshold=1.5),
        layers.hard_swish(x, threshold=4.0, scale=5.0, offset=1.0),
        layers.hard_sigmoid(x),
        layers.softplus(x),
        layers.softshrink(x, 0.7),
        layers.brelu(x, -1.0, 0.5),
        layers.gelu(x),
        layers.round(x * 4),
        layers.pow(x, 2.0),
    ],
    x=floats(N, W, low=-6, high=6),
)
case(
    "broadcast",
    lambda x: [
        layers.elementwise_add(x, weight(4), axis=1),
        layers.elementwise_mul(x, layers.reduce_mean(x, [2, 3]), axis=0),
        layers.elementwise_sub(x, weight(4, 1), axis=1),
        layers.elementwise_div(x, weight(1, low=0.5)),
    ],
    x=PICTURE,
)
case(
    "no_scalars",
    lambda x, n: [
        layers.reduce_sum(x),
        layers.reduce_sum(n),
        layers.mean(x),
        layers.argmax(n),
        layers.size(x),
        layers.stack([layers.shape(x)[2], layers.shape(x)[3]]),
        layers.concat([layers.shape(x)[0], n[1]]),
    ],
    x=PICTURE,
    n=ints(3, dtype="int32"),
)
case(
    "shapes",
    lambda x: [
        layers.flatten(x, 2),
        op("flatten", {"X": x}, axis=3),
        op("squeeze", {"X": op("unsqueeze", {"X": x}, axes=[0, 2])}, axes=[2]),
        layers.reshape(x, [0, 2, -1]),
        layers.expand(x, [1, 2, 1, layers.shape(x)[0]]),
        layers.expand_as(x, layers.concat([x, x], 1)),
        layers.split(x, [1, 3], 1),
        layers.unstack(x, 1),
        layers.strided_slice(x, [1], [3], [0], [-2]),
    ],
    x=PICTURE,
)
case(
    "padding",
    lambda x: [
        layers.pad2d(x, [1, 0, 2, 1], pad_value=3.0),
        layers.pad2d(x, [1, 2, 0, 1], "reflect", data_format="NHWC"),
        layers.pad2d(x, [2, 0, 1, 3], "edge"),
        layers.pad_constant_like(layers.concat([x, x], 3), x, 1.5),
    ],
    x=PICTURE,
)
case(
    "words",
    lambda i: [layers.one_hot(i, 6), layers.one_hot(i, 3, True), layers.embedding(i, [6, 3], padding_idx=-2)],
    i=ints(W, 1, high=6),
)
case(
    "similarity",
    lambda x, y: [layers.cos_sim(x, y), layers.l2_normalize(x, 1), layers.fc(x, 3, act="softmax"), layers.diag(y[0])],
    x=floats(N, 4),
    y=floats(1, 4),
)
case(
    "finite",
    lambda x: [layers.cast(test(x), "int32") for test in (layers.isfinite, layers.has_inf, layers.has_nan)],
    x=given([1, 2], [1, float("inf")], [float("nan"), 0], dtype="float32"),
)
case(
    "fills",
    lambda x: [
        layers.fill_constant([layers.shape(x)[0], 2], "int64", 7),
        layers.fill_constant_batch_size_like(x, [-1, 3], "float32", 0.1),
        layers.range(0, layers.shape(x)[2], 2, "int32"),
        layers.linspace(0, 1, 5, "float32"),
        layers.zeros_like(x),
    ],
    x=PICTURE,
)
