"""Seeded random sizes, windows and strides."""

import numpy as np
import pytest

from oarlock.ops.convolution import Conv, ConvTranspose
from oarlock.ops.elementwise import Binary, Unary
from oarlock.ops.indexing import Gather
from oarlock.ops.linear import MatMul
from oarlock.ops.movement import Concat, Slice, Transpose
from oarlock.ops.reduction import Reduce, Softmax
from tests.cuda.graphs import TOLERANCES, assert_matches_reference
from tests.cuda.support import REAL_GPU, SETTINGS


def pick(g, *choices):
    return choices[g.rng.integers(len(choices))]


def strided(g, *shape):
    """A view with its axes in any order in memory, and gaps or a reversal along one of them."""
    order, axis, step = g.rng.permutation(len(shape)), int(g.rng.integers(len(shape))), pick(g, 1, 1, 2, -1)
    skip = pick(g, 0, 0, 1, 4, 8) * (step > 0)
    whole = [size * abs(step) + skip if index == axis else size for index, size in enumerate(shape)]
    x = g(Unary("affine", 1.0), g.floats([whole[index] for index in order], scale=0.5))
    x = g(Transpose(tuple(np.argsort(order).tolist())), x)
    return g(Slice(axis, skip, 2**31, step) if step > 0 else Slice(axis, -1, -(2**31), -1), x)


def convolution(g):
    groups, (height, width) = pick(g, 1, 1, 2, 3, 8), g.rng.integers(9, 20, 2).tolist()
    each, made = (
        pick(g, (1, 1), (1, 1), (3, 5), (4, 4), (8, 9), (16, 33)) if groups > 1 else (pick(g, 2, 8, 20, 40), 70)
    )
    shape = (pick(g, 1, 2), groups * each, height, width)
    x = (
        strided(g, *shape)
        if pick(g, 0, 1)
        else g.picture(shape[1], (shape[0], height, width), skip=pick(g, 0, 0, 4, 8))
    )
    window = tuple(g.rng.integers(1, 6, 2).tolist()), pick(g, 1, 2, 3), pick(g, 0, 1, 2, 4), pick(g, 1, 1, 2)
    kind = pick(g, Conv, Conv, ConvTranspose)
    return [g.layer(x, groups * made, *window, groups, pick(g, None, "before", "after"), kind)]


def matrix_product(g):
    batch = g.rng.integers(1, 4, pick(g, 0, 1, 2, 3)).tolist()
    rows, depth, columns = (pick(g, 1, 3, 8, 24, 33, 72) for _ in range(3))
    left, right = ([pick(g, size, size, 1) for size in batch[pick(g, 0, 0, 1) :]] for _ in range(2))
    y = pick(g, strided, strided, type(g).weights)(g, *right, depth, columns)
    return [g(MatMul(epilogue=g.epilogue(columns)), strided(g, *left, rows, depth), y)]


def generic(g):
    shape = [pick(g, 1, 2, 3, 4, 9) for _ in range(pick(g, 0, 1, 2, 4))] + [pick(g, 1, 5, 8, 70)]
    g.rng.shuffle(shape)
    x, y = strided(g, *shape), strided(g, *(pick(g, size, 1) for size in shape))
    axis, axes = int(g.rng.integers(len(shape))), tuple(a for a in range(len(shape)) if pick(g, 0, 1))
    indices = g.given(g.rng.integers(-shape[axis], shape[axis], (2, 3)))
    return [
        g(Concat(axis), g(Binary("sub"), y, x), x, g(Softmax(axis), x)),
        g(Reduce(pick(g, "mean", "max"), axes), x),
        g(Gather(axis), x, indices),
    ]


@pytest.mark.slow
@pytest.mark.parametrize("strict_gpu", ["gpu"] if REAL_GPU else SETTINGS, indirect=True)
@pytest.mark.parametrize("real", TOLERANCES)
@pytest.mark.parametrize("build", [convolution, matrix_product, generic])
def test_random_layouts(strict_gpu, build, real):
    for seed in range(25):
        assert_matches_reference(build, real, strict_gpu, seed)
