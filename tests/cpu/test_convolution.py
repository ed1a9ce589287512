import numpy as np
import pytest

from oarlock.backends.cpu.launchers.convolution import algorithm
from oarlock.ops.convolution import Conv, ConvTranspose
from oarlock.ops.elementwise import ACTIVATIONS, Binary, Unary
from oarlock.ops.linear import MatMul
from oarlock.ops.movement import Concat, Transpose
from oarlock.ops.reduction import Reduce
from oarlock.ops.resize import Resize
from tests.cpu.support import Case

pytestmark = pytest.mark.usefixtures("instruction_set", "three_threads")

SIZES = [(2, 13, 21), (1, 1, 1), (0, 5, 5), (1, 6, 3), (1, 9, 40)]
WINOGRAD = 3e-4


@pytest.mark.parametrize(
    ("inputs", "outputs", "options"),
    [
        (1, 1, {}),
        (18, 24, {}),
        (17, 24, {}),
        (42, 68, {"stride": 2}),
        (5, 131, {"pad": 2}),
        (3, 16, {"size": 3, "stride": 2}),
        (18, 70, {"size": 3, "stride": 2}),
        (6, 20, {"size": 3, "dilation": 3, "pad": 3}),
        (130, 60, {"size": 3, "stride": 2}),
        (12, 66, {"size": 3, "groups": 3}),
        (4, 8, {"size": 3, "groups": 4}),
        (20, 1, {"size": 5}),
        (18, 24, {"size": 3}),
        (9, 83, {"size": 3, "pad": 2}),
        (9, 20, {"size": 3, "dilation": 3, "pad": 3}),
        (18, 24, {"size": 5}),
        (8, 9, {"size": 5, "dilation": 2, "pad": 5}),
        (11, 17, {"size": 5, "stride": 2}),
        (9, 24, {"size": 9}),
        *((35, 35, {"groups": 35, "size": size, "stride": stride}) for size in (3, 5) for stride in (1, 2)),
        (16, 16, {"groups": 16, "size": 3, "pad": 4}),
        (19, 19, {"groups": 19, "size": 7}),
        (19, 19, {"groups": 19, "size": 3, "dilation": 5, "pad": 7}),
        (7, 7, {"groups": 7, "size": 7, "stride": 3, "dilation": 2, "pad": 6}),
    ],
    ids=str,
)
def test_each_algorithm_with_a_whole_epilogue_between_views(inputs, outputs, options):
    case = Case()
    x = case.picture(inputs, *SIZES, gap=3)
    plain, y = (case.conv(x, inputs, outputs, **options) for _ in range(2))
    y = case.emit(Unary("hard_swish"), case.emit(Binary("add"), y, case.weights(outputs, 1, 1)))
    y = case.emit(Binary("add"), case.emit(Binary("mul"), y, case.weights(outputs, 1, 1)), plain)
    z = case.emit(Unary("relu"), case.emit(Binary("add"), case.conv(x, inputs, outputs, **options), y))
    assert "Binary" not in case.check(case.emit(Concat(1), z, y, plain), tolerance=WINOGRAD)


@pytest.mark.parametrize(
    ("size", "strides", "dilations", "kernel"),
    [
        ((3, 3), (1, 1), (16, 2), "winograd_3x3"),
        ((3, 5), (1, 1), (1, 3), "winograd_5x5"),
        ((4, 7), (1, 1), (1, 1), "winograd_5x5"),
        ((9, 5), (2, 1), (2, 1), "winograd_5x5"),
        ((6, 6), (2, 2), (1, 3), "winograd_3x3"),
        ((3, 3), (2, 2), (1, 1), "direct"),
        ((1, 7), (1, 1), (1, 1), "direct"),
    ],
    ids=str,
)
def test_winograd_takes_the_windows_on_which_it_saves_enough(size, strides, dilations, kernel):
    case = Case()
    conv, weights = Conv(strides, ((17, 15), (4, 12)), dilations), case.weights(10, 9, *size)
    assert algorithm(conv, weights.data) == kernel
    case.check(case.emit(conv, case.picture(9, (2, 37, 23), (1, 1, 1)), weights), tolerance=WINOGRAD)


def test_every_activation_in_an_epilogue():
    case = Case()
    x = case.emit(Unary("affine", 4, 0), case.picture(6, (1, 7, 9)))
    results = [case.emit(Unary(kind, 0.2, 0.6), case.conv(x, 6, 19)) for kind in sorted(ACTIVATIONS)]
    assert case.check(*results).count("Unary") == 1


def test_channels_first_inputs_and_signals():
    case = Case()
    x, wide, signal = case.floats((2, 3, 21, 37)), case.floats((2, 19, 5, 23)), case.floats((2, 18, 29))
    one_axis = Conv((2,), ((3, 1),), (2,))
    results = case.conv(x, 3, 24, 7, 2), case.conv(x, 3, 5), case.conv(wide, 19, 5)
    case.check(*results, case.emit(one_axis, signal, case.weights(7, 18, 3)))


def test_wide_layers_whose_weights_are_shared_out():
    case = Case()
    x = case.picture(200, (1, 10, 10), (1, 19, 27))
    case.check(case.conv(x, 200, 150, 3), case.conv(x, 200, 600), tolerance=WINOGRAD)


@pytest.mark.parametrize(
    ("size", "stride", "pad", "dilation", "groups", "extra"),
    [
        (2, 2, 0, 1, 1, 0),
        (4, 2, 1, 1, 18, 0),
        (3, 2, 1, 2, 2, 1),
        (1, 3, 0, 1, 1, 2),
        (3, 1, 1, 1, 1, 0),
        (5, 3, 2, 2, 1, 0),
    ],
)
def test_transposed_convolution(size, stride, pad, dilation, groups, extra):
    case = Case()
    x = case.picture(18, *SIZES)
    operator = ConvTranspose((stride,) * 2, ((pad, pad),) * 2, (dilation,) * 2, groups, (extra,) * 2)
    first, second = (case.emit(operator, x, case.weights(18, 18 // groups, size, size)) for _ in range(2))
    case.check(case.emit(Binary("add"), first, second), tolerance=WINOGRAD)


@pytest.mark.parametrize("outputs", [1, 3])
def test_a_head_that_paints_patches(outputs):
    case = Case()
    y = case.picture(10, *SIZES)
    for channels, activation in ((10, "relu"), (outputs, "sigmoid")):
        y = case.emit(ConvTranspose((2, 2), ((0, 0),) * 2, (1, 1)), y, case.weights(10, channels, 2, 2))
        y = case.emit(Unary(activation), case.emit(Binary("add"), y, case.weights(channels, 1, 1)))
    assert case.check(y).count("ConvTranspose") == (outputs > 1)


def test_a_chain_runs_in_tiles():
    case = Case()
    x = case.floats((2, 3, 61, 45), (1, 3, 1, 1), (1, 3, 50, 900), (0, 3, 8, 8))
    y = case.conv(x, 3, 16, 3, 2)
    for channels, stride in ((16, 1), (32, 2)):
        y = case.emit(Unary("hard_swish"), case.conv(y, channels, channels, 3, stride, groups=channels))
        y = case.emit(Unary("swish"), case.conv(y, channels, channels + 16))
    block = case.conv(case.conv(y, 48, 48, 5, groups=48), 48, 48)
    assert case.check(case.emit(Binary("add"), block, y)) == ["Convs", "Convs"]


def test_gates_are_applied_by_their_readers():
    case = Case()
    x = case.picture(9, (2, 6, 10), (1, 2, 2))

    def excited():
        y = case.conv(x, 9, 20)
        gate = case.emit(Unary("sigmoid"), case.conv(case.emit(Reduce("mean", (2, 3)), y), 20, 20))
        return case.emit(Binary("add"), y, case.emit(Binary("mul"), y, gate))

    coarse = case.emit(Resize("nearest", x.shape[2:]), case.conv(x, 9, 20, stride=2))
    results = [case.conv(excited(), 20, 24, size, stride) for size, stride in ((1, 1), (3, 1), (3, 2))]
    kinds = case.check(*results, case.emit(Binary("add"), excited(), coarse), tolerance=WINOGRAD)
    assert "Binary" not in kinds


def test_products_with_weights_and_of_two_tensors():
    case = Case()
    sizes = [(2, 3, 11, 15, 70), (1, 1, 1, 1, 1), (2, 1, 5, 0, 3), (1, 2, 0, 4, 3), (1, 2, 130, 33, 24)]
    a = case.floats(*((n, heads, m, k) for n, heads, m, k, _ in sizes))
    b = case.floats(*((1, heads, columns, k) for _, heads, _, k, columns in sizes))
    product = case.emit(MatMul(), a, case.emit(Transpose((0, 1, 3, 2)), b))
    again = case.emit(MatMul(), case.emit(Unary("abs"), a), case.emit(Transpose((0, 1, 3, 2)), b))
    x = case.floats(*((n, m, 50) for n, _, m, _, _ in sizes))
    dense = [case.emit(MatMul(), x, case.weights(50, columns)) for columns in (1, 22, 201, 201)]
    case.check(case.emit(Binary("add"), product, again), *dense[:2], case.emit(Binary("add"), *dense[2:]))


def test_a_nan_reaches_only_the_windows_that_cover_it():
    case = Case()
    picture = case.random(1, 17, 9, 11)
    picture[0, 3, 4, 5] = np.nan
    x = case.given(picture)
    case.check(*(case.emit(Unary("relu"), case.conv(x, 17, 17, 3, 2, groups=groups)) for groups in (1, 17)))


@pytest.mark.parametrize(("mode", "size"), [("nearest", 3), ("linear", 1)])
def test_a_pyramid_is_resized_tile_by_tile(mode, size):
    case = Case()
    x = case.picture(9, (2, 30, 132), (1, 1, 1), (1, 2, 1), (0, 4, 4))

    def gated(y, channels):
        return case.emit(Binary("mul"), y, case.conv(case.emit(Reduce("mean", (2, 3)), x), 9, channels))

    coarse = [case.conv(x, 9, channels, stride=2) for channels in (70, 21, 40)]
    doubling = Resize(mode, tuple(2 * side for side in coarse[0].shape[2:]), (2.0, 2.0))
    summed = case.emit(Binary("add"), gated(case.conv(x, 9, 70), 70), case.emit(doubling, coarse[0]))
    levels = [case.emit(Resize(mode, x.shape[2:]), each) for each in (gated(coarse[1], 21), coarse[2])]
    joined = case.emit(Concat(1), *levels, gated(case.conv(x, 9, 30), 30))
    kinds = case.check(case.conv(summed, 70, 24, size), case.conv(joined, 91, 18, size), tolerance=WINOGRAD)
    assert kinds.count("PyramidConv") == 2
