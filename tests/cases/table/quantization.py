"""Quantised programs, in both of PaddleSlim's formats. Paddle 3 translates those that Paddle 2 saved."""

import numpy as np
import paddle
import paddle.nn.functional as F

from tests.cases.language import PADDLE, case, floats, given, op, weight

FLOAT, N = "float32", (2, 1)
# With a scale of 127, these lie on halves and beyond both ends.
HALVES = given([[0.5, 1.5, -0.5, -2.5], [2.4999998, 127.6, -127.6, -300], [0, 0.49999997, 126.5, 3]], dtype=FLOAT)
# Paddle 3.3 cannot give these answers: in PIR its dequantize_linear quantises again.
AS_IN_PADDLE_2 = {"translated": True, "keeps_answers": True}


def stored(values, dtype=FLOAT):
    values = np.atleast_1d(np.asarray(values, dtype))
    named = paddle.ParamAttr(paddle.utils.unique_name.generate("stored"), paddle.nn.initializer.Assign(values))
    return paddle.create_parameter(values.shape, dtype, attr=named)


def levels(*shape):
    return stored(np.random.RandomState(sum(shape)).randint(-128, 128, shape))


def _linear(type_, x, scale, quant_axis=-1, **attributes):
    inputs = {"X": x, "Scale": stored(scale), "ZeroPoint": stored(np.zeros(np.size(scale)), "int32")}
    return op(type_, inputs, {"Y": FLOAT}, quant_axis=quant_axis, **attributes)


def pair(x, scale, **attributes):
    return _linear("dequantize_linear", _linear("quantize_linear", x, scale, **attributes), scale, **attributes)


def fake(type_, x, scale=None, **attributes):
    """The result, and its scale."""
    inputs = {"X": x} if scale is None else {"X": x, "InScale": scale}
    outputs = op(type_, inputs, {"Out": FLOAT, "OutScale": FLOAT}, **attributes)
    return outputs if scale is None else outputs[0]


case(
    "linear",
    lambda x, y: [
        [_linear("quantize_linear", x, 127, round_type=kind) for kind in (0, 1)],
        [pair(y, 1.7), pair(y, 0), pair(y, 1.7, only_observer=True), pair(y, 1.7, bit_length=4)],
        [pair(y, [1, 0.5, 3], quant_axis=1, round_type=kind) for kind in (0, 1)],
        pair(x, [100, 2, 50], quant_axis=0),
    ],
    x=HALVES,
    y=floats(N, 3, 2, 5),
    **AS_IN_PADDLE_2,
)
case(
    "stored_scale",
    lambda x, y: [
        fake(f"fake_quantize_{kind}_abs_max", tensor, stored(scale), is_test=True, **attributes)
        for kind in ("range", "moving_average", "dequantize_moving_average")
        for tensor, scale, attributes in [(x, 127, {}), (y, 1.3, {"round_type": 0}), (y, 1.3, {"bit_length": 6})]
    ],
    x=HALVES,
    y=floats(N, 7),
    translated=True,
)


def _by_own_scale(type_, x, *axis):
    if PADDLE == 3:
        return getattr(paddle._C_ops, type_)(x, 8, 1, *axis)
    return fake(type_, x, **({"quant_axis": axis[0]} if axis else {}))


case(
    "own_scale",
    lambda x: [
        [_by_own_scale(f"fake_{kind}_abs_max", x) for kind in ("quantize", "quantize_dequantize")],
        [_by_own_scale("fake_channel_wise_quantize_dequantize_abs_max", x, axis) for axis in (0, 1)],
    ],
    x=floats(3, 4, (2, 5), 3),
)
case("observer", lambda x: fake("moving_average_abs_max_scale", x, is_test=True)[0], x=floats(N, 3), translated=True)


def _by_channel(x):
    """Saving a ProgramDesc turns on test mode, in which the op reads the scales that it last wrote."""
    outputs = {"Out": x.block.create_var(dtype=FLOAT), "OutScale": stored([1, 2, 3])}
    x.block.append_op(
        type="fake_channel_wise_quantize_abs_max", inputs={"X": x}, outputs=outputs, attrs={"quant_axis": 1}
    )
    return outputs["Out"]


case("by_channel", _by_channel, x=floats(N, 3, 2, 2), only=2)
case(
    "dequantize",
    lambda x, table: [
        op("fake_dequantize_max_abs", {"X": x, "Scale": stored(3.1)}, max_range=127.0 * 127),
        op("dequantize_abs_max", {"X": table, "Scale": stored(0.7)}, max_range=127.0),
        op("fake_channel_wise_dequantize_max_abs", {"X": x, "Scales": [weight(2)]}, quant_bits=[8]),
        op("fake_channel_wise_dequantize_max_abs", {"X": x, "Scales": [weight(3)]}, quant_bits=[4], quant_axis=1),
        [
            op(
                "fake_channel_wise_dequantize_max_abs",
                {"X": x, "Scales": [weight(size), stored(50)]},
                quant_bits=[8, 6],
                x_num_col_dims=axis,
            )
            for axis, size in [(1, 3), (2, 4)]
        ],
    ],
    x=floats(2, 3, 4, low=-500, high=500),
    table=given([[-128, 5], [127, 0]], dtype="int8"),
    translated=True,
)


def _linear_network(x):
    def weights(*shape, axis=0):
        return _linear("dequantize_linear", levels(*shape), np.linspace(0.2, 0.5, shape[axis]), axis)

    x = F.relu(pair(F.conv2d(pair(x, 2), weights(6, 3, 3, 3), weight(6), padding=1), 5, only_observer=True))
    y = F.conv2d(pair(x, 4), weights(6, 1, 3, 3), stride=2, groups=6)
    z = F.conv2d(pair(paddle.concat([y, F.max_pool2d(x, 3, 2)], 1), 4), weights(5, 12, 1, 1))
    return paddle.matmul(pair(z.mean([2, 3]), 3), weights(5, 4, axis=1)), z


def _fake_network(x):
    first, second = stored(2), stored(4)
    x = F.conv2d(fake("fake_quantize_range_abs_max", x, first, is_test=True), levels(6, 3, 3, 3), padding=1)
    scales = [weight(6, low=0.2, high=0.5), first]
    x = F.relu(op("fake_channel_wise_dequantize_max_abs", {"X": x, "Scales": scales}, quant_bits=[8, 8]))
    x = F.conv2d(fake("fake_quantize_moving_average_abs_max", x, second, is_test=True), levels(4, 6, 1, 1))
    return op("fake_dequantize_max_abs", {"X": x, "Scale": second}, max_range=127.0 * 127 / 0.3)


case("linear_network", _linear_network, x=floats(N, 3, (5, 7), (6, 3)), **AS_IN_PADDLE_2)
case(
    "same_padding",
    lambda x: F.conv2d(pair(x, 2), _linear("dequantize_linear", levels(4, 3, 3, 3), 0.3), stride=2, padding="SAME"),
    x=floats(N, 3, (5, 8), (6, 3)),
    only=2,
)
case("fake_network", _fake_network, x=floats(N, 3, (5, 7), (6, 3)), translated=True)
