"""The time loops of recurrent layers."""

import numpy as np

from oarlock.backends.cpu import library, packing
from oarlock.backends.cpu.launchers import base
from oarlock.backends.cpu.launchers.base import LAUNCHERS
from oarlock.ops.recurrence import EarlyResetGru, Gru, Lstm, Recurrence, SimpleRnn
from oarlock.planning.launching import Kernels
from oarlock.program.graph import Op
from oarlock.program.layout import row_major
from oarlock.program.sizes import product
from oarlock.program.values import FLOAT32, INT32, INT64

_MAX_WIDTH = 8192  # Eight sequences' states and sums fill the workspace.


def _has_kernel(op: Op) -> bool:
    gates, lengths, weights, *others = op.inputs
    floats = all(value.dtype == FLOAT32 for value in (gates, weights, *others))
    packable = weights.data is not None and 0 < len(weights.data) <= _MAX_WIDTH
    return floats and packable and lengths.dtype in (INT32, INT64)


@LAUNCHERS.register(SimpleRnn, Lstm, Gru, EarlyResetGru, when=_has_kernel)
def _recurrence(kernels: Kernels, op: Op, layer: Recurrence) -> None:
    weights = op.inputs[2].data
    assert weights is not None
    gates, lengths, *initial = (kernels.read(value, row_major(value.rank)) for value in op.inputs[:2] + op.inputs[4:])
    outputs = [kernels.write(value, row_major(value.rank)).address for value in op.outputs]
    count = product(lengths.shape)
    matrices = np.hsplit(weights, [2 * len(weights)]) if isinstance(layer, EarlyResetGru) else [weights]
    arguments = {
        "gates": gates.address,
        "lengths": lengths.address,
        "length_type": base.element_type(lengths),
        "weights": kernels.constant(np.concatenate([packing.panels(matrix) for matrix in matrices])),
        "vectors": kernels.read(op.inputs[3], row_major(2)).address if layer.vectors else None,
        "initial": [view.address for view in initial],
        "history": outputs[: layer.states],
        "final": outputs[layer.states :],
        "starts": kernels.scratch((count + 1) * INT64.itemsize),
        "cell": library.HEADER.constants[f"k{type(layer).__name__}"],
        "ragged": int(len(gates.shape) == 2),
        "rows": product(gates.shape[:-1]),
        "count": count,
        "width": len(weights),
        "reverse": int(layer.reverse),
        "update_keeps": int(isinstance(layer, EarlyResetGru) and layer.update_keeps),
    }
    for name in ("activation", "gate_activation", "candidate_activation", "cell_activation"):
        arguments[name] = library.enumerator(getattr(layer, name, "identity"))
    library.launch(kernels, "recurrence", "RecurrenceArguments", arguments)
