"""Ragged (LoD) sequences, and the decoding of tags and labels."""

from typing import Literal

from oarlock.errors import ModelError
from oarlock.formats.lowering import Node, Results, lowers
from oarlock.formats.lowering.formula import Term, concat
from oarlock.formats.lowering.pictures import positive
from oarlock.formats.lowering.ragged import equal_lengths, lengths_of, set_lengths
from oarlock.formats.lowering.tensors import declared_sizes
from oarlock.ops import sequences
from oarlock.ops.decoding import DropLabels, Viterbi
from oarlock.ops.indexing import Gather
from oarlock.ops.linear import MatMul
from oarlock.ops.reduction import Reduce
from oarlock.program.sizes import Size, maximum, product
from oarlock.program.values import INT64, Value

_POOLS = ("SUM", "AVERAGE", "SQRT", "MAX", "FIRST", "LAST")
_CONTEXT = {
    "context_length": "contextLength",
    "context_start": "contextStart",
    "context_stride": "contextStride",
    "padding_trainable": "paddingTrainable",
}


@lowers("lod_reset", inputs="X Y")
def lod_reset(op: Node) -> Value:
    if op.flag("append"):
        raise ModelError("sequences of sequences (more than one level of LoD) are not supported")
    if (offsets := op.optional_offsets("Y")) is None:
        given = op.optional("Y") or op.builder.tensor(op.integers("target_lod"))
        offsets = Term(op, given).flatten().cast(INT64).value
    op.set_offsets("Out", offsets)
    return op.input()


@lowers("sequence_pool", pir="sequence_pool")
def sequence_pool(op: Node) -> Value:
    kind = op.text("pooltype", default="AVERAGE", choices=_POOLS).lower()
    op.set_offsets("Out", None)
    return Term.of(op).apply(sequences.SequencePool(kind, op.number("pad_value", default=0.0)), lengths_of(op)).value


@lowers("sequence_softmax", pir="sequence_softmax")
def sequence_softmax(op: Node) -> Value:
    return Term.of(op).apply(sequences.SequenceSoftmax(), lengths_of(op)).value


@lowers("sequence_reverse", outputs="Y")
def sequence_reverse(op: Node) -> Value:
    return Term.of(op).apply(sequences.SequenceReverse(), lengths_of(op)).value


@lowers("sequence_conv", pir="sequence_conv", inputs="X PaddingData Filter", renames=_CONTEXT)
def sequence_conv(op: Node) -> Value:
    x, (size,) = Term.of(op, "X", None, None), positive(op, "contextLength", 1)
    if op.integer("contextStride", default=1) != 1:
        raise ModelError("its contextStride must be 1")
    windows = sequences.SequenceWindows(op.integer("contextStart", default=0), size)
    outside = (
        Term.of(op, "PaddingData") if op.flag("paddingTrainable") else x.filled(0, sum(windows.margins), x.shape[1])
    )
    columns = x.apply(windows, lengths_of(op), outside).reshape(x.shape[0], size * x.shape[1])
    return columns.apply(MatMul(), Term.of(op, "Filter", None, None)).value


@lowers("row_conv", pir="row_conv", inputs="X Filter")
def row_conv(op: Node) -> Value:
    """Each feature is a weighted sum of itself over the next few steps."""
    x, weights = Term.of(op), Term.of(op, "Filter", None, None)
    size, width = declared_sizes("its Filter", weights.shape)
    weights = weights.expect("its input Filter", size, width)
    lengths = equal_lengths(op, *x.shape[:2]) if x.rank == 3 else lengths_of(op)
    rows = x.reshape(product(x.shape[:-1]), width)
    windows = rows.apply(sequences.SequenceWindows(0, size), lengths, x.filled(0, size - 1, width))
    return (windows * weights).apply(Reduce("sum", (1,))).reshape(*x.shape).value


@lowers("sequence_expand sequence_expand_as", pir="sequence_expand", inputs="X Y")
def sequence_expand(op: Node) -> Value:
    """Repeats each of X's sequences, or else each of its rows, as often as Y's sequence is long."""
    x, repeats = Term.of(op), lengths_of(op, "Y")
    total = op.input("Y").shape[0]
    if op.type == "sequence_expand" and op.optional_offsets() is not None:
        lengths = lengths_of(op).expect("the lengths of its input X", *repeats.shape)
        operator = sequences.SequenceRepeat(total, _size_from(lengths * repeats, "sum"))
        rows, lengths = x.apply_all(operator, lengths, repeats)
        set_lengths(op, "Out", lengths)
        return rows.value
    op.set_offsets("Out", op.offsets("Y"))
    x = x.expect("its input X", repeats.shape[0], *x.shape[1:])
    return x.apply(Gather(0), repeats.apply(sequences.SequenceOwners(total))).value


@lowers("sequence_concat")
def sequence_concat(op: Node) -> Value:
    first, *others = lengths = [lengths_of(op, "X", position) for position in range(max(len(op.inputs()), 1))]
    set_lengths(op, "Out", sum(others, first))
    rows = concat([Term(op, value) for value in op.inputs()], 0)
    return rows.apply(sequences.SequenceInterleave(), *lengths).value


@lowers("sequence_reshape")
def sequence_reshape(op: Node) -> Value:
    x, (width,) = Term.of(op, "X", None, None), positive(op, "new_dim", 1)
    set_lengths(op, "Out", lengths_of(op) * x.shape[1] / width)
    return x.reshape(x.value.type.count // width, width).value


@lowers("sequence_slice", inputs="X Offset Length")
def sequence_slice(op: Node) -> Value:
    starts, counts = Term.of(op, "Offset").flatten(), Term.of(op, "Length").flatten()
    set_lengths(op, "Out", counts)
    return Term.of(op).apply(sequences.SequenceSlice(), lengths_of(op), starts, counts).value


@lowers("sequence_pad", inputs="X PadValue", outputs="Out Length")
def sequence_pad(op: Node) -> Results:
    steps, filler, lengths = op.integer("padded_length", default=-1), Term.of(op, "PadValue"), lengths_of(op)
    filler = filler.reshape() if filler.value.type.count == 1 else filler.expand(*op.input().shape[1:])
    op.set_offsets("Out", None)
    pad = sequences.SequencePad(_size_from(lengths, "max") if steps < 0 else steps)
    return Term.of(op).apply(pad, lengths, filler).value, lengths.value


@lowers("sequence_unpad", inputs="X Length")
def sequence_unpad(op: Node) -> Value:
    lengths = Term.of(op, "Length").flatten()
    rows = Term.of(op).apply(sequences.SequenceUnpad(), lengths)
    set_lengths(op, "Out", lengths)
    return (rows[:, None] if rows.rank == 1 else rows).value


@lowers("sequence_mask", pir="sequence_mask", inputs="X MaxLenTensor", outputs="Y", renames={"max_len": "maxlen"})
def sequence_mask(op: Node) -> Value:
    lengths, steps = Term.of(op), op.size("maxlen", "MaxLenTensor", default=-1)
    steps = _size_from(lengths, "max") if isinstance(steps, int) and steps < 0 else steps
    return lengths[..., None].binary("greater", lengths.range(steps)).cast(op.dtype("out_dtype", default=INT64)).value


@lowers("sequence_erase")
def sequence_erase(op: Node) -> Value:
    labels, lengths = Term.of(op).flatten().apply_all(DropLabels(op.integers("tokens"), False), lengths_of(op))
    set_lengths(op, "Out", lengths)
    return labels[:, None].value


@lowers("ctc_align", pir="ctc_align", inputs="Input InputLength", outputs="Output OutputLength")
def ctc_align(op: Node) -> Results:
    x = Term.of(op, "Input")
    drop = DropLabels((op.integer("blank", default=0),), op.flag("merge_repeated", default=True))
    if not op.inputs("InputLength"):
        labels, lengths = x.flatten().apply_all(drop, lengths_of(op, "Input"))
        set_lengths(op, "Output", lengths)
        return labels[:, None].value
    lengths = Term.of(op, "InputLength").flatten()
    labels, lengths = x.apply(sequences.SequenceUnpad(), lengths).apply_all(drop, lengths)
    padded = labels.apply(sequences.SequencePad(x.shape[1]), lengths, op.integer("padding_value", default=0))
    return padded.value, lengths[:, None].cast(x.value.dtype).value


@lowers("crf_decoding", pir="crf_decoding", inputs="Emission Transition Label Length", outputs="ViterbiPath")
def crf_decoding(op: Node) -> Value:
    """The first two rows of the transitions are for starting and ending. Given labels, it says where it agrees."""
    emissions, weights, is_padded = Term.of(op, "Emission"), Term.of(op, "Transition"), bool(op.inputs("Length"))
    lengths = Term.of(op, "Length").flatten() if is_padded else lengths_of(op, "Emission")

    def end_to_end(x: Term) -> Term:
        return x.apply(sequences.SequenceUnpad(), lengths) if is_padded else x

    path, _ = end_to_end(emissions).apply_all(Viterbi(), lengths, weights[2:], weights[0], weights[1])
    if op.inputs("Label"):
        path = path.binary("equal", end_to_end(Term.of(op, "Label")).reshape(*path.shape).cast(INT64)).cast(INT64)
    return (path.apply(sequences.SequencePad(emissions.shape[1]), lengths, 0) if is_padded else path[:, None]).value


@lowers("viterbi_decode", pir="viterbi_decode", inputs="Input Transition Length", outputs="Scores Path")
def viterbi_decode(op: Node) -> Results:
    """With tags for the ends, the last row of the transitions is for starting, and the one before it for ending."""
    weights, lengths = Term.of(op, "Transition", None, None), Term.of(op, "Length").flatten()
    has_ends = op.flag("include_bos_eos_tag", default=True)
    ends = (weights[-1], weights[-2]) if has_ends else [weights.filled(0, weights.shape[0])] * 2
    rows = Term.of(op, "Input").apply(sequences.SequenceUnpad(), lengths)
    path, scores = rows.apply_all(Viterbi(), lengths, weights, *ends)
    return scores.value, path.apply(sequences.SequencePad(_size_from(lengths, "max")), lengths, 0).value


def _size_from(lengths: Term, kind: Literal["max", "sum"]) -> Size:
    """Makes the size known before the op runs, so that its output counts against the memory budget."""
    (size,) = lengths.op.builder.sizes(lengths.flatten().pad(0, 0, 1).apply(Reduce(kind, (0,))).value)
    return maximum(size, 0)
