"""Top-k and sorting."""

from oarlock.backends.cpu import library
from oarlock.backends.cpu.launchers import base
from oarlock.backends.cpu.launchers.base import LAUNCHERS
from oarlock.ops.ordering import TopK
from oarlock.planning.launching import Kernels
from oarlock.program.graph import Op
from oarlock.program.layout import row_major
from oarlock.program.sizes import minimum, product
from oarlock.program.values import FLOAT32, INT32, INT64

_KEY_BYTES = 16


@LAUNCHERS.register(TopK, when=lambda op: op.inputs[0].dtype in (FLOAT32, INT32, INT64))
def _top_k(kernels: Kernels, op: Op, operator: TopK) -> None:
    source = kernels.read(op.inputs[0], order := row_major(op.inputs[0].rank))
    values, indices = (kernels.write(value, order).address for value in op.outputs)
    rows, length = product(source.shape[:-1]), source.shape[-1]
    room = minimum(4 * operator.count, length) + 1
    arguments = {
        "input": source.address,
        "values": values,
        "indices": indices,
        "scratch": kernels.scratch(rows * room * _KEY_BYTES),
        "type": base.element_type(source),
        "rows": rows,
        "length": length,
        "count": operator.count,
        "room": room,
        "largest": int(operator.largest),
    }
    library.launch(kernels, "top_k", "TopKArguments", arguments)
