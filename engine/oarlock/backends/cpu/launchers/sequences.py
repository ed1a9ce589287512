"""Sequences that lie end to end: their lengths, and their best tags."""

from oarlock.backends.cpu import library
from oarlock.backends.cpu.launchers import base
from oarlock.backends.cpu.launchers.base import LAUNCHERS
from oarlock.ops.decoding import Viterbi
from oarlock.ops.ragged import Lengths
from oarlock.planning.launching import Kernels
from oarlock.program.graph import Op
from oarlock.program.layout import row_major
from oarlock.program.values import FLOAT32, INT32, INT64


@LAUNCHERS.register(Lengths, when=lambda op: op.inputs[0].dtype in (INT32, INT64))
def _lengths(kernels: Kernels, op: Op, operator: Lengths) -> None:
    offsets = kernels.read(op.inputs[0], row_major(1))
    arguments = {
        "offsets": offsets.address,
        "type": base.element_type(offsets),
        "lengths": kernels.write(op.output, row_major(1)).address,
        "count": op.output.shape[0],
        "rows": operator.rows,
    }
    library.launch(kernels, "lengths", "LengthsArguments", arguments)


def _can_decode(op: Op) -> bool:
    emissions, lengths, *weights = op.inputs
    return lengths.dtype in (INT32, INT64) and all(value.dtype == FLOAT32 for value in (emissions, *weights))


@LAUNCHERS.register(Viterbi, when=_can_decode)
def _viterbi(kernels: Kernels, op: Op, operator: Viterbi) -> None:
    emissions, lengths, transitions, first, last = (kernels.read(value, row_major(value.rank)) for value in op.inputs)
    path, scores = (kernels.write(value, row_major(1)) for value in op.outputs)
    (rows, tags), (count,) = emissions.shape, scores.shape
    arguments = {
        "emissions": emissions.address,
        "lengths": lengths.address,
        "length_type": base.element_type(lengths),
        "transitions": transitions.address,
        "first": first.address,
        "last": last.address,
        "path": path.address,
        "scores": scores.address,
        "reached": kernels.scratch(rows * tags * FLOAT32.itemsize),
        "starts": kernels.scratch((count + 1) * INT64.itemsize),
        "rows": rows,
        "tags": tags,
        "count": count,
    }
    library.launch(kernels, "viterbi", "ViterbiArguments", arguments)
