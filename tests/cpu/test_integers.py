"""Fully quantised layers run in integers, and give exactly what their arithmetic says."""

import numpy as np
import pytest

from oarlock.backends.cpu.backend import CpuBackend
from oarlock.backends.cpu.integers import IntegerLayer
from oarlock.executor import Executor
from oarlock.loading import optimize
from oarlock.ops.convolution import Conv
from oarlock.ops.elementwise import Binary, Unary
from oarlock.ops.epilogue import Epilogue
from oarlock.ops.linear import MatMul
from oarlock.ops.movement import Concat
from oarlock.ops.quantization import Quantize
from oarlock.program.values import constant
from tests.cpu.support import Case

pytestmark = pytest.mark.usefixtures("instruction_set", "three_threads")

# Steps are powers of two, so that FP32 is exact too and no rounding can fall the other way.
ROUNDING = Quantize(64.0, -128, 127, "even", 1 / 64)
SIZES = (2, 9, 11), (1, 5, 5), (0, 6, 6), (1, 13, 23)


def weights(case, *shape, axis=0, most=127):
    steps = 2.0 ** case.rng.integers(-11, -8, [size if each == axis else 1 for each, size in enumerate(shape)])
    levels = case.rng.integers(-most, most + 1, shape)
    levels[tuple(slice(None) if each == axis else 0 for each in range(len(shape)))] = -most - 1
    return constant((levels * steps).astype("float32"))


def conv(case, x, inputs, outputs, size=(1, 1), stride=1, pads=(0, 0), dilation=1, groups=1, rounding=ROUNDING):
    operator = Conv((stride,) * len(size), (pads,) * len(size), (dilation,) * len(size), groups)
    return case(operator, case(rounding, x), weights(case, outputs, inputs // groups, *size))


def check(case, *results):
    names = case.check(*results, tolerance=3e-7)
    assert "IntegerLayer" in names and not {"Conv", "Convs", "MatMul"} & {*names}
    return names


@pytest.mark.parametrize(("inputs", "outputs"), [(3, 1), (8, 21), (13, 40), (32, 115)])
def test_dense_convolutions(inputs, outputs):
    case = Case()
    x = case.picture(inputs, *SIZES, gap=1)
    windows = [
        ((1, 1),),
        ((1, 1), 2),
        ((1, 1), 1, (1, 0)),
        ((3, 3), 1, (1, 1)),
        ((2, 5), 2, (2, 1)),
        ((3, 2), 1, (0, 3), 2),
    ]
    check(case, *(conv(case, x, inputs, outputs, *window) for window in windows))


@pytest.mark.parametrize("channels", [2, 16, 75])
def test_depthwise_convolutions(channels):
    case = Case()
    x = case.picture(channels, *SIZES)
    windows = [((3, 3), 1, (1, 1)), ((5, 3), 2, (2, 1)), ((3, 3), 1, (0, 0), 2), ((1, 1),)]
    check(case, *(conv(case, x, channels, channels, *window, groups=channels) for window in windows))


def test_signals_and_products():
    case = Case()
    x = case.floats((2, 6, 20), (1, 6, 20), (0, 6, 20))
    product = MatMul(epilogue=Epilogue(case.rng.integers(-9, 9, 70).astype("float32"), Unary("relu")))
    check(case, conv(case, x, 6, 5, (3,), 2, (1, 1)), case(product, case(ROUNDING, x), weights(case, 20, 70, axis=1)))


def test_the_largest_products_do_not_saturate():
    case = Case()
    x = case.given(np.float32([[9] * 512, [-9] * 512]))
    extremes = constant(np.float32([[127, -128]] * 512))
    check(case, case(MatMul(), case(ROUNDING, x), extremes))


def test_bytes_pass_from_layer_to_layer_and_through_a_concatenation():
    case = Case()
    away = Quantize(32.0, -127, 127, "away", 1 / 32)
    first = case(Unary("relu"), conv(case, case.picture(5, *SIZES), 5, 20))
    second = conv(case, first, 20, 20, (3, 3), 1, (1, 1), rounding=away)
    joined = case(Concat(1), case(Binary("add"), conv(case, second, 20, 20), first), conv(case, second, 20, 7))
    last = conv(case, joined, 27, 4)
    assert check(case, last).count("ToLevels") == 1
    layers = [op.operator for op in optimize(case.program([last]), CpuBackend()).body.ops]
    assert [layer.floats for layer in layers if isinstance(layer, IntegerLayer)] == [True, False, False, False, True]


def test_weights_are_recognised_after_any_factor_is_folded_into_them():
    case = Case()
    x, factors = case.floats((3, 50)), case.random(40)
    factors[0] = 0
    products = (
        case(MatMul(), case(ROUNDING, x), weights(case, 50, 40, axis=1, most=most)) for most in (127, 126, 60, 7)
    )
    names = case.check(*(case(Binary("mul"), each, constant(factors)) for each in products))
    assert names.count("IntegerLayer") == 4


def test_layers_that_are_not_fully_quantised_stay_in_floats():
    case = Case()
    x, wide = case.picture(8, *SIZES), Quantize(512.0, -512, 511, "even", 1 / 512)
    floats = case.conv(case(ROUNDING, x), 8, 8)
    assert "IntegerLayer" not in case.check(floats, conv(case, x, 8, 8, rounding=wide), conv(case, x, 8, 8, groups=2))


def test_a_lower_precision_leaves_a_quantised_model_alone():
    case = Case()
    x = case.conv(case.conv(case.picture(32, SIZES[0]), 32, 32, 3), 32, 32)
    program = case.program([conv(case, x, 32, 8)])
    exact, low = (Executor(optimize(program, each), each) for each in (CpuBackend(), CpuBackend("bf16")))
    np.testing.assert_array_equal(case.answers(low), case.answers(exact))
