import numpy as np
import pytest

from oarlock.errors import ModelError
from oarlock.ops import convolution, elementwise, linear, movement, normalization, pooling, reduction, resize
from oarlock.subgraphs import converters
from tests.subgraphs.autoscan import check, grid

GRIDS = {}


def scans(operator, **axes):
    return lambda build: GRIDS.update({operator: (build, grid(**axes))})


@scans(
    normalization.BatchNorm,
    rank=[2, 3, 4],
    batch=[1, 2, 4],
    epsilon=[1e-6, 1e-5, 1e-4],
    momentum=[0.9, 0.8],
    layout=["NCHW", "NHWC"],
    momentum_tensor=[False, True],
)
def _(s, rank, batch, epsilon, momentum, layout, momentum_tensor):
    space = [5, 7][: rank - 2]
    first = 2 if layout == "NCHW" else 1
    shape = [batch, 6, *space] if layout == "NCHW" else [batch, *space, 6]
    variance = (np.abs(s.weights(6)) + 0.1) * np.array([1, 1e-7, 1, 1e-5, 1e-3, 1], np.float32)
    inputs = {slot: s.weights(6) for slot in ("Scale", "Bias", "Mean")} | {"Variance": variance}
    inputs["X"] = s.input(*shape, open_axes=(0, *range(first, first + len(space))))
    inputs["MomentumTensor"] = [np.array([momentum], np.float32)] * momentum_tensor
    s.taken = (not momentum_tensor) + 2 * (layout == "NHWC" and rank > 2)
    return s.op("batch_norm", inputs, "Y", epsilon=epsilon, momentum=momentum, data_layout=layout, is_test=True)


@scans(convolution.Conv, groups=[1, 4], stride=[1, 2], padding=["EXPLICIT", "SAME", "VALID"], dilation=[1, 2])
def _(s, groups, stride, padding, dilation):
    inputs = {"Input": s.picture(), "Filter": s.weights(8, 4 // groups, 3, 3)}
    window = {"strides": [stride, 1], "paddings": [1, 0, 2, 1], "dilations": [1, dilation]}
    return s.op("conv2d", inputs, "Output", groups=groups, padding_algorithm=padding, **window)


@scans(convolution.ConvTranspose, groups=[1, 2], stride=[1, 2], pad=[0, 1], extra=[0, 1])
def _(s, groups, stride, pad, extra):
    inputs = {"Input": s.picture(), "Filter": s.weights(4, 3, 3, 2)}
    window = {"strides": [stride, 2], "paddings": [pad, 0], "output_padding": [0, extra]}
    return s.op("conv2d_transpose", inputs, "Output", groups=groups, **window)


@scans(normalization.LayerNorm, epsilon=[1e-5, 0.1], rows=[(3,), (3, 2)])
def _(s, epsilon, rows):
    inputs = {"X": s.input(*rows, 8), "Scale": s.weights(8), "Bias": s.weights(8)}
    return s.op("layer_norm", inputs, "Y", epsilon=epsilon, begin_norm_axis=len(rows))


@scans(
    elementwise.Unary,
    call=[
        *((name, {}) for name in ["relu", "relu6", "sigmoid", "tanh", "erf", "exp", "abs", "floor", "ceil", "sin"]),
        *((name, {}) for name in ["cos", "hard_swish", "swish", "mish", "gelu"]),
        ("scale", {"scale": 3.0, "bias": -0.5}),
        ("clip", {"min": -0.25, "max": 0.5}),
        ("leaky_relu", {"alpha": 0.3}),
        ("hard_sigmoid", {"slope": 0.9, "offset": 0.4}),
        ("gelu", {"approximate": True}),
    ],
)
def _(s, call):
    s.taken = int("approximate" not in call[1])
    return s.op(call[0], s.picture(), **call[1])


@scans(elementwise.Binary, kind=["add", "sub", "mul", "div", "min", "max", "pow", "mod"], constant=[False, True])
def _(s, kind, constant):
    s.taken = 2 + (not constant) - (kind == "mod")
    y = s.weights(4, 1, 1) + 2 if constant else s.op("exp", s.input(2, 4, 1, 1))
    return s.program.binary(f"elementwise_{kind}", s.op("exp", s.picture()), y)


@scans(pooling.Pool, kind=["max", "avg"], ceil=[False, True], exclusive=[False, True], pad=[0, 1], stride=[1, 2])
def _(s, kind, ceil, exclusive, pad, stride):
    s.taken = int(not (kind == "avg" and ceil and not exclusive))
    window = {"ksize": [3, 3], "strides": [stride, 2], "paddings": [pad, pad]}
    return s.op("pool2d", s.picture(), pooling_type=kind, ceil_mode=ceil, exclusive=exclusive, **window)


@scans(resize.Resize, mode=["nearest", "bilinear"], target=[2.0, 1.5, (11, 1)], corners=[False, True], align=[0, 1])
def _(s, mode, target, corners, align):
    size = {"scale": [target] * 2} if isinstance(target, float) else {"out_h": target[0], "out_w": target[1]}
    s.taken = int(target == 2.0 and not corners) if mode == "nearest" else int(target != 1.5)
    return s.op(f"{mode}_interp_v2", s.picture(), interp_method=mode, align_corners=corners, align_mode=align, **size)


@scans(linear.MatMul, constant=[False, True], batch=[(), (2,)], transposed=[False, True])
def _(s, constant, batch, transposed):
    shape = (5, 6) if transposed else (6, 5)
    s.taken = 1 + (transposed and not constant)
    y = s.weights(*shape) if constant else s.input(*shape, open_axes=())
    return s.program.binary("matmul_v2", s.input(*batch, 3, 6), y, trans_y=transposed)


@scans(reduction.Softmax, axis=[1, -1])
def _(s, axis):
    return s.op("softmax", s.picture(), axis=axis)


@scans(reduction.Reduce, kind=["sum", "mean", "max", "min", "prod"], axes=[[1], [2, 3]])
def _(s, kind, axes):
    return s.op(f"reduce_{kind}", s.picture(height=2, width=1), dim=axes, keep_dim=True)


@scans(movement.Reshape, shape=[[0, 4, -1], [-1, 2], [0, 2, 2, -1, 1]])
def _(s, shape):
    return s.op("reshape2", s.picture(), shape=shape)


@scans(movement.Squeeze, axes=[[1], [1, 3]])
def _(s, axes):
    s.taken = 2
    return s.op("softmax", s.op("squeeze2", s.input(2, 1, 5, 1), axes=axes), axis=1)


@scans(movement.Transpose, order=[[0, 2, 3, 1], [3, 2, 1, 0]])
def _(s, order):
    return s.op("transpose2", s.picture(), axis=order)


@scans(movement.Slice, start=[0, -5], end=[4, 2**31 - 1], step=[1, 2])
def _(s, start, end, step):
    s.taken = int((start, end, step) != (0, 2**31 - 1, 1))
    return s.op("strided_slice", {"Input": s.picture(height=5)}, axes=[2], starts=[start], ends=[end], strides=[step])


@scans(movement.Expand, shape=[[-1, 3, -1], [2, -1, 3, 4]])
def _(s, shape):
    return s.op("expand_v2", s.input(2, 1, 4), shape=shape)


@scans(movement.Concat, axis=[0, 1, -1])
def _(s, axis):
    return s.op("concat", [s.picture(), s.picture()], axis=axis)


def test_every_converter_has_a_grid():
    assert GRIDS.keys() == converters.CONVERTERS.keys()


@pytest.mark.parametrize("every", [pytest.param(5, id="sample"), pytest.param(1, id="all", marks=pytest.mark.slow)])
@pytest.mark.parametrize("precision", ["fp32", "fp16"])
@pytest.mark.parametrize("dynamic", [False, True], ids=["static", "dynamic"])
@pytest.mark.parametrize("operator", GRIDS, ids=lambda operator: operator.__name__)
def test_grid(operator, dynamic, precision, every, tmp_path):
    build, points = GRIDS[operator]
    for point in points[(dynamic + 2 * (precision == "fp16")) % min(every, len(points)) :: every]:
        check(build, point, tmp_path, dynamic=dynamic, precision=precision)


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_a_wrong_formula_does_not_load(precision, tmp_path, monkeypatch):
    def epsilon_outside_the_root(g, norm, op):
        scale, bias, mean, variance = (value.data for value in op.inputs[1:])
        factor = scale / (np.sqrt(variance) + norm.epsilon)
        return g.node("Add", g.node("Mul", g.read(op.inputs[0]), g.constant(factor)), g.constant(bias - mean * factor))

    monkeypatch.setitem(converters.CONVERTERS, normalization.BatchNorm, epsilon_outside_the_root)
    build, points = GRIDS[normalization.BatchNorm]
    with pytest.raises(ModelError, match="disagrees with FP32 on the CPU"):
        check(build, points[0], tmp_path, dynamic=False, precision=precision)
