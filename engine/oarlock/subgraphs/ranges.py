"""The shapes that engines are built for: a minimum, an optimum and a maximum."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from oarlock.errors import ModelError
from oarlock.formats.config import Config, ShapeRanges, shape_ranges
from oarlock.formats.settings import read_settings
from oarlock.program.evaluation import Evaluator
from oarlock.program.graph import Block
from oarlock.program.sizes import Size, Symbol, as_symbol, symbols_in


class SizeRange(NamedTuple):
    least: int
    best: int
    most: int


Ranges = dict[Symbol, SizeRange]


def declared_ranges(folder: Path, config: Config) -> ShapeRanges:
    """Those of oarlock.yaml, or else those that PaddleX wrote for TensorRT."""
    if config.shape_ranges or not (path := folder / "inference.yml").is_file():
        return config.shape_ranges or {}
    backends = read_settings(path).section("Hpi").section("backend_configs")
    from_paddle = shape_ranges(backends.section("paddle_infer"), "trt_dynamic_shapes")
    return from_paddle or shape_ranges(backends.section("tensorrt"), "dynamic_shapes")


def input_ranges(body: Block, declared: ShapeRanges, *, complete: bool) -> Ranges:
    """A range for each axis of the inputs that have one.

    If they must be `complete`, another input keeps the sizes that the model declares, and follows the batch.
    """
    inputs = {value.name: [s for size in value.shape if (s := as_symbol(size))] for value in body.parameters}
    ranges: Ranges = {}
    for name, shapes in declared.items():
        if name not in inputs or len(inputs[name]) != len(shapes[0]):
            takes = ", ".join(f"{each} with {len(axes)} axes" for each, axes in inputs.items())
            raise ModelError(f"the shape range of {name!r} fits no input: the model takes {takes}")
        ranges |= {symbol: SizeRange(*sizes) for symbol, *sizes in zip(inputs[name], *shapes, strict=True)}
    batch = next(iter(ranges.values()), None)
    for name, axes in inputs.items() if complete else ():
        for axis, symbol in enumerate(axes):
            guess = SizeRange(*[symbol.hint] * 3) if symbol.declared else batch if axis == 0 else None
            if (known := ranges.get(symbol, guess)) is None:
                raise ModelError(f"TensorRT needs the range of input {name!r}: give it in shape_ranges in oarlock.yaml")
            ranges[symbol] = known
    return ranges


def corners(ranges: Mapping[Symbol, SizeRange]) -> list[dict[Symbol, int]]:
    return [{symbol: each[corner] for symbol, each in ranges.items()} for corner in range(len(SizeRange._fields))]


def carried_range(size: Size, ranges: Mapping[Symbol, SizeRange]) -> SizeRange | None:
    """The size at the least, best and most inputs. One that does not grow with them may still fall outside it."""
    if not symbols_in([size]) <= ranges.keys():
        return None
    evaluate = Evaluator([size])
    sizes: Sequence[int] = [evaluate(corner)[0] for corner in corners(ranges)]
    return SizeRange(min(sizes), sizes[1], max(sizes))
