"""Tiny networks, built the way that PaddleNLP, PaddleClas and PaddleSeg build theirs, and exported as they are."""

import paddle
import paddle.nn.functional as F
from paddle import nn

from tests.cases.language import case, floats, ints

WIDTH, HEADS = 8, 2


class Encoder(nn.Layer):
    """As ERNIE: a mask made from the padding, a pooled class and a span."""

    def __init__(self):
        super().__init__()
        self.words, self.places = nn.Embedding(12, WIDTH, padding_idx=0), nn.Embedding(16, WIDTH)
        self.layers = nn.TransformerEncoder(nn.TransformerEncoderLayer(WIDTH, HEADS, 12, activation="gelu"), 1)
        self.pool, self.span = nn.Linear(WIDTH, 3), nn.Linear(WIDTH, 1)

    def forward(self, ids):
        mask = paddle.unsqueeze((ids == 0).astype("float32") * -1e4, axis=[1, 2])
        ones = paddle.ones_like(ids)
        x = self.layers(self.words(ids) + self.places(paddle.cumsum(ones, axis=1) - ones), mask)
        return F.tanh(self.pool(x[:, 0])), F.sigmoid(self.span(x).squeeze(-1))


class Decoder(nn.Layer):
    """As Llama: RMS norm, rotary positions, a causal mask and tied embeddings."""

    def __init__(self):
        super().__init__()
        self.words, self.qkv = nn.Embedding(12, WIDTH), nn.Linear(WIDTH, 3 * WIDTH)

    def forward(self, ids):
        x, length = self.words(ids), paddle.shape(ids)[1]
        x = x * paddle.rsqrt(x.pow(2).mean(-1, keepdim=True) + 1e-6)
        angles = paddle.einsum("i,j->ij", paddle.arange(length, dtype="float32"), paddle.to_tensor([1.0, 0.1]))
        angles = paddle.concat([angles, angles], -1)
        q, k, v = paddle.split(self.qkv(x).reshape([0, 0, HEADS, 12]).transpose([0, 2, 1, 3]), 3, axis=-1)
        q, k = [y * angles.cos() + paddle.concat([-y[..., 2:], y[..., :2]], -1) * angles.sin() for y in (q, k)]
        scores = paddle.matmul(q, k, transpose_y=True) + paddle.triu(paddle.full([length, length], -1e4), 1)
        x = x + (F.softmax(scores) @ v).transpose([0, 2, 1, 3]).reshape([0, 0, WIDTH])
        return paddle.matmul(x[:, -1], self.words.weight, transpose_y=True)


class Attention(nn.Layer):
    def __init__(self):
        super().__init__()
        self.norm, self.qkv = nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 3 * WIDTH)

    def forward(self, x, bias=0.0):
        count = paddle.shape(x)[1]
        qkv = self.qkv(self.norm(x)).reshape([-1, count, 3, HEADS, WIDTH // HEADS]).transpose([2, 0, 3, 1, 4])
        weights = F.softmax(qkv[0].matmul(qkv[1].transpose([0, 1, 3, 2])) * 0.5 + bias)
        return x + weights.matmul(qkv[2]).transpose([0, 2, 1, 3]).reshape([-1, count, WIDTH])


class VisionTransformer(nn.Layer):
    def __init__(self):
        super().__init__()
        self.patches, self.attention = nn.Conv2D(3, WIDTH, 2, 2), Attention()
        self.token = self.create_parameter([1, 1, WIDTH])

    def forward(self, x):
        tokens = [self.token.expand([paddle.shape(x)[0], -1, -1]), self.patches(x).flatten(2).transpose([0, 2, 1])]
        return F.softmax(self.attention(paddle.concat(tokens, 1))[:, 0])


class ShiftedWindows(nn.Layer):
    """As Swin: padded to whole windows, rolled, and masked by region."""

    def __init__(self):
        super().__init__()
        self.embed, self.attention = nn.Conv2D(3, WIDTH, 1), Attention()

    def windows(self, x, channels):
        rows, columns = paddle.shape(x)[1] // 4, paddle.shape(x)[2] // 4
        return x.reshape([-1, rows, 4, columns, 4, channels]).transpose([0, 1, 3, 2, 4, 5]).reshape([-1, 16, channels])

    def forward(self, x):
        batch, height, width = paddle.shape(x)[0], paddle.shape(x)[2], paddle.shape(x)[3]
        tall, wide = (paddle.ceil(height / 4) * 4).astype("int32"), (paddle.ceil(width / 4) * 4).astype("int32")
        zero = paddle.zeros([], "int32")
        pads = paddle.stack([zero, wide - width.astype("int32"), zero, tall - height.astype("int32")])
        x = paddle.roll(F.pad(self.embed(x), pads).transpose([0, 2, 3, 1]), (-2, -2), (1, 2))
        regions = paddle.zeros([1, tall, wide, 1])
        regions[:, -4:-2] = 1.0
        regions[:, -2:, -2:] = 2.0
        regions = self.windows(regions, 1)
        mask = (regions != regions.transpose([0, 2, 1])).astype("float32") * -100
        x = self.attention(self.windows(x, WIDTH), mask.tile([batch, 1, 1]).unsqueeze(1))
        x = x.reshape([-1, tall // 4, wide // 4, 4, 4, WIDTH]).transpose([0, 1, 3, 2, 4, 5])
        x = paddle.roll(x.reshape([-1, tall, wide, WIDTH]), (2, 2), (1, 2))[:, :height, :width]
        return paddle.concat([x[:, 0::2, 0::2].mean([1, 2]), x[:, 1::2, 1::2].mean([1, 2])], -1)


class Shuffled(nn.Layer):
    """As ShuffleNet and MobileNetV3: split channels, squeeze and excitation, and a shuffle."""

    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2D(3, WIDTH, 3, 2, 1), nn.BatchNorm2D(WIDTH), nn.Hardswish())
        self.depthwise, self.excite = nn.Conv2D(4, 4, 3, padding=1, groups=4), nn.Conv2D(4, 4, 1)
        self.head = nn.Sequential(nn.AdaptiveAvgPool2D(1), nn.Flatten(), nn.Dropout(0.2), nn.Linear(WIDTH, 5))

    def forward(self, x):
        kept, x = paddle.split(self.stem(x), 2, axis=1)
        x = self.depthwise(x)
        x = paddle.concat([kept, x * F.hardsigmoid(self.excite(F.adaptive_avg_pool2d(x, 1)))], 1)
        height, width = paddle.shape(x)[2], paddle.shape(x)[3]
        x = x.reshape([0, 2, 4, height, width]).transpose([0, 2, 1, 3, 4]).reshape([0, WIDTH, height, width])
        return paddle.topk(F.softmax(self.head(x)), 2)


class Segmenter(nn.Layer):
    """As PP-LiteSeg and SegFormer: pyramid pooling, attention over pixels, a spatial gate, and labels at full size."""

    def __init__(self):
        super().__init__()
        self.stem, self.attention = nn.Conv2D(3, WIDTH, 3, 2, 1), Attention()
        self.gate, self.head = nn.Conv2D(2, 1, 3, padding=1), nn.Conv2D(WIDTH, 3, 1)

    def forward(self, picture):
        x = F.relu(self.stem(picture))
        size = paddle.shape(x)[2:]
        context = F.interpolate(F.adaptive_avg_pool2d(x, 2), size, mode="bilinear")
        x = self.attention(x.flatten(2).transpose([0, 2, 1])).transpose([0, 2, 1]).reshape([0, WIDTH, size[0], size[1]])
        gate = F.sigmoid(self.gate(paddle.concat([x.mean(1, keepdim=True), x.max(1, keepdim=True)], 1)))
        scores = F.interpolate(self.head(x * gate + context * (1 - gate)), paddle.shape(picture)[2:], mode="bilinear")
        return scores, paddle.argmax(scores, axis=1, dtype="int32")


for network in (Encoder, Decoder):
    case(network.__name__.lower(), network, ids=ints((2, 1), (9, 4), high=12), exported=True)
for network in (VisionTransformer, ShiftedWindows, Shuffled, Segmenter):
    case(network.__name__.lower(), network, x=floats((2, 1), 3, (7, 8), (10, 5)), exported=True)
