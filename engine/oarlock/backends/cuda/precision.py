"""The FP16 pass: stores the network's body in halves, and leaves what is sensitive to range in FP32.

Convolutions and matrix products take halves and sum in FP32. Any other op keeps to halves only on the way from one of
those to another, and only if it cannot blow up its inputs. So box decoding, which no product follows, stays FP32.
"""

from collections.abc import Callable, Container
from dataclasses import replace

import numpy as np

from oarlock.backends.cuda.launchers.base import FLOAT16
from oarlock.backends.cuda.launchers.products import FEW_CHANNELS, is_depthwise
from oarlock.ops.convolution import Conv
from oarlock.ops.elementwise import Binary, Cast, Unary
from oarlock.ops.epilogue import ACTIVATIONS, Weighted
from oarlock.ops.indexing import Gather
from oarlock.ops.movement import Concat
from oarlock.ops.normalization import LayerNorm
from oarlock.ops.pooling import AdaptivePool, Pool
from oarlock.ops.reduction import Reduce, Softmax
from oarlock.ops.regions import RoiAlign
from oarlock.ops.resize import Resize
from oarlock.ops.sampling import DeformableColumns, GridSample
from oarlock.program.builder import make_op
from oarlock.program.graph import Op, Program
from oarlock.program.operator import Alias
from oarlock.program.sizes import hint
from oarlock.program.values import FLOAT32, Type, Value, constant

_LARGEST_CONSTANT = 2.0**14  # Leaves room, below FP16's 65504, for what it is added to.
_LARGEST_FACTOR = 16
_LONGEST_EXPECTATION = 64


def use_halves(program: Program, has_kernel: Callable[[Op], bool]) -> Program:
    """Loops and branches stay in FP32. Casts that nothing reads are left for pruning."""
    body = program.body
    on_device = (op for op in body.ops if isinstance(op.operator, Alias | Concat) or has_kernel(op))
    eligible = {op: inputs for op in on_device if (inputs := _half_inputs(op, body.parameters))}
    wanted: set[Value] = set()
    for op in reversed(body.ops):
        if op in eligible and (isinstance(op.operator, Weighted) or op.output in wanted):
            wanted.update(eligible[op])
        else:
            eligible.pop(op, None)

    ops: list[Op] = []
    halves: dict[Value, Value] = {}
    born_half: set[Value] = set()

    def half(value: Value, user: Op) -> Value:
        if value not in halves and value.data is not None:
            halves[value] = constant(value.data, FLOAT16, value.name)
        elif value not in halves:
            ops.append(make_op(Cast(FLOAT16), [value], user.origin))
            halves[value] = ops[-1].output
        return halves[value]

    for op in body.ops:
        inputs = eligible.get(op, ())
        arrives_in_halves = all(value in born_half or value.data is not None for value in inputs)
        if not inputs or not (arrives_in_halves or isinstance(op.operator, Weighted)):
            ops.append(op)
            continue
        output = halves[op.output] = Value(Type(FLOAT16, op.output.shape), op.output.name)
        born_half.add(op.output)
        kept = op.inputs[1] if is_depthwise(op) else None  # Its kernel takes FP32 weights.
        narrowed = tuple(value if value is kept else half(value, op) for value in inputs)
        ops.append(replace(op, inputs=narrowed + op.inputs[len(inputs) :], outputs=(output,)))
        ops.append(make_op(Cast(FLOAT32), [output], op.origin, op.outputs))
    return replace(program, body=replace(body, ops=tuple(ops)))


def _half_inputs(op: Op, pictures: Container[Value]) -> tuple[Value, ...]:
    """The leading inputs that would be halves if the op's output were. None at all if it must stay FP32."""
    inputs = op.inputs
    match op.operator:
        case Conv() if inputs[0] in pictures and hint(inputs[0].shape[1]) <= FEW_CHANNELS:
            return ()  # Casting what the first convolution makes costs no more than casting its input, and loses less.
        case Weighted():
            # A handful of weights for one output is an expectation over bins: the first step of decoding a box.
            weights = inputs[1].data
            if weights is not None and weights.size == max(weights.shape) <= _LONGEST_EXPECTATION:
                return ()
        case Alias() | Concat() | Pool() | AdaptivePool() | Resize() | Softmax() | Reduce("mean" | "max" | "min"):
            pass
        case Unary(kind, a, b) if kind in ACTIVATIONS or (kind == "affine" and max(abs(a), abs(b)) <= _LARGEST_FACTOR):
            pass
        case Binary(kind) if kind in ("add", "sub", "min", "max") or (kind == "mul" and inputs[0] is not inputs[1]):
            pass
        case LayerNorm() | Gather() | RoiAlign() | GridSample() | DeformableColumns():
            inputs = inputs[:1]  # Coordinates need every digit.
        case _:
            return ()
    fit = (value.data is None or np.abs(value.data).max(initial=0) <= _LARGEST_CONSTANT for value in inputs)
    return inputs if all(value.dtype == FLOAT32 for value in (*inputs, op.output)) and all(fit) else ()
