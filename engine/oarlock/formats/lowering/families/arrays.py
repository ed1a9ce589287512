"""Tensor arrays, which are what a Python list becomes in a loop."""

from oarlock.formats.lowering import Node, Results, lowers
from oarlock.ops.arrays import ArrayJoin, ArrayLength, ArrayRead, ArraySlice, ArrayWrite, NewArray
from oarlock.ops.movement import Reshape
from oarlock.program.sizes import Size, equal, select
from oarlock.program.values import FLOAT32, INT64, Value

_END = 2**62


@lowers(pir="create_array", inputs="")
def create_array(op: Node) -> Value:
    ranks = [len(op.namespace.declared(name).shape) for name in op.record.writes]
    return op.emit(NewArray(op.dtype(default=FLOAT32), max(ranks, default=1)))


@lowers("write_to_array", pir="array_write_", inputs="Array X I", arrays=True)
def write(op: Node) -> Value:
    return op.emit(ArrayWrite(), op.input("Array"), op.input("I"), op.input("X"))


@lowers("read_from_array", pir="array_read", inputs="X I", arrays=True)
def read(op: Node) -> Value:
    return op.emit(ArrayRead(), op.input("X"), op.input("I"))


@lowers("lod_array_length", pir="array_length", arrays=True)
def length(op: Node) -> Value:
    return op.emit(Reshape((1,)), op.emit(ArrayLength(), op.input()))


@lowers("tensor_array_to_tensor", pir="array_to_tensor", outputs="Out OutIndex", arrays=True)
def join(op: Node) -> Results:
    array, axis, stack = op.input(), op.integer("axis", default=0), op.flag("use_stack")
    return op.emit_all(ArrayJoin(axis + array.rank + stack if axis < 0 else axis, stack), array)


@lowers(pir="assign_array", arrays=True)
def assign_array(op: Node) -> Value:
    return op.input()


@lowers(pir="slice_array slice_array_dense", inputs="Input starts ends", arrays=True)
def slice_array(op: Node) -> Value:
    """Gives part of the array or, if its output is declared as a tensor, the first tensor of that part."""
    array, start = op.input("Input"), _index(op, op.size("starts", "StartsTensor", "StartsTensorList"))
    if not any(op.namespace.declared(name).is_array for name in op.record.writes):
        return op.emit(ArrayRead(), array, start)
    return op.emit(ArraySlice(), array, start, _index(op, op.size("ends", "EndsTensor", "EndsTensorList")))


@lowers(pir="array_pop", outputs="Array Out", arrays=True)
def pop(op: Node) -> Results:
    array, index = op.input(), op.size("index", default=-1)
    start, end = _index(op, index), _index(op, select(equal(index, -1), _END, index + 1))
    return op.emit(ArraySlice(invert=True), array, start, end), op.emit(ArrayRead(), array, start)


def _index(op: Node, index: Size) -> Value:
    return op.builder.tensor([index], INT64)
