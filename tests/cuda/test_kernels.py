"""Each kernel against its operator's reference, at awkward sizes and strides, in both precisions."""

import itertools

import numpy as np
import pytest

from oarlock.backends.cuda.backend import CudaBackend
from oarlock.errors import InputError
from oarlock.ops.convolution import Conv, ConvTranspose
from oarlock.ops.creation import Range
from oarlock.ops.elementwise import ACTIVATIONS, ARITHMETIC, PREDICATES, Binary, Cast, Unary, Where
from oarlock.ops.indexing import Gather
from oarlock.ops.linear import MatMul
from oarlock.ops.movement import Concat, Slice, Transpose
from oarlock.ops.normalization import LayerNorm
from oarlock.ops.pooling import AdaptivePool, Pool
from oarlock.ops.reduction import Reduce, Softmax
from oarlock.ops.regions import RoiAlign
from oarlock.ops.resize import Resize
from oarlock.ops.sampling import DeformableColumns, GridSample
from tests.cuda.graphs import TOLERANCES, Graph, assert_matches_reference
from tests.cuda.support import answer

CASES = {}
FLAGS = list(itertools.product([False, True], repeat=2))


def case(build):
    CASES[build.__name__] = build
    return build


@case
def first_convolution(g):
    return [g.conv(g.tensor(2, 3, 13, 9), 16, (3, 3), 2, 1), g.conv(g.tensor(1, 1, 6, 7), 5, (5, 2), pad=2)]


@case
def convolution_on_each_tile(g):
    small, large = g.picture(2, 24, 5, 3), g.picture(1, 16, 19, 15)
    tiles = [(small, 42), (large, 18), (large, 70), (g.picture(1, 8, 9, 11), 40), (large, 100)]
    return [g.conv(x, outputs, (3, 3), pad=1, residual="before" if outputs < 50 else None) for x, outputs in tiles]


@case
def convolution_of_awkward_channels(g):
    inputs = [g.picture(1, 6, 12, 12), g.picture(2, 42, 3, 4), g.picture(1, 16, 17, 18, skip=1)]
    return [g.conv(x, outputs, (1, 1), residual="after") for x in inputs for outputs in (1, 101)]


@case
def convolution_with_groups_and_gaps(g):
    x = g.picture(2, 16, 9, 10)
    computed = g(Conv((1, 1), ((0, 0),) * 2, (1, 1), 2), x, g.tensor(6, 8, 2, 1, scale=0.3))
    return [
        g.conv(x, 6, (3, 2), 2, 3, 2, 2),
        g.conv(x, 32, (3, 3), groups=16),
        g.conv(g.tensor(2, 5, 17), 7, (3,)),
        computed,
    ]


@case
def convolution_into_a_concatenation(g):
    x = g.picture(1, 8, 6, 5)
    parts = [g.conv(x, 3, (1, 1)), g.conv(x, 8, (1, 1), groups=8), g.conv(x, 9, (1, 1)), x]
    return [g(Concat(1), *parts)]


@case
def every_activation(g):
    x, weights = g.tensor(7, 9, scale=4), g.weights(9, 6)
    return [g(MatMul(epilogue=g.epilogue(6, kind)), x, weights) for kind in sorted(ACTIVATIONS)]


@case
def depthwise_convolution(g):
    windows = [(3, 1, 1, 1), (3, 2, 1, 1), (5, 1, 2, 1), (5, 2, 2, 1), (7, 1, 3, 1), (3, 3, 2, 2)]
    inputs = [(8, g.picture(2, 8, 7, 11)), (6, g.picture(1, 6, 7, 6)), (4, g.picture(1, 4, 8, 9, skip=2))]
    return [
        g.conv(x, channels, (size, size), *rest, groups=channels, residual="before" if size == 3 else "after")
        for channels, x in inputs
        for size, *rest in windows
    ]


@case
def transposed_convolution(g):
    x, kind = g.picture(2, 8, 5, 4), ConvTranspose
    return [
        g.conv(x, 1, (2, 2), 2, kind=kind),
        g.conv(x, 24, (4, 3), 2, 1, kind=kind, residual="after"),
        g.conv(x, 6, (3, 2), 3, 2, 2, 2, kind=kind, extra=(1, 2)),
        g.conv(x, 8, (1, 3), 2, groups=8, kind=kind),
        g.conv(g.tensor(1, 5, 9), 3, (4,), 3, 1, kind=kind),
    ]


@case
def matrix_products(g):
    queries, keys = (g(Transpose(axes), g.tensor(2, 35, 3, 8, scale=0.5)) for axes in [(0, 2, 1, 3), (0, 2, 3, 1)])
    deep = g(Transpose((2, 1, 0, 3, 4)), g.tensor(2, 3, 2, 4, 5))
    return [
        g(MatMul(), queries, keys),
        g(MatMul(epilogue=g.epilogue(8, residual="before")), queries, g.weights(8, 8), queries),
        g(MatMul(), g.tensor(3, 1, 70, 16, scale=0.3), g.tensor(2, 16, 40)),
        g(MatMul(), g.tensor(1, 150, scale=0.1), g.tensor(150, 33)),
        g(MatMul(), g.weights(5, 7), g.tensor(3, 7, 1)),
        g(MatMul(), deep, g.tensor(2, 1, 2, 5, 3)),
        g(MatMul(), deep, g.weights(5, 3)),
    ]


@case
def pooling(g):
    inputs = [g.picture(2, 8, 7, 6), g.picture(1, 5, 4, 9, skip=1)]
    pools = [Pool(kind, (3, 2), (2, 1), ((1, 1), (1, 0)), *flags) for kind in ("max", "average") for flags in FLAGS]
    pools += [AdaptivePool("average", (3, 4)), AdaptivePool("max", (5, 2))]
    return [*(g(pool, x) for pool in pools for x in inputs), g(Pool("max", (2,), (2,), ((0, 0),)), g.tensor(2, 3, 9))]


@case
def resizing(g):
    x = g.picture(2, 6, 5, 7)
    modes = [("nearest", corners, False) for corners in (False, True)]
    modes += [(mode, *flags) for mode in ("linear", "cubic") for flags in FLAGS[:3]]
    results = [g(Resize(mode, size, (), *flags), x) for mode, *flags in modes for size in [(11, 3), (1, 7), (5, 7)]]
    return [*results, g(Resize("nearest", (10, 10), (2.0, 1.5)), x, g(Resize("linear", (10, 1)), x))]


@case
def sampling(g):
    maps, wild = g.picture(2, 6, 7, 9), [[np.nan, -np.inf, 1e30, 4], [-1e9, -1e9, 1e9, 1e9], [5, 5, 2, 2]]
    boxes = g.given([[1.3, 2, 11, 9.5], [-6, -4, 30, 5], [3, 3, 3.2, 3.1], *wild], "float32")
    counts = g.given([2, 4], "int32")
    points = [*g.rng.uniform(-2.5, 2.5, (22, 2)), [np.nan, 0], [np.inf, 1e30]]
    grid = g.given(np.reshape(points, (2, 3, 4, 2)), "float32")
    offsets, mask = (
        g.given(g.rng.normal(0, 2, (2, 24, 4, 9)), "float32"),
        g.given(g.rng.random((2, 12, 4, 9)), "float32"),
    )
    deform = DeformableColumns((3, 2), (2, 1), (1, 1), (1, 2), 2)
    return [
        *(g(RoiAlign((3, 2), 0.5, 2 * many, aligned), maps, boxes, counts) for many, aligned in FLAGS),
        *(
            g(GridSample(near, pad, corners), maps, grid)
            for pad in ("zeros", "border", "reflection")
            for near, corners in FLAGS
        ),
        g(deform, maps, offsets),
        g(deform, maps, offsets, mask),
    ]


@case
def reductions(g):
    tall, cube, whole = g.picture(2, 35, 29, 19), g.tensor(5, 6, 7), g.given(g.rng.integers(-3, 4, (3, 70)))
    return [
        *(g(Reduce(kind, (2, 3)), tall) for kind in ("mean", "max")),
        *(g(Reduce(kind, axes), cube) for kind in ("sum", "min", "prod") for axes in [(0,), (1,), (2,), (0, 2), ()]),
        g(Reduce("mean", (0,)), g.tensor(17001)),
        *(g(Reduce(kind, (1,)), whole) for kind in ("sum", "max")),
        *(g(Reduce(kind, (0,)), g.given(g.rng.random((3, 20)) < 0.6)) for kind in ("min", "max")),
    ]


@case
def softmax_and_layer_norm(g):
    rows = [(length, g.tensor(5, length, scale=3)) for length in (1, 17, 130, 1100)]
    return [
        *(g(Softmax(1), x) for _, x in rows),
        *(g(LayerNorm(1e-3), x, g.tensor(length), g.weights(length)) for length, x in rows),
        *(g(Softmax(axis), g.picture(2, 5, 40, 3)) for axis in range(4)),
    ]


@case
def functions_of_floats(g):
    x, positive = g.tensor(3, 5, 9, scale=2), g.given(np.abs(g.numbers(5, 1)) + 0.5)
    kinds = [*sorted(ACTIVATIONS), "affine", "erf", "exp", "abs", "floor", "ceil", "sin", "cos"]
    return [
        *(g(Unary(kind, 0.25, 0.5), x) for kind in kinds),
        *(g(Unary(kind), positive) for kind in ("log", "sqrt")),
        *(g(Binary(kind), *((positive, x) if kind == "pow" else (x, positive))) for kind in [*ARITHMETIC, *PREDICATES]),
        g(Where(), g(Binary("less"), x, positive), positive, x),
        g(Binary("max"), g.given([np.nan, 1, -np.inf], g.real), g.given([0, np.nan, -2], g.real)),
    ]


@case
def functions_of_integers(g):
    x, y = g.given(g.rng.integers(-(2**40), 2**40, (4, 7))), g.given([-3, -1, 1, 2, 5, 2**35, -7])
    kinds = ["add", "sub", "div", "floordiv", "mod", "min", "max", *PREDICATES]
    small = g.given(np.arange(-2, 9) * 1.5, g.real)
    types = [np.dtype(name) for name in ("bool", "int8", "int16", "int32", "int64", "float32")]
    return [
        *(g(Binary(kind), x, y) for kind in kinds),
        *(g(Cast(to), g(Cast(through), small)) for through in types for to in [*types[::2], np.dtype("float64")]),
        *(g(Range(y.shape[0] * 41, dtype)) for dtype in types[3:]),
        *(g.builder.tensor([*x.shape, -y.shape[0]], dtype) for dtype in types[3:]),
    ]


@case
def copies_and_gathers(g):
    x, flags = g.picture(2, 5, 3, 7), g.given(g.rng.random((6, 5)) < 0.5)
    wide, indices = g.given(g.rng.random((3, 4))), g.given([[0, -1, 1], [-2, 1, 0]], "int32")
    return [
        g(Concat(2), g(Slice(3, -1, -(2**31), -1), x), x),
        g(Concat(0), g(Transpose((1, 0)), flags), g(Transpose((1, 0)), flags)),
        g(Concat(1), wide, wide),
        *(g(Gather(axis), x, indices) for axis in range(4)),
        g(Gather(1), wide, indices),
    ]


@case
def empty_tensors(g):
    x, rows = g.picture(0, 8, 4, 4), g.tensor(3, 0)
    return [
        g.conv(x, 8, (3, 3)),
        g.conv(x, 8, (3, 3), groups=8),
        g(Resize("linear", (2, 2)), x),
        g(MatMul(epilogue=g.epilogue(5)), rows, g.tensor(0, 5)),
        g(MatMul(), g.tensor(2, 3), rows),
        g(Reduce("sum", (1,)), rows),
        g(Softmax(1), rows),
    ]


@pytest.mark.parametrize("real", TOLERANCES)
@pytest.mark.parametrize("name", CASES)
def test_kernels_match_their_references(strict_gpu, name, real, monkeypatch):
    monkeypatch.setattr(strict_gpu, "multiprocessors", 2)  # So that small sizes reach every tile.
    assert_matches_reference(CASES[name], real, strict_gpu)


def test_sizes_choose_the_tile(machine, backend):
    g = Graph("float32")
    answer(g.executor(convolution_on_each_tile(g), backend), g.inputs)
    assert {f"product_{tile}" for tile in ("32x32", "64x64", "128x32", "128x64")} <= set(machine.launches)


def test_an_item_gets_the_same_bits_in_any_batch(backend):
    g = Graph("float32")
    features = g.conv(g.conv(g.tensor(1, 3, 7, 7), 48, (3, 3)), 100, (3, 3), pad=1)
    executor = g.executor([features, g(Softmax(1), g(Reduce("mean", (2, 3)), features))], backend)
    batch = g.numbers(40, 3, 7, 7)
    for alone, together in zip(answer(executor, {"x0": batch[7:8]}), answer(executor, {"x0": batch}), strict=True):
        assert np.array_equal(alone[0], together[7])


@pytest.mark.parametrize(
    ("build", "words"),
    [
        (lambda g: g(Gather(0), g.tensor(4, 3), g.given([1, 4])), "index is out of range"),
        (lambda g: g(Gather(0), g.tensor(0, 3), g.given([-(2**63), 0])), "index is out of range"),
        (lambda g: g(Binary("mod"), g.given([5, 6]), g.given([1, 0])), "divided by zero"),
        (lambda g: g(RoiAlign((1, 1), 1, 1, True), g.picture(1, 4, 3, 3), g.tensor(2, 4), g.given([3])), "add up"),
    ],
)
def test_values_that_cannot_work_are_refused_and_leave_no_trace(strict_gpu, build, words):
    backend, bad, good = CudaBackend(strict_gpu), Graph("float32"), Graph("float32")
    with pytest.raises(InputError, match=words):
        answer(bad.executor([build(bad)], backend), bad.inputs)
    assert answer(good.executor([good(Unary("abs"), good.given([-2], "float32"))], backend), good.inputs) == [2]
