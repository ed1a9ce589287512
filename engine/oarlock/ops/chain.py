"""Several elementwise functions in one pass over memory. The functions are data, which one kernel interprets."""

from dataclasses import dataclass

from oarlock.ops.elementwise import Binary, Elementwise, Unary
from oarlock.program.rules import Rules
from oarlock.program.values import FLOAT32, Array, DType, Type

MAX_LINKS, MAX_INPUTS = 12, 4
BINARY_LINKS = frozenset(["add", "sub", "mul", "div", "min", "max"])


@dataclass(frozen=True)
class Link:
    """A Unary of the running value, or a Binary of it and the input numbered `operand`, which is first if `swapped`."""

    operator: Unary | Binary
    operand: int | None = None
    swapped: bool = False


@dataclass(frozen=True)
class ElementwiseChain(Elementwise):
    """A running value starts as the first input and passes through each link, in FP32.

    The inputs broadcast, and may be of any types. They are converted to FP32, and the result to `dtype`, as by Cast.
    """

    links: tuple[Link, ...]
    dtype: DType = FLOAT32

    def infer(self, rules: Rules, *inputs: Type) -> Type:
        shape = inputs[0].shape
        for link in self.links:
            if link.operand is not None:
                shape = rules.broadcast(*(shape, inputs[link.operand].shape)[:: -1 if link.swapped else 1])
        return Type(self.dtype, shape)

    def reference(self, *inputs: Array) -> Array:
        floats = [each.astype(FLOAT32, copy=False) for each in inputs]
        value = floats[0]
        for link in self.links:
            operands = [value] if link.operand is None else [value, floats[link.operand]]
            value = link.operator.reference(*operands[:: -1 if link.swapped else 1])
        return value.astype(self.dtype)
