"""Copies, and ops that work element by element on tensors with any strides."""

from collections.abc import Sequence

import numpy as np

from oarlock.backends import fields
from oarlock.backends.cpu import library
from oarlock.backends.cpu.launchers import base
from oarlock.backends.cpu.launchers.base import LAUNCHERS
from oarlock.backends.fields import Fields
from oarlock.ops.chain import ElementwiseChain, Link
from oarlock.ops.elementwise import PREDICATES, Binary, Cast, Unary, Where
from oarlock.ops.normalization import BatchNorm
from oarlock.planning.launching import Kernels, View
from oarlock.program.graph import Op
from oarlock.program.layout import Layout, Order
from oarlock.program.sizes import hint
from oarlock.program.values import FLOAT32

_MAX_INPUTS = 3  # of MapArguments
_INTEGER_KINDS = {*PREDICATES, "add", "sub", "mul", "div", "floordiv", "mod", "min", "max"}
_BINARY_KINDS = {
    "float32": {*PREDICATES, "add", "sub", "mul", "div", "pow", "min", "max"},
    "int32": _INTEGER_KINDS,
    "int64": _INTEGER_KINDS,
    "bool": {*PREDICATES, "min", "max"},
}


def copy(kernels: Kernels, source: View, target: View) -> None:
    _map(kernels, "copy", target, [source])


def output_order(kernels: Kernels, op: Op, inputs: Sequence[View]) -> Order:
    """That of an input as large as the output, if there is one: a transposition may then never be needed."""
    wanted = kernels.order(op.output)
    full = [view for view in inputs if view.shape == op.output.shape and all(map(hint, view.strides))]
    return wanted if not full or any(view.fits(wanted, "pitched") for view in full) else full[0].layout.likely_order()


def _map(kernels: Kernels, name: str, output: View, inputs: Sequence[View], **others: float) -> None:
    library.launch(kernels, name, "MapArguments", _tensors(output, inputs) | others)


def _map_op(kernels: Kernels, name: str, op: Op, **others: float) -> None:
    output, inputs = _views(kernels, op)
    _map(kernels, name, output, inputs, **others)


def _views(kernels: Kernels, op: Op) -> tuple[View, list[View]]:
    inputs = [kernels.read(value) for value in op.inputs]
    return kernels.write(op.output, output_order(kernels, op, inputs), "any"), inputs


def _tensors(output: View, inputs: Sequence[View]) -> Fields:
    spread = [view.broadcast(output.shape) for view in inputs]
    shape, (target, *sources) = base.walk([output, *spread], output.layout.likely_order())
    return {"shape": shape, "output": target, "inputs": sources}


def _has_function(op: Op) -> bool:
    return isinstance(op.operator, Unary) and library.has_enumerator(op.operator.kind) and base.all_float32(op)


@LAUNCHERS.register(Unary, when=_has_function)
def _unary(kernels: Kernels, op: Op, operator: Unary) -> None:
    operation, alpha, beta = fields.function(operator)
    _map_op(kernels, "unary", op, operation=operation, alpha=alpha, beta=beta)


def _has_operation(op: Op) -> bool:
    return isinstance(op.operator, Binary) and op.operator.kind in _BINARY_KINDS.get(op.inputs[0].dtype.name, ())


@LAUNCHERS.register(Binary, when=lambda op: _has_operation(op) and op.inputs[0].dtype == op.inputs[1].dtype)
def _binary(kernels: Kernels, op: Op, operator: Binary) -> None:
    _map_op(kernels, "binary", op, operation=library.enumerator(operator.kind))


@LAUNCHERS.register(Where, when=lambda op: base.known_types(op) and op.inputs[0].dtype.kind == "b")
def _where(kernels: Kernels, op: Op, operator: Where) -> None:
    _map_op(kernels, "where", op)


@LAUNCHERS.register(Cast, when=base.known_types)
def _cast(kernels: Kernels, op: Op, operator: Cast) -> None:
    _map_op(kernels, "cast", op)


@LAUNCHERS.register(ElementwiseChain, when=lambda op: base.known_types(op) and len(op.inputs) <= _MAX_INPUTS)
def _elementwise_chain(kernels: Kernels, op: Op, chain: ElementwiseChain) -> None:
    counts = {"input_count": len(op.inputs), "link_count": len(chain.links)}
    arguments = {"map": _tensors(*_views(kernels, op)), "links": [*map(_link, chain.links)], **counts}
    library.launch(kernels, "elementwise_chain", "ElementwiseChainArguments", arguments)


def _link(link: Link) -> Fields:
    if isinstance(link.operator, Unary):
        return dict(zip(("operation", "alpha", "beta"), fields.function(link.operator), strict=True), operand=-1)
    return {"operation": library.enumerator(link.operator.kind), "operand": link.operand, "swapped": int(link.swapped)}


@LAUNCHERS.register(BatchNorm, when=lambda op: base.all_float32(op) and all(v.data is not None for v in op.inputs[1:]))
def _batch_norm(kernels: Kernels, op: Op, operator: BatchNorm) -> None:
    """For one that follows no convolution, and so was not folded."""
    scale, bias, mean, variance = (np.asarray(value.data, np.float64) for value in op.inputs[1:])
    with np.errstate(all="ignore"):
        factors = scale / np.sqrt(variance + operator.epsilon)
        terms = bias - mean * factors
    source, output = kernels.read(op.inputs[0]), kernels.write(op.output, fit="any")
    layout = Layout.dense((len(factors), *[1] * (op.output.rank - 2)))
    for kind, x, vector in (("mul", source, factors), ("add", output, terms)):
        constant = View(kernels.constant(vector.astype(FLOAT32)).buffer, FLOAT32, layout)
        _map(kernels, "binary", output, [x, constant], operation=library.enumerator(kind))
