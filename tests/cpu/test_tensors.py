import itertools

import numpy as np
import pytest

from oarlock.errors import InputError
from oarlock.ops.creation import Range
from oarlock.ops.elementwise import PREDICATES, UNARY, Binary, Cast, Unary, Where
from oarlock.ops.indexing import Gather
from oarlock.ops.movement import Concat, Slice, Transpose
from oarlock.ops.normalization import BatchNorm, LayerNorm
from oarlock.ops.pooling import AdaptivePool, Pool
from oarlock.ops.reduction import Reduce, Softmax
from oarlock.ops.resize import Resize
from oarlock.program.values import FLOAT32, INT32, constant
from tests.cpu.support import Case, run

pytestmark = pytest.mark.usefixtures("instruction_set", "three_threads")

SHAPES = [(2, 19, 5, 37), (1, 1, 1, 1), (3, 0, 2, 2), (1, 70, 33, 41)]
EXTREMES = np.array([np.nan, np.inf, -np.inf, 0, -0.0, 1e-20, 88, -88, 200, -200, 1e30, -1e30], np.float32)


def test_functions_over_the_whole_range():
    case = Case()
    x = case.given(np.concatenate([EXTREMES, np.linspace(-20, 20, 4001, dtype=np.float32)]))
    case.check(*(case.emit(Unary(kind, 0.3, 0.7), x) for kind in UNARY), tolerance=1e-5)


@pytest.mark.parametrize("dtype", ["float32", "int32", "int64"])
def test_arithmetic_and_comparisons_at_the_extremes(dtype):
    case = Case()
    if dtype == "float32":
        xs = ys = np.concatenate([EXTREMES[np.float32(1e-20) != EXTREMES], np.float32([2, -3, 0.5])])
    else:
        xs = np.array([np.iinfo(dtype).min, -7, -1, 0, 1, 6, np.iinfo(dtype).max], dtype)
        ys = xs[xs != 0]
    x, y = case.given(xs[:, None]), case.given(ys)
    kinds = ["add", "sub", "mul", "div", "min", "max", *(["pow"] if dtype == "float32" else ["floordiv", "mod"])]
    case.check(*(case.emit(Binary(kind), x, y) for kind in (*kinds, *PREDICATES)))


def test_every_order_of_axes_and_every_broadcast():
    case = Case()
    x = case.floats(*SHAPES)
    results = [case.emit(Transpose(axes), x) for axes in itertools.permutations(range(4))]
    for mask in ((0, 1, 0, 0), (1, 0, 1, 1), (0, 0, 0, 0), (1, 1, 1, 1)):
        y = case.floats(*(np.where(mask, shape, 1) for shape in SHAPES))
        results.append(case.emit(Where(), case.emit(Binary("less"), x, y), y, case.emit(Slice(3, -1, -(2**31), -1), x)))
    last = case.emit(Transpose((0, 3, 1, 2)), case.floats(*((n, h, w, c) for n, c, h, w in SHAPES)))
    case.check(*results, case.emit(Binary("sub"), x, last), case.emit(Concat(2), last, x), tolerance=0)


def test_casts_and_copies_of_every_type():
    case = Case()
    types = [np.dtype(name) for name in ("bool", "int8", "uint8", "int16", "int32", "int64", "float32", "float64")]
    inputs = [case.given((np.abs(case.random(5, 37)) * 20).astype(dtype)) for dtype in types]
    results = [case.emit(Cast(dtype), x) for x in inputs for dtype in types]
    half = case.given(case.random(5, 37).astype(np.float16))
    case.check(*results, *(case.emit(Transpose((1, 0)), x) for x in (*inputs, half)), tolerance=0)


def test_reductions_softmax_and_norms():
    case = Case()
    x = case.floats(*(shape for shape in SHAPES if all(shape)))
    whole = case.emit(Cast(INT32), case.emit(Unary("affine", 9, 0), x))
    results = [case.emit(Softmax(axis), x) for axis in range(4)]
    for axes in ((3,), (1,), (2, 3), (0, 2), (0, 1, 2, 3), ()):
        results += [case.emit(Reduce(kind, axes), x) for kind in ("mean", "min", "max")]
        results += [case.emit(Reduce(kind, axes), whole) for kind in ("sum", "min", "max")]
        results.append(case.emit(Reduce("max", axes), case.emit(Binary("greater"), whole, constant(20, INT32))))
    rows = case.floats((3, 5, 131), (1, 1, 131), (0, 4, 131))
    results += [case.emit(Reduce(kind, (1,)), rows) for kind in ("sum", "prod")]
    results.append(case.emit(LayerNorm(1e-5), rows, case.weights(131), case.weights(131)))
    vectors = [constant(np.abs(case.random(131)) + 0.1) for _ in range(4)]
    case.check(*results, case.emit(BatchNorm(1e-3), case.emit(Transpose((0, 2, 1)), rows), *vectors))


def test_pooling():
    case = Case()
    x, results = case.picture(83, (2, 11, 14), (1, 3, 2), (0, 4, 4), gap=1), []
    for kind in ("max", "average"):
        results.append(case.emit(AdaptivePool(kind, (4, 3)), x))
        for size, stride, pad, flag in ((2, 2, 0, True), (3, 2, 1, False), (5, 1, 2, True), (7, 3, 3, False)):
            results.append(case.emit(Pool(kind, (size, size), (stride,) * 2, ((pad, pad),) * 2, flag, flag), x))
    case.check(*results)


def test_resizing():
    case = Case()
    x, results = case.picture(19, (2, 7, 10), (1, 1, 1), (0, 4, 4), (1, 23, 5), gap=2), []
    doubled = tuple(2 * size for size in x.shape[2:])
    for mode, corners, half in [("nearest", False, False), ("nearest", True, False)] + [
        ("linear", *flags) for flags in ((False, False), (True, False), (False, True))
    ]:
        results += [case.emit(Resize(mode, size, (), corners, half), x) for size in ((23, 5), (1, 9))]
        larger = case.emit(Resize(mode, doubled, (2.0, 2.0), corners, half), x)
        results.append(case.emit(Binary("add"), larger, case.weights(19, 1, 1)))
    case.check(*results)


def test_ranges_sizes_and_gathers():
    case = Case()
    x = case.floats((4, 6, 5), (0, 6, 5), (9, 7, 0))
    indices = case.given(np.array([[5, -6], [0, 2]]), np.array([[1]]), np.zeros((0, 3), np.int64))
    case.check(case.emit(Gather(1), x, indices), case.emit(Range(x.shape[0], FLOAT32)), case.tensor(x.shape, INT32))


@pytest.mark.parametrize("index", [6, -7, 2**62, -(2**63)])
def test_an_index_out_of_range_is_refused(index):
    case = Case()
    executor = case.executor(case.emit(Gather(0), case.floats((6, 2)), case.given(np.array([0]))))
    with pytest.raises(InputError, match="index is out of range"):
        run(executor, {"input0": case.random(6, 2), "input1": np.array([1, index])})


def test_an_integer_division_by_zero_is_refused():
    case = Case()
    x = case.given(np.array([1]))
    with pytest.raises(InputError, match="divided by zero"):
        run(case.executor(case.emit(Binary("mod"), x, x)), {"input0": np.array([3, 0])})
