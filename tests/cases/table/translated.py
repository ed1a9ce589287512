"""Programs that Paddle 2 saved and Paddle 3 translated to PIR, which keeps some old ops and drops LoD levels."""

import paddle
import paddle.nn.functional as F

from tests.cases import language
from tests.cases.language import floats, given, ints, op, weight

FLOAT = "float32"
N, ROWS, LOD = (3, 1), (8, 3), ([0, 2, 7, 8], [0, 3])


def case(name, build, **inputs):
    language.case(name, build, translated=True, **inputs)


def _pool(x):
    return op("sequence_pool", {"X": x}, {"Out": FLOAT, "MaxIndex": "int32"}, pooltype="SQRT")[0]


def _states(type_, inputs, slots, **attributes):
    return op(type_, inputs, dict.fromkeys(slots.split(), FLOAT), **attributes)[0]


case(
    "fed_vectors",
    lambda x, shape, starts, times, size: [
        paddle.reshape(x, shape),
        paddle.expand(x.sum(), shape),
        paddle.slice(x, [0, 2], starts, [2, 4]),
        paddle.tile(x, times),
        paddle.full(shape, 1.5),
        F.conv2d_transpose(x[None], weight(2, 1, 3, 3), stride=2, output_size=size),
    ],
    x=floats(2, 3, 4),
    shape=given([4, 1, 6], [2, 6, 2], dtype="int32"),
    starts=given([1, 2], [0, -3], dtype="int32"),
    times=given([2, 1], [1, 3], dtype="int32"),
    size=given([7, 10], [8, 9], dtype="int32"),
)
case(
    "old_ops",
    lambda x: [
        op("mean", {"X": x}),
        op("reshape", {"X": x}, shape=[0, -1]),
        op("reverse", {"X": x}, axis=[1, -1]),
        op("soft_relu", {"X": x}, threshold=1.5),
        op("lrn", {"X": x}, {"Out": FLOAT, "MidOut": FLOAT}, n=3, alpha=0.1)[0],
        op("matmul", {"X": x, "Y": weight(2, 4)}, transpose_Y=True, alpha=0.5),
        op("add_position_encoding", {"X": x[:, 0]}, alpha=0.5, beta=2.0),
        op("partial_concat", {"X": [x[:, 0, 0], x[:, 1, 0]]}, start_index=1, length=2),
        op("partial_sum", {"X": [x[:, 0, 0], x[:, 1, 0]]}, start_index=1, length=2),
        op("im2sequence", {"X": x}, kernels=[3, 2], strides=[1, 2]),
        op(
            "anchor_generator",
            {"Input": x},
            {"Anchors": FLOAT, "Variances": FLOAT},
            anchor_sizes=[32.0],
            aspect_ratios=[0.5, 2.0],
            variances=[0.1, 0.1, 0.2, 0.2],
            stride=[16.0, 8.0],
        ),
    ],
    x=floats(N, 5, 3, 4),
)
case(
    "branch",
    lambda x, sign: paddle.static.nn.cond(sign > 0, lambda: x * 2, lambda: paddle.concat([x, x])),
    x=floats(N, 2),
    sign=given([1.0], [-1.0], dtype=FLOAT),
)
case(
    "labels",
    lambda ragged, padded, lengths: [
        op("ctc_align", {"Input": ragged}, {"Output": "int64"}, blank=2),
        op("ctc_align", {"Input": padded, "InputLength": lengths}, {"Output": "int64", "OutputLength": "int64"}),
    ],
    ragged=given([[1], [1], [2], [0], [3]], dtype="int64", lod=([0, 2, 5],)),
    padded=ints(2, 6, high=3),
    lengths=given([[6], [4]]),
)
case(
    "sequences",
    lambda x, column, rows: [
        _pool(op("sequence_conv", {"X": F.relu(x), "Filter": weight(12, 2)}, contextLength=3, contextStart=-1)),
        _pool(op("row_conv", {"X": x, "Filter": weight(2, 4)})),
        op("sequence_softmax", {"X": column}),
        op("sequence_expand", {"X": rows, "Y": x}),
        op("box_clip", {"Input": x, "ImInfo": rows}, {"Output": FLOAT}),
    ],
    x=floats(ROWS, 4, lod=LOD),
    column=floats(ROWS, 1, lod=LOD),
    rows=floats(N, 3, low=1),
)
case(
    "recurrence",
    lambda x, y, state: [
        _states(
            "lstm", {"Input": x, "Weight": weight(2, 8), "Bias": weight(1, 14)}, "Hidden Cell BatchGate BatchCellPreAct"
        ),
        _states("gru_unit", {"Input": y, "HiddenPrev": state, "Weight": weight(2, 6)}, "Hidden Gate ResetHiddenPrev"),
    ],
    x=floats(ROWS, 8, lod=LOD),
    y=floats(N, 6),
    state=floats(N, 2),
)
case(
    "backwards",
    lambda x: [x[:, ::-1], x[..., 2::-2], paddle.static.setitem(x * 1, (0, slice(None, None, -1)), x[0])],
    x=floats(N, 3, 4),
    keeps_answers=True,  # Paddle 3 takes these slices to be empty.
)
