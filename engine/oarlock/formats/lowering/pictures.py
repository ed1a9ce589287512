"""What the entries for pictures have in common: where the channels are, and how windows are padded."""

from collections.abc import Sequence
from fractions import Fraction

import numpy as np

from oarlock.errors import ModelError
from oarlock.formats.lowering import Node
from oarlock.formats.lowering.formula import Term
from oarlock.program.sizes import Shape, Size, ceildiv, less, maximum
from oarlock.program.values import Value

_LARGEST_SETTING = 2**20


def is_channels_last(op: Node) -> bool:
    layout = op.text("data_format" if op.has("data_format") else "data_layout", default="NCHW")
    return layout.upper() in ("NLC", "NWC", "NHWC", "NDHWC")


def channels_first(op: Node, slot: str = "X", rank: int | None = None) -> Term:
    """An input with its channels on axis 1, as operators take it."""
    x = Term.of(op, slot)
    if x.rank < 2 or rank not in (None, x.rank):
        raise ModelError(f"its input {slot} must have {rank or 'at least 2'} axes, not {x.rank}")
    return x.move_axis(-1, 1) if is_channels_last(op) else x


def in_own_layout(op: Node, result: Term) -> Value:
    """Undoes `channels_first`."""
    return (result.move_axis(1, -1) if is_channels_last(op) else result).value


def per_channel(vector: Term, x: Term) -> Term:
    return vector.reshape(x.shape[1], *[1] * (x.rank - 2))


def positive(op: Node, name: str, count: int, default: int | None = None) -> tuple[int, ...]:
    """A setting of so many positive integers."""
    numbers = op.integers(name, default=None if default is None else (default,) * count)
    if len(numbers) != count or not all(0 < number <= _LARGEST_SETTING for number in numbers):
        raise ModelError(f"its {name} must be {count} from 1 to {_LARGEST_SETTING}, not {list(numbers[:9])}")
    return numbers


def padding(op: Node, sizes: Shape, window: Shape, strides: Sequence[int]) -> tuple[tuple[Size, Size], ...]:
    """Before and after each axis. SAME leaves one output pixel for each stride, and puts an odd pad's rest after."""
    algorithm = op.text("padding_algorithm", default="EXPLICIT", choices=("EXPLICIT", "SAME", "VALID"))
    if algorithm == "SAME":
        axes = zip(sizes, window, strides, strict=True)
        totals = [maximum((ceildiv(size, stride) - 1) * stride + reach - size, 0) for size, reach, stride in axes]
        return tuple((total // 2, total - total // 2) for total in totals)
    none = (0,) * len(sizes)
    pads = none if algorithm == "VALID" else op.integers("paddings", default=none)
    if len(pads) not in (len(sizes), 2 * len(sizes)) or not all(0 <= pad <= _LARGEST_SETTING for pad in pads):
        raise ModelError(f"its paddings, {list(pads[:9])}, do not fit {len(sizes)} axes")
    return tuple(zip(*((pads, pads) if len(pads) == len(sizes) else (pads[::2], pads[1::2])), strict=True))


def scaled_size(size: Size, scale: float) -> Size:
    """C's `int(size * scale)`, in integers. The product is rounded first, so that 10 * 0.7f is 7 and not 6."""
    if not 0 <= scale <= _LARGEST_SETTING:
        raise ModelError(f"the scale {scale} is out of range")
    ratio = Fraction(scale)
    whole = size * ratio.numerator // ratio.denominator
    if ratio.denominator <= 256:
        return whole
    precision = 2**24 if float(np.float32(scale)) == scale else 2**53
    octave = 1 + sum(2**bit * less(2 ** (bit + 1) - 1, whole) for bit in range(20))
    return (size * ratio.numerator * precision + octave * ratio.denominator) // (ratio.denominator * precision)
