"""Small tensors of sizes and indices, and picking by index."""

from oarlock.backends.cpu import library
from oarlock.backends.cpu.launchers import base
from oarlock.backends.cpu.launchers.base import LAUNCHERS
from oarlock.ops.creation import Range
from oarlock.ops.indexing import Gather, SetAt
from oarlock.planning.launching import Kernels
from oarlock.program.builder import Sizes
from oarlock.program.graph import Op
from oarlock.program.layout import row_major
from oarlock.program.sizes import product
from oarlock.program.values import INT32, INT64

_MAX_LISTED = 64


def _is_listable(op: Op) -> bool:
    listed = op.operator.elements if isinstance(op.operator, Sizes) else ()
    return len(listed) <= _MAX_LISTED and base.known_types(op) and op.output.dtype.kind != "b"


@LAUNCHERS.register(Range, Sizes, when=_is_listable)
def _numbers(kernels: Kernels, op: Op, operator: Range | Sizes) -> None:
    output = kernels.write(op.output, row_major(op.output.rank))
    numbers = {"output": output.address, "type": base.element_type(output), "count": op.output.type.count}
    if isinstance(operator, Sizes):
        library.launch(kernels, "list", "ListArguments", {"numbers": numbers, "values": operator.elements})
    else:
        library.launch(kernels, "range", "RangeArguments", numbers)


@LAUNCHERS.register(Gather, when=lambda op: op.inputs[1].dtype in (INT32, INT64))
def _gather(kernels: Kernels, op: Op, operator: Gather) -> None:
    axis = operator.axis
    source, indices = (kernels.read(value, row_major(value.rank)) for value in op.inputs)
    arguments = {
        "input": source.address,
        "indices": indices.address,
        "output": kernels.write(op.output, row_major(op.output.rank)).address,
        "index_type": base.element_type(indices),
        "outer": product(source.shape[:axis]),
        "size": source.shape[axis],
        "count": product(indices.shape),
        "bytes": product(source.shape[axis + 1 :]) * source.dtype.itemsize,
    }
    library.launch(kernels, "take", "GatherArguments", arguments)


@LAUNCHERS.register(SetAt, when=lambda op: op.inputs[1].dtype in (INT32, INT64))
def _set_at(kernels: Kernels, op: Op, operator: SetAt) -> None:
    index, values = (kernels.read(value, row_major(value.rank)) for value in op.inputs[1:])
    target, axis = kernels.update(op, row_major(op.output.rank)), operator.axis
    arguments = {
        "input": values.address,
        "indices": index.address,
        "output": target.address,
        "index_type": base.element_type(index),
        "outer": product(target.shape[:axis]),
        "size": target.shape[axis],
        "bytes": product(target.shape[axis + 1 :]) * target.dtype.itemsize,
    }
    library.launch(kernels, "put", "GatherArguments", arguments)
