"""The ONNX nodes that stand for one op, and the model that a subgraph's fragments make together."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from onnx import NodeProto, TensorProto, ValueInfoProto, helper, numpy_helper

from oarlock.program.sizes import Expr, Size
from oarlock.program.values import FLOAT32, INT64, DType, Value

_OPSET, _IR_VERSION = 17, 8
SIZE_NODE = "size"
"""It is in the name of every node that works on sizes, and not on tensors."""


class Refusal(Exception):
    """Why an op does not convert."""


def refuse_unless(condition: object, reason: str) -> None:
    if not condition:
        raise Refusal(reason)


class Names(dict[object, str]):
    """Numbered names for values and sizes. A model's own names may hold the commas and colons of a profile."""

    def __missing__(self, key: object) -> str:
        return self.setdefault(key, f"t{len(self)}")

    def fresh(self) -> str:
        return self[object()]


class Fragment:
    """What a converter writes to. It computes in `dtype`; between fragments every tensor is FP32.

    `carriers` gives, for a symbolic size, an earlier value and the axis on which it has that size.
    """

    def __init__(self, names: Names, dtype: DType, carriers: Mapping[Size, tuple[Value, int]]) -> None:
        self._names, self.dtype, self._carriers = names, dtype, carriers
        self.nodes: list[NodeProto] = []
        self.constants: list[TensorProto] = []
        self.reads: list[Value] = []
        self.conditions: list[Size] = []

    def read(self, value: Value) -> str:
        refuse_unless(value.dtype == FLOAT32, f"it takes {value.dtype}")
        if value.data is not None:
            return self.constant(value.data)
        self.reads.append(value)
        return self._cast(self._names[value], self.dtype)

    def write(self, value: Value, tensor: str) -> None:
        self.nodes.append(helper.make_node("Identity", [self._cast(tensor, FLOAT32)], [self._names[value]]))

    def constant(self, data: object, dtype: DType | None = None) -> str:
        with np.errstate(over="ignore"):
            array = np.asarray(data, dtype or self.dtype)
        refuse_unless(np.isfinite(array).all() or self.dtype == FLOAT32, "a constant is out of FP16's range")
        self.constants.append(numpy_helper.from_array(array, name := self._names.fresh()))
        return name

    def sizes(self, sizes: Sequence[Size]) -> str:
        """A vector of sizes. Symbolic ones are read off tensors that have them, so the graph takes only tensors."""
        if not any(isinstance(size, Expr) for size in sizes):
            return self.constant(sizes, INT64)
        return self._size_node("Concat", *map(self._size, sizes), axis=0)

    def knows(self, size: Size) -> bool:
        return not isinstance(size, Expr) or size in self._carriers

    def node(self, type_: str, *inputs: str, **attributes: Any) -> str:
        self.nodes.append(helper.make_node(type_, inputs, [output := self._names.fresh()], **attributes))
        return output

    def _size_node(self, type_: str, *inputs: str, **attributes: Any) -> str:
        output = self.node(type_, *inputs, **attributes)
        self.nodes[-1].name = f"{SIZE_NODE}_{output}"
        return output

    def _size(self, size: Size) -> str:
        if not isinstance(size, Expr):
            return self.constant([size], INT64)
        refuse_unless(self.knows(size), "it needs a size that no tensor has")
        value, axis = self._carriers[size]
        self.reads.append(value)
        return self._size_node("Gather", self._size_node("Shape", self._names[value]), self.constant([axis], INT64))

    def _cast(self, tensor: str, dtype: DType) -> str:
        return tensor if self.dtype == FLOAT32 else self.node("Cast", tensor, to=helper.np_dtype_to_tensor_dtype(dtype))


def serialize(
    fragments: Sequence[Fragment], inputs: Mapping[Value, Sequence[Size]], outputs: Sequence[Value], names: Names
) -> bytes:
    """`inputs` gives each one's shape, with plain integers wherever its range allows only one size."""

    def declare(value: Value, shape: Sequence[Size] | None) -> ValueInfoProto:
        axes = None if shape is None else [names[size] if isinstance(size, Expr) else size for size in shape]
        return helper.make_tensor_value_info(names[value], TensorProto.FLOAT, axes)

    graph = helper.make_graph(
        _without_round_trips([node for fragment in fragments for node in fragment.nodes]),
        "subgraph",
        [declare(value, shape) for value, shape in inputs.items()],
        [declare(value, None) for value in outputs],
        [constant for fragment in fragments for constant in fragment.constants],
    )
    model = helper.make_model(graph, ir_version=_IR_VERSION, opset_imports=[helper.make_opsetid("", _OPSET)])
    return bytes(model.SerializeToString())


def _without_round_trips(nodes: list[NodeProto]) -> list[NodeProto]:
    """Let an FP16 fragment read another's result directly. The engine drops the casts that are then unused."""
    halves: dict[str, str] = {}
    renamed: dict[str, str] = {}
    for node in nodes:
        node.input[:] = [renamed.get(name, name) for name in node.input]
        source, result = node.input[0], node.output[0]
        if node.op_type == "Cast" and node.attribute[0].i == TensorProto.FLOAT:
            halves[result] = source
        elif node.op_type in ("Cast", "Identity") and source in halves:
            (renamed if node.op_type == "Cast" else halves)[result] = halves[source]
    return nodes
