"""Ragged (LoD) sequences, and the decoding of tags and labels."""

import paddle
import paddle.nn.functional as F

from tests.cases.language import PADDLE, case, floats, given, ints, op, weight

ROWS, LOD = (8, 3), ([0, 2, 7, 8], [0, 3])
WITH_EMPTY = ([0, 2, 2, 8], [0, 3])
N, LENGTHS = (3, 1), given([2, 5, 1], [3])
FLOAT, LONG = "float32", "int64"


def pool(x, kind="SUM"):
    """Also shows that an op gave its output the right offsets."""
    return op("sequence_pool", {"X": x}, {"Out": FLOAT, "MaxIndex": "int32"}, pooltype=kind, pad_value=0.5)[0]


def with_sums(x):
    x.desc.set_lod_level(1)  # Not every op declares that its output is ragged.
    return x, pool(x)


case(
    "pool",
    lambda x: [pool(x, kind) for kind in ("SUM", "AVERAGE", "SQRT", "MAX", "FIRST", "LAST")],
    x=floats(ROWS, 2, 3, lod=WITH_EMPTY),
    only=2,
)
case(
    "within_sequences",
    lambda x: [op("sequence_softmax", {"X": x}), op("sequence_reverse", {"X": x}, {"Y": FLOAT}), pool(F.relu(x) * 2)],
    x=floats(ROWS, 1, lod=WITH_EMPTY),
    only=2,
)
case(
    "conv",
    lambda x, dense: [
        op("sequence_conv", {"X": x, "Filter": weight(9, 4)}, contextLength=3, contextStart=-1),
        op("sequence_conv", {"X": x, "Filter": weight(6, 4)}, contextLength=2, contextStart=0),
        op(
            "sequence_conv",
            {"X": x, "Filter": weight(12, 2), "PaddingData": weight(3, 3)},
            contextLength=4,
            contextStart=-2,
            paddingTrainable=True,
        ),
        op("row_conv", {"X": x, "Filter": weight(3, 3)}),
        op("row_conv", {"X": dense, "Filter": weight(2, 3)}),
    ],
    x=floats(ROWS, 3, lod=LOD),
    dense=floats(N, 4, 3),
    only=2,
)
case(
    "regrouped",
    lambda x, y, rows: [
        with_sums(op("sequence_expand", {"X": x, "Y": y}, ref_level=0)),
        op("sequence_expand", {"X": rows, "Y": y}),
        with_sums(op("sequence_expand_as", {"X": rows, "Y": x})),
        with_sums(op("sequence_concat", {"X": [x, y, x]})),
        with_sums(op("sequence_reshape", {"X": x}, new_dim=1)),
    ],
    x=floats(ROWS, 2, lod=LOD),
    y=floats((4, 2), 2, lod=([0, 3, 3, 4], [0, 2])),
    rows=floats(N, 2),
    only=2,
)
case(
    "slice",
    lambda x, starts, counts: with_sums(op("sequence_slice", {"X": x, "Offset": starts, "Length": counts})),
    x=floats(ROWS, 2, lod=LOD),
    starts=given([[1], [2], [0]], [[0]]),
    counts=given([[1], [2], [1]], [[2]]),
    only=2,
)
case(
    "lod_reset",
    lambda x, y, offsets: [
        pool(op("lod_reset", {"X": x, "Y": y})),
        pool(op("lod_reset", {"X": x, "Y": offsets})),
        pool(op("lod_reset", {"X": x}, target_lod=[0, 5, 8])),
    ],
    x=floats(8, 2, lod=([0, 8],)),
    y=floats(8, 1, lod=([0, 2, 7, 8],)),
    offsets=given([0, 1, 8], [0, 4, 6, 8], dtype="int32"),
    only=2,
)
case(
    "padding",
    lambda x, padded, lengths: [
        op("sequence_pad", {"X": x, "PadValue": weight(1)}, {"Out": FLOAT, "Length": LONG}),
        op("sequence_pad", {"X": x, "PadValue": weight(2)}, {"Out": FLOAT, "Length": LONG}, padded_length=6),
        with_sums(op("sequence_unpad", {"X": padded, "Length": lengths})),
        op("sequence_unpad", {"X": padded[:, :, 0], "Length": lengths}),
    ],
    x=floats(ROWS, 2, lod=LOD),
    padded=floats(N, 6, 2),
    lengths=LENGTHS,
    only=2,
)
case(
    "mask",
    lambda lengths, steps: [
        F.sequence_mask(lengths),
        F.sequence_mask(lengths, 4, "float32"),
        F.sequence_mask(lengths, steps, "bool"),
    ],
    lengths=ints((3, 1), 2, high=6),
    steps=given([3], [7], dtype="int32"),
)
case(
    "labels",
    lambda ragged, padded, lengths: [
        with_sums(op("sequence_erase", {"X": ragged}, {"Out": LONG}, tokens=[0, 2]).astype(FLOAT)),
        with_sums(op("ctc_align", {"Input": ragged}, {"Output": LONG}, blank=2).astype(FLOAT)),
        op("ctc_align", {"Input": ragged}, {"Output": LONG}, merge_repeated=False),
        op(
            "ctc_align",
            {"Input": padded, "InputLength": lengths.unsqueeze(1)},
            {"Output": LONG, "OutputLength": LONG},
            padding_value=-1,
        ),
    ],
    ragged=given([[1], [1], [1], [2], [1], [0], [0], [2]], [[3], [3], [2]], lod=LOD),
    padded=ints(N, 6, high=3),
    lengths=LENGTHS,
    only=2,
)


def crf_decoding(emissions, labels=None, lengths=None):
    inputs = {"Emission": emissions, "Transition": weight(6, 4), "Label": labels, "Length": lengths}
    if PADDLE == 3:
        return paddle._C_ops.crf_decoding(*inputs.values())
    return op("crf_decoding", {slot: each for slot, each in inputs.items() if each is not None}, {"ViterbiPath": LONG})


case(
    "crf_ragged",
    lambda x, labels: [crf_decoding(x), crf_decoding(x, labels)],
    x=floats(ROWS, 4, lod=WITH_EMPTY),
    labels=ints(ROWS, 1, high=4, lod=WITH_EMPTY),
    only=2,
)
case(
    "crf_padded",
    lambda x, labels, lengths: [crf_decoding(x, None, lengths), crf_decoding(x, labels, lengths)],
    x=floats(N, 6, 4),
    labels=ints(N, 6, high=4),
    lengths=LENGTHS,
)
case(
    "viterbi_decode",
    lambda x, lengths: [paddle.text.viterbi_decode(x, weight(5, 5), lengths, ends) for ends in (True, False)],
    x=floats(N, 6, 5),
    lengths=LENGTHS,
)
case(
    "fed_padding_and_filter",
    lambda x, one, row, weights: [
        [op("sequence_pad", {"X": x, "PadValue": value}, {"Out": FLOAT, "Length": LONG}) for value in (one, row)],
        op("sequence_pad", {"X": x.unsqueeze(1), "PadValue": one}, {"Out": FLOAT, "Length": LONG}),
        op("row_conv", {"X": x, "Filter": weights}),
    ],
    x=floats(ROWS, 3, lod=LOD),
    one=floats(1),
    row=floats(3),
    weights=floats(2, 3),
    only=2,
)
