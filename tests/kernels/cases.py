"""Awkward sizes, strides and values, on which the kernels of every backend must match the references.

A case takes a `Case` and returns its results. Sizes are small enough for the GPU's emulator.
"""

import itertools

import numpy as np

from oarlock.ops.attention import Attention
from oarlock.ops.chain import ElementwiseChain, Link
from oarlock.ops.convolution import Conv, ConvTranspose
from oarlock.ops.creation import Range
from oarlock.ops.elementwise import ACTIVATIONS, ARITHMETIC, PREDICATES, UNARY, Binary, Cast, Unary, Where
from oarlock.ops.gates import ChannelGate, GatedConv, GatedResize
from oarlock.ops.indexing import Gather
from oarlock.ops.linear import MatMul
from oarlock.ops.movement import Concat, Reshape, Slice, Transpose
from oarlock.ops.normalization import AddLayerNorm, LayerNorm
from oarlock.ops.ordering import TopK
from oarlock.ops.pixels import Normalise
from oarlock.ops.pooling import AdaptivePool, Pool
from oarlock.ops.quantization import Quantize
from oarlock.ops.reduction import Likeliest, Reduce, Softmax
from oarlock.ops.regions import RoiAlign
from oarlock.ops.resize import Resize
from oarlock.ops.sampling import DeformableColumns, GridSample
from oarlock.program.values import FLOAT32, INT32, constant

CASES = {}
SHAPES = [(2, 19, 3, 37), (1, 1, 1, 1), (3, 0, 2, 2)]
EXTREMES = np.array([np.nan, np.inf, -np.inf, 0, -0.0, 1e-20, 88, -88, 200, -200, 1e30, -1e30], np.float32)
WILD = np.array([np.nan, np.inf, -np.inf, 3e38, -1e9], np.float32)
FLAGS = list(itertools.product([False, True], repeat=2))


def case(build):
    CASES[build.__name__] = build
    return build


@case
def first_convolution(g):
    x, grey = g.floats((2, 3, 19, 71)), g.floats((1, 1, 6, 7))
    return [
        g.layer(x, 16, (3, 3), 2, 1),
        g.layer(x, 38, (7, 7), 2, 3),
        g.layer(x, 9, (4, 4), 4),
        g.layer(grey, 5, (5, 2), pad=2, dilation=2),
    ]


@case
def convolution_on_each_tile(g):
    small, large = g.picture(24, (2, 5, 3)), g.picture(16, (1, 19, 15))
    tiles = [(small, 42), (large, 18), (large, 70), (g.picture(8, (1, 9, 11)), 40), (large, 100)]
    return [g.layer(x, outputs, (3, 3), pad=1, residual="before" if outputs < 50 else None) for x, outputs in tiles]


@case
def convolution_of_awkward_channels(g):
    inputs = [g.picture(6, (1, 12, 12)), g.picture(42, (2, 3, 4)), g.picture(16, (1, 17, 18), skip=1)]
    pointwise = [g.layer(x, outputs, (1, 1), residual="after") for x in inputs for outputs in (1, 101)]
    return [*pointwise, *(g.layer(g.picture(channels, (2, 5, 7)), 12, (3, 2), pad=1) for channels in (7, 18, 60))]


@case
def convolution_of_gated_pictures(g):
    results = []
    for channels, size, axes in ((96, 1, (2, 3)), (18, 3, (2, 3)), (13, 2, (0, 2, 3)), (40, 3, (0, 2, 3))):
        x = g.picture(channels, (3, 9, 8))
        gate = g(Reduce("max", axes), x)
        conv = GatedConv(
            (1, 1), ((size // 2, (size - 1) // 2),) * 2, (1, 1), epilogue=g.epilogue(channels, residual="after")
        )
        results.append(g(conv, x, g.weights(channels, channels, size, size), gate, x))
        results.append(g(GatedResize("nearest", x.shape[2:]), g(AdaptivePool("max", (4, 5)), x), x, gate))
    return results


@case
def channel_gates(g):
    results = []
    for channels, size in (([6, 6], (23, 50)), ([140, 35, 140], (9, 11)), ([24, 70, 3, 130], (1, 1))):
        stages = tuple(g.epilogue(outputs, "hard_sigmoid") for outputs in channels[1:])
        weights = [g.weights(outputs, inputs, 1, 1) for inputs, outputs in itertools.pairwise(channels)]
        results.append(g(ChannelGate(stages), g.picture(channels[0], (2, *size), (0, 3, 3), skip=1), *weights))
    return results


@case
def convolution_with_groups_and_gaps(g):
    x = g.picture(16, (2, 9, 10))
    computed = g(Conv((1, 1), ((0, 0),) * 2, (1, 1), 2), x, g.floats((6, 8, 2, 1), scale=0.3))
    return [
        g(Conv((1, 1), ((1, 1),) * 2, (1, 1)), g.picture(5, (1, 4, 3)), g.floats((6, 5, 2, 3), scale=0.3)),
        g.layer(x, 6, (3, 2), 2, 3, 2, 2),
        g.layer(x, 32, (3, 3), groups=16),
        g.layer(g.floats((2, 5, 17)), 7, (3,)),
        computed,
    ]


@case
def convolution_into_a_concatenation(g):
    x = g.picture(8, (1, 6, 5))
    parts = [g.layer(x, 3, (1, 1)), g.layer(x, 8, (1, 1), groups=8), g.layer(x, 9, (1, 1)), x]
    return [g(Concat(1), *parts)]


@case
def every_activation(g):
    x, weights = g.floats((7, 9), scale=4), g.weights(9, 6)
    return [g(MatMul(epilogue=g.epilogue(6, kind)), x, weights) for kind in sorted(ACTIVATIONS)]


@case
def depthwise_convolution(g):
    windows = [(3, 1, 1, 1), (3, 2, 1, 1), (5, 1, 2, 1), (5, 2, 2, 1), (7, 1, 3, 1), (3, 3, 2, 2)]
    inputs = [(8, g.picture(8, (2, 7, 11))), (6, g.picture(6, (1, 7, 6))), (4, g.picture(4, (1, 8, 9), skip=2))]
    return [
        g.layer(x, channels, (size, size), *rest, groups=channels, residual="before" if size == 3 else "after")
        for channels, x in inputs
        for size, *rest in windows
    ]


@case
def transposed_convolution(g):
    x, kind = g.picture(8, (2, 5, 4)), ConvTranspose
    return [
        g.layer(x, 1, (2, 2), 2, kind=kind),
        g.layer(x, 24, (4, 3), 2, 1, kind=kind, residual="after"),
        g.layer(x, 6, (3, 2), 3, 2, 2, 2, kind=kind, extra=(1, 2)),
        g.layer(x, 8, (1, 3), 2, groups=8, kind=kind),
        g.layer(g.floats((1, 5, 9)), 3, (4,), 3, 1, kind=kind),
    ]


@case
def matrix_products(g):
    queries, keys = (g(Transpose(axes), g.floats((2, 35, 3, 8), scale=0.5)) for axes in [(0, 2, 1, 3), (0, 2, 3, 1)])
    deep = g(Transpose((2, 1, 0, 3, 4)), g.floats((2, 3, 2, 4, 5)))
    return [
        g(MatMul(), queries, keys),
        g(MatMul(epilogue=g.epilogue(8, residual="before")), queries, g.weights(8, 8), queries),
        g(MatMul(), g.floats((3, 1, 70, 16), scale=0.3), g.floats((2, 16, 40))),
        g(MatMul(), g.floats((1, 150), scale=0.1), g.floats((150, 33))),
        g(MatMul(), g.weights(5, 7), g.floats((3, 7, 1))),
        g(MatMul(), deep, g.floats((2, 1, 2, 5, 3))),
        g(MatMul(), deep, g.weights(5, 3)),
    ]


@case
def attention(g):
    results = []
    for features, queries, keys in ((15, 40, 40), (64, 70, 33), (8, 2, 1), (40, 3, 97)):
        heads = [
            g(Reshape((2, count, 3, features)), g.floats((2, count, 3 * features))) for count in (queries, keys, keys)
        ]
        q, k, v = (
            g(Transpose(axes), x) for axes, x in zip(((0, 2, 1, 3), (0, 2, 3, 1), (0, 2, 1, 3)), heads, strict=True)
        )
        # The first rows see none of the first keys.
        mask = np.where(np.arange(queries)[:, None] + np.arange(keys) < keys - 1, -np.inf, 0)
        biases = g.given(mask, dtype="float32"), g.given(g.random(3, 1, keys), dtype="float32")
        results += [g(Attention(features**-0.5), q, k, v, *biases[:count]) for count in (0, 2)]
    return results


@case
def top_k(g):
    ties = g.given(g.rng.choice([-np.inf, -1, -0.0, 0, 2, np.inf, np.nan], (2, 3, 41)), dtype=g.real)
    rising, long = g.given(np.sort(g.random(6500))), g.floats((1, 33000))
    choices = [(ties, 41, True), (ties, 9, False), (g(Transpose((0, 2, 1)), ties), 1, True), (ties, 0, True)]
    choices += [(rising, 2100, True), (long, 30, False)]
    return [output for x, *choice in choices for output in g.emit_all(TopK(*choice), x)]


@case
def pooling(g):
    x = g.picture(83, (2, 7, 8), (1, 3, 2), (0, 4, 4), gap=1)
    pools = [Pool(kind, (3, 2), (2, 1), ((1, 1), (1, 0)), *flags) for kind in ("max", "average") for flags in FLAGS]
    for kind in ("max", "average"):
        pools += [AdaptivePool(kind, (3, 4)), AdaptivePool(kind, (5, 2))]
        for size, stride, pad, flag in ((2, 2, 0, True), (5, 1, 2, True), (7, 3, 3, False)):
            pools.append(Pool(kind, (size, size), (stride,) * 2, ((pad, pad),) * 2, flag, flag))
    # The last windows start at and beyond the picture's end.
    pools += [Pool("average", (1, 1), (7, 5), ((0, 0), (0, 0)), True, exclusive) for exclusive in (True, False)]
    signal = g.floats((2, 3, 9), (1, 1, 2), (0, 3, 4))
    return [*(g(pool, x) for pool in pools), g(Pool("max", (2,), (2,), ((0, 0),)), signal)]


@case
def elementwise_chains(g):
    x, factors = g.floats(*SHAPES), g.floats(*((shape[1], 1, 1) for shape in SHAPES))
    turned = g(Transpose((0, 1, 3, 2)), g.floats(*((n, c, w, h) for n, c, h, w in SHAPES)))
    counts = g.given(*(g.rng.integers(1, 200, shape[-1:]) for shape in SHAPES), dtype="uint8")
    links = (Link(Binary("sub"), 1, swapped=True), Link(Unary("swish")), Link(Binary("div"), 2), Link(Binary("max"), 0))
    levels = (Link(Binary("mul"), 0), Link(Unary("affine", 0.5, 1.0)), Link(Unary("ceil")))
    return [
        g(ElementwiseChain(links, g.real), x, factors, counts),
        g(ElementwiseChain(links * 3), factors, turned, counts),
        g(ElementwiseChain(levels, np.dtype("int16")), counts),
    ]


@case
def likeliest_of_each_line(g):
    ties = g.given(g.rng.integers(-3, 1, (3, 5, 70)), dtype="float32")
    long, last = (g(Cast(FLOAT32), x) for x in (g.floats((2, 3, 1031), scale=9), g.picture(3, (2, 5, 7), gap=1)))
    wild = g.given(g.rng.choice([*WILD, *[0] * 40], (40, 9)), dtype="float32")
    lines = [(wild, 0), (wild, 1), (ties, 1), (ties, 2), (long, 0), (long, 2), (last, 1), (last, 3)]
    return [output for x, axis in lines for output in g.emit_all(Likeliest(axis), x)]


@case
def normalised_pixels(g):
    sizes = [(3, 5, 37), (3, 1, 1), (3, 0, 4)]
    colour, grey = (g.given(*(g.rng.integers(256, size=(*size, c)) for size in sizes), dtype="uint8") for c in (3, 1))
    windows = g.given(*[[(0, 0, 20, 5), (2, 1, 99, 4), (9, -3, 4, 3)]] * 3, dtype="int32")
    return [
        g(Normalise((0.01, 0.02, 0.03), (-1.0, 0.0, 1.0), (0.0, 4.0, -2.0), reverse=True), colour, windows),
        g(Normalise((0.01, 0.02, 0.03), (-1.0, 0.0, 1.0)), colour),
        g(Normalise((0.5,), (2.0,), (7.0,)), grey, windows),
    ]


@case
def quantising(g):
    picture = g.picture(19, (2, 5, 7), (1, 1, 1), (0, 4, 4), skip=1)
    halves = g.given(*[[0.5, 1.5, -0.5, -2.5, 0.49999997, 127.5, -127.5, np.inf, np.nan]] * 3, dtype="float32")
    tensors = g(Cast(np.dtype("float32")), picture), halves, g(Slice(0, 0, 9, 2), halves)
    roundings = Quantize(1.0, -128, 127, "even"), Quantize(1.0, -127, 127, "away"), Quantize(37.3, -8, 7, "even", 0.3)
    return [g(rounding, x) for rounding in roundings for x in tensors]


@case
def resizing(g):
    x = g.picture(19, (2, 5, 7), (1, 1, 1), (0, 4, 4), (1, 11, 3), skip=1)
    doubled = tuple(2 * size for size in x.shape[2:])
    modes = [("nearest", corners, False) for corners in (False, True)]
    modes += [(mode, *flags) for mode in ("linear", "cubic") for flags in FLAGS[:3]]
    sizes = [((11, 3), ()), ((1, 7), ()), (doubled, (2.0, 2.0))]
    results = [g(Resize(mode, *size, *flags), x) for mode, *flags in modes for size in sizes]
    return [*results, g(Resize("nearest", (10, 10), (2.0, 1.5)), x, g(Resize("linear", (10, 1)), x))]


def places(g, scale, *shapes):
    """Coordinates, some of them wild. They are FP32 at any precision."""
    arrays = [g.random(*shape, scale=scale).astype("float32") for shape in shapes]
    for array in arrays:
        array.flat[1:16:3] = WILD[: len(array.flat[1:16:3])]
    return g.given(*arrays)


@case
def grid_sampling(g):
    maps = g.picture(19, (2, 5, 7), (1, 1, 2), (0, 3, 3), gap=2)
    grid = places(g, 1.2, (2, 6, 9, 2), (1, 4, 3, 2), (0, 1, 1, 2))
    paddings = ("zeros", "border", "reflection")
    return [g(GridSample(near, padding, corners), maps, grid) for padding in paddings for near, corners in FLAGS]


@case
def deformable_columns(g):
    maps, offsets = g.picture(34, (2, 9, 6), (1, 1, 3), gap=3), places(g, 2, (2, 24, 5, 4), (1, 24, 1, 1))
    mask = g.given(g.rng.random((2, 12, 5, 4)), g.rng.random((1, 12, 1, 1)), dtype="float32")
    columns = DeformableColumns((3, 2), (2, 1), (1, 0), (1, 2), groups=2)
    return [g(columns, maps, offsets), g(columns, maps, offsets, mask)]


@case
def region_alignment(g):
    maps = g.picture(19, (2, 7, 9), (1, 1, 1), (1, 4, 4), gap=1)
    odd = [[1.3, 2, 11, 9.5], [-6, -4, 30, 5], [3, 3, 3.2, 3.1], [-300, -200, 250, 400], [5, 5, 2, 2]]
    wild = [[np.nan, -np.inf, 1e30, 4], [-1e9, -1e9, 1e9, 1e9]]
    boxes, counts = (
        g.given(odd + wild, odd, np.zeros((0, 4)), dtype="float32"),
        g.given([2, 5], [5], [0], dtype="int32"),
    )
    return [g(RoiAlign((3, 2), 0.5, 2 * many, aligned), maps, boxes, counts) for many, aligned in FLAGS]


@case
def reductions(g):
    x, results = g.floats((2, 19, 3, 7), (1, 1, 1, 1)), []
    whole = g.given(*(g.rng.integers(-9, 9, shape) for shape in ((2, 5, 3, 37), (1, 1, 1, 1))), dtype="int32")
    for axes in ((3,), (1,), (2, 3), (0, 2), (0, 1, 2, 3), ()):
        results += [g(Reduce(kind, axes), x) for kind in ("mean", "min", "max")]
        results += [g(Reduce(kind, axes), whole) for kind in ("sum", "min", "max")]
        results += [g(Reduce(kind, axes), g(Binary("greater"), whole, constant(0, INT32))) for kind in ("min", "max")]
    return [*results, *(g(Reduce(kind, (2,)), x) for kind in ("sum", "prod"))]


@case
def long_reductions(g):
    tall, whole = g.picture(35, (2, 29, 19)), g.given(g.rng.integers(-3, 4, (3, 70)))
    return [
        *(g(Reduce(kind, (2, 3)), tall) for kind in ("mean", "max")),
        g(Reduce("mean", (0,)), g.floats((17001,))),
        *(g(Reduce(kind, (1,)), whole) for kind in ("sum", "max")),
    ]


@case
def softmax_and_layer_norm(g):
    rows = [(length, g.floats((5, length), scale=3)) for length in (1, 17, 130, 1100)]
    return [
        *(g(Softmax(1), x) for _, x in rows),
        *(g(LayerNorm(1e-3), x, g.floats((length,)), g.weights(length)) for length, x in rows),
        *(
            y
            for size, x in rows[:3]
            for y in g.emit_all(AddLayerNorm(1e-3), x, *[g.weights(size)] * 2, g.floats((5, size)))
        ),
        *(g(Softmax(axis), g.picture(5, (2, 40, 3))) for axis in range(4)),
    ]


@case
def functions_of_floats(g):
    x, positive = g.floats((3, 5, 9), scale=2), g.given(np.abs(g.random(5, 1)) + 0.5)
    kinds = [*sorted(ACTIVATIONS), "affine", "erf", "exp", "abs", "floor", "ceil", "sin", "cos"]
    return [
        *(g(Unary(kind, 0.25, 0.5), x) for kind in kinds),
        *(g(Unary(kind), positive) for kind in ("log", "sqrt")),
        *(g(Binary(kind), *((positive, x) if kind == "pow" else (x, positive))) for kind in [*ARITHMETIC, *PREDICATES]),
        g(Where(), g(Binary("less"), x, positive), positive, x),
        g(Binary("max"), g.given([np.nan, 1, -np.inf], dtype=g.real), g.given([0, np.nan, -2], dtype=g.real)),
    ]


@case
def functions_over_the_whole_range(g):
    x = g.given(np.concatenate([EXTREMES, np.linspace(-20, 20, 1001, dtype=np.float32)]))
    return [g(Unary(kind, 0.3, 0.7), x) for kind in UNARY]


@case
def arithmetic_at_the_extremes(g):
    floats = np.concatenate([EXTREMES[np.float32(1e-20) != EXTREMES], np.float32([2, -3, 0.5])])
    whole = [np.array([np.iinfo(dtype).min, -7, -1, 0, 1, 6, np.iinfo(dtype).max], dtype) for dtype in ("i4", "i8")]
    pairs = [(floats, floats, ["pow"]), *((each, each[each != 0], ["floordiv", "mod"]) for each in whole)]
    results = []
    for xs, ys, more in pairs:
        x, y = g.given(xs[:, None]), g.given(ys)
        results += [g(Binary(kind), x, y) for kind in ("add", "sub", "mul", "div", "min", "max", *more, *PREDICATES)]
    return results


@case
def every_order_of_axes_and_every_broadcast(g):
    x = g.floats(*SHAPES)
    results = [g(Transpose(axes), x) for axes in itertools.permutations(range(4))]
    for mask in ((0, 1, 0, 0), (1, 0, 1, 1), (0, 0, 0, 0), (1, 1, 1, 1)):
        y = g.floats(*(np.where(mask, shape, 1) for shape in SHAPES))
        results.append(g(Where(), g(Binary("less"), x, y), y, g(Slice(3, -1, -(2**31), -1), x)))
    last = g(Transpose((0, 3, 1, 2)), g.floats(*((n, h, w, c) for n, c, h, w in SHAPES)))
    return [*results, g(Binary("sub"), x, last), g(Concat(2), last, x)]


@case
def casts_and_copies_of_every_type(g):
    types = [np.dtype(name) for name in ("bool", "int8", "uint8", "int16", "int32", "int64", "float32", "float64")]
    inputs = [g.given(np.abs(g.random(5, 37, scale=20)), dtype=dtype) for dtype in types]
    copies = [g(Transpose((1, 0)), x) for x in (*inputs, g.given(g.random(5, 37), dtype="float16"))]
    return [*(g(Cast(dtype), x) for x in inputs for dtype in types), *copies]


@case
def functions_of_integers(g):
    x, y = g.given(g.rng.integers(-(2**40), 2**40, (4, 7))), g.given([-3, -1, 1, 2, 5, 2**35, -7])
    kinds = ["add", "sub", "div", "floordiv", "mod", "min", "max", *PREDICATES]
    small = g.given(np.arange(-2, 9) * 1.5, dtype=g.real)
    types = [np.dtype(name) for name in ("bool", "int8", "int16", "int32", "int64", "float32")]
    return [
        *(g(Binary(kind), x, y) for kind in kinds),
        *(g(Cast(to), g(Cast(through), small)) for through in types for to in [*types[::2], np.dtype("float64")]),
        *(g(Range(y.shape[0] * 41, dtype)) for dtype in types[3:]),
        *(g.tensor([*x.shape, -y.shape[0]], dtype) for dtype in types[3:]),
    ]


@case
def copies_and_gathers(g):
    x, flags = g.picture(5, (2, 3, 7)), g.given(g.rng.random((6, 5)) < 0.5)
    wide, indices = g.given(g.rng.random((3, 4))), g.given([[0, -1, 1], [-2, 1, 0]], dtype="int32")
    return [
        g(Concat(2), g(Slice(3, -1, -(2**31), -1), x), x),
        g(Concat(0), g(Transpose((1, 0)), flags), g(Transpose((1, 0)), flags)),
        g(Concat(1), wide, wide),
        g(Concat(1), *(g.floats((9, columns)) for columns in (130, 0, 1, 7, 4, 300))),
        *(g(Gather(axis), x, indices) for axis in range(4)),
        g(Gather(1), wide, indices),
    ]


@case
def empty_tensors(g):
    x, rows = g.picture(8, (0, 4, 4)), g.floats((3, 0))
    return [
        g.layer(x, 8, (3, 3)),
        g.layer(x, 8, (3, 3), groups=8),
        g(Resize("linear", (2, 2)), x),
        g(MatMul(epilogue=g.epilogue(5)), rows, g.floats((0, 5))),
        g(MatMul(), g.floats((2, 3)), rows),
        g(Reduce("sum", (1,)), rows),
        g(Softmax(1), rows),
    ]


REFUSALS = [
    (lambda g: g(Gather(0), g.floats((4, 3)), g.given([1, 4])), "index is out of range"),
    (lambda g: g(Gather(0), g.floats((4, 3)), g.given([-5, 2**62])), "index is out of range"),
    (lambda g: g(Gather(0), g.floats((0, 3)), g.given([-(2**63), 0])), "index is out of range"),
    (lambda g: g(Binary("mod"), g.given([5, 6]), g.given([1, 0])), "divided by zero"),
    *(
        (
            lambda g, n=counts: g(RoiAlign((1, 1), 1, 1, True), g.picture(4, (2, 3, 3)), g.floats((2, 4)), g.given(n)),
            "add up|lengths",
        )
        for counts in ([1, 2], [-1, 3], [2**63 - 1, 2**63 - 1])
    ),
]
"""Values that cannot work, and words from the refusal."""
