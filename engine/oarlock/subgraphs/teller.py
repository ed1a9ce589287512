"""Says for each op whether it converts, and if not, why."""

from oarlock.ops.epilogue import Weighted
from oarlock.ops.normalization import BatchNorm
from oarlock.program.graph import Block, Op
from oarlock.program.sizes import Expr, Size, symbols_in
from oarlock.program.values import FLOAT32, DType, Value
from oarlock.subgraphs.converters import CONVERTERS
from oarlock.subgraphs.fragment import Fragment, Names, Refusal, refuse_unless


def tell(body: Block, names: Names, dtype: DType) -> tuple[dict[Op, Fragment], dict[Op, str]]:
    """The fragment of each op that converts, and the reason for each that does not."""
    fragments: dict[Op, Fragment] = {}
    refusals: dict[Op, str] = {}
    carriers: dict[Size, tuple[Value, int]] = {}
    backbone = _backbone(body)

    def offer(values: tuple[Value, ...]) -> None:
        for value in values:
            if value.dtype == FLOAT32 and not value.type.is_array:
                carriers.update(
                    {size: (value, axis) for axis, size in enumerate(value.shape) if isinstance(size, Expr)}
                )

    offer(body.parameters)
    for op in body.ops:
        offer(op.inputs)  # Its own inputs are the cheapest source of a size.
        try:
            refuse_unless(type(op.operator) in CONVERTERS, "it has no converter")
            refuse_unless(op.output.dtype == FLOAT32, f"it gives {op.output.dtype}")
            used = op.needs | symbols_in(size for value in op.inputs for size in value.shape)
            refuse_unless(used <= set(body.symbols), "its sizes depend on data, so they have no range")
            fragment = Fragment(names, dtype if op in backbone else FLOAT32, carriers)
            fragment.write(op.output, CONVERTERS[type(op.operator)](fragment, op.operator, op))
            refuse_unless(fragment.reads, "it reads no tensor")
            fragments[op] = fragment
        except Refusal as refusal:
            refusals[op] = str(refusal)
        refusals |= {inner: "it is in a loop or a branch" for block in op.blocks for inner in block.walk()}
        offer(op.outputs)
    return fragments, refusals


def _backbone(body: Block) -> set[Op]:
    """The layers with weights and the ops between them. What comes after, such as box decoding, needs FP32's range."""
    layers = {op for op in body.ops if isinstance(op.operator, Weighted | BatchNorm)}
    after: set[Value] = set()
    for op in body.ops:
        if op in layers or not after.isdisjoint(op.inputs):
            after.update(op.outputs)
    before: set[Value] = set()
    for op in reversed(body.ops):
        if op in layers or not before.isdisjoint(op.outputs):
            before.update(op.inputs)
    between = after & before
    return layers | {op for op in body.ops if not between.isdisjoint(op.outputs)}
