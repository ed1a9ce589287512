"""Top-k."""

from oarlock.backends.cuda.launchers.base import LAUNCHERS, REALS, divisor, launch_blocks, operand, space
from oarlock.backends.fields import Fields, merged_axes, scratch
from oarlock.ops.ordering import TopK
from oarlock.planning.launching import Kernels
from oarlock.program.graph import Op
from oarlock.program.layout import row_major
from oarlock.program.sizes import ceildiv, high, hint, product
from oarlock.program.values import INT64

_MOST_WINNERS = 4096  # Every 2048 take a pass over the row, so a long sort is better left to the host.
_PART, _MOST_WINNERS_OF_A_PART = 16384, 2048


def _has_kernel(op: Op) -> bool:
    assert isinstance(op.operator, TopK)
    return op.inputs[0].dtype in REALS and hint(op.operator.count) <= _MOST_WINNERS


@LAUNCHERS.register(TopK, when=_has_kernel)
def top_k(kernels: Kernels, op: Op, operator: TopK) -> None:
    source = kernels.read(op.inputs[0])
    values, indices = (kernels.write(value, row_major(value.rank)) for value in op.outputs)
    (*outer, length), dtype = source.shape, source.dtype
    rows, (sizes, (rows_of_input,)) = product(outer), space(merged_axes([source.layout], range(len(outer))), [source])
    fields: Fields = {
        "space": sizes,
        "input": rows_of_input,
        "input_step": source.strides[-1],
        "count": operator.count,
        "largest": int(operator.largest),
    }
    if hint(length) > 2 * _PART and high(operator.count) <= _MOST_WINNERS_OF_A_PART:
        # One block would be slow over a long row: choose from each part, and then among the parts' winners.
        parts = ceildiv(length, _PART)
        winners = scratch(kernels, (rows, parts, operator.count), INT64).address
        cut = {"length": length, "parts": divisor(parts), "part_length": _PART, "winners": winners}
        launch_blocks(kernels, "top_k", fields | cut, rows * parts, dtype)
        fields["candidates"], length = winners, parts * operator.count
    whole = {"length": length, "parts": divisor(1), "part_length": length}
    launch_blocks(
        kernels, "top_k", fields | whole | {"values": operand(values), "indices": indices.address}, rows, dtype
    )
