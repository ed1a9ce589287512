"""The geometry of pre-processing, as data. `preparing` applies it to pixels.

A step's rule maps a picture's width and height to the step's target, so a request's memory is known before any work.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import IntEnum

LONGEST_SIDE = 4000  # that a picture is enlarged to, where only its short side is given

Rule = Callable[[int, int], tuple[float, float]]


class Interpolation(IntEnum):
    """Numbered as in OpenCV, which is how PaddleDetection writes them."""

    NEAREST = 0
    LINEAR = 1
    CUBIC = 2
    AREA = 3
    LANCZOS4 = 4


@dataclass(frozen=True)
class Resize:
    """A fractional target gives the exact scale; only the number of pixels is rounded."""

    rule: Rule
    interpolation: Interpolation = Interpolation.LINEAR
    antialias: bool = False  # Pillow's filters instead of OpenCV's

    def size(self, width: int, height: int) -> tuple[int, int]:
        target_width, target_height = self.rule(width, height)
        return max(1, round(target_width)), max(1, round(target_height))


@dataclass(frozen=True)
class Pad:
    rule: Rule
    fill: tuple[float, ...] | None = (0,)  # None repeats the picture's edge
    centred: bool = False

    def size(self, width: int, height: int) -> tuple[int, int]:
        target_width, target_height = self.rule(width, height)
        return max(width, round(target_width)), max(height, round(target_height))


@dataclass(frozen=True)
class Crop:
    """Keeps the centre."""

    rule: Rule

    def size(self, width: int, height: int) -> tuple[int, int]:
        target_width, target_height = self.rule(width, height)
        return min(width, round(target_width)), min(height, round(target_height))


@dataclass(frozen=True)
class Warp:
    """CenterNet's input: the picture centred on black, scaled until its long side is the canvas's width if `scaled`."""

    rule: Callable[[int, int], tuple[int, int]]
    scaled: bool

    def size(self, width: int, height: int) -> tuple[int, int]:
        return self.rule(width, height)


Step = Resize | Pad | Crop | Warp
Geometry = tuple[Sequence[Step], Sequence[Step]]
"""The steps before normalising, and those after."""


def exactly(width: int, height: int) -> Callable[[int, int], tuple[int, int]]:
    return lambda _width, _height: (width, height)


def scaled(scale: Callable[[int, int], float]) -> Rule:
    """Keeps the proportions. `scale` is given the short and the long side."""

    def rule(width: int, height: int) -> tuple[float, float]:
        factor = scale(min(width, height), max(width, height))
        return width * factor, height * factor

    return rule


def within(max_short: float, max_long: float) -> Rule:
    """As large as both limits allow."""
    return scaled(lambda short, long: min(max_short / short, max_long / long))


def long_side_between(low: float, high: float) -> Rule:
    return scaled(lambda _, long: min(max(long, low), high) / long)


def multiple_of(stride: int) -> Rule:
    return lambda width, height: (math.ceil(width / stride) * stride, math.ceil(height / stride) * stride)


def whole(rule: Rule, stride: int = 1) -> Rule:
    """Rounds a rule's target to whole pixels, and then up to a multiple of `stride`."""
    return lambda width, height: multiple_of(stride)(*Resize(rule).size(width, height))


def short_side(side: int, interpolation: Interpolation = Interpolation.LINEAR, antialias: bool = False) -> list[Step]:
    """A classifier's resize. It keeps only the centre afterwards, so a sliver loses its ends before it is enlarged."""
    trim = Crop(lambda width, height: (32 * height, 32 * width))
    return [trim, Resize(whole(within(side, math.inf)), interpolation, antialias)]


def letterbox(width: int, height: int, fill: int) -> tuple[Step, ...]:
    """As large as fits, in the centre."""

    def fitted(old_width: int, old_height: int) -> tuple[float, float]:
        scale = min(width / old_width, height / old_height)
        return old_width * scale, old_height * scale

    return Resize(whole(fitted), Interpolation.AREA), Pad(exactly(width, height), (fill,), centred=True)


def text_page(min_side: int, max_side: int) -> tuple[Step, ...]:
    """What a DB text detector needs: sides within the limits, at the nearest multiple of 32."""

    def rule(width: int, height: int) -> tuple[int, int]:
        growth, longest = max(1, min_side / min(width, height)), min(max_side, max(width, height, LONGEST_SIDE))
        width, height = int(width * growth), int(height * growth)
        shrinkage = min(1, longest / max(width, height))
        width, height = int(width * shrinkage), int(height * shrinkage)
        return max(32, round(width / 32) * 32), max(32, round(height / 32) * 32)

    return Pad(lambda width, height: (32, 32) if width + height < 64 else (0, 0)), Resize(rule)


def text_line(line_height: int, min_width: int, max_width: int) -> Resize:
    """A line at the recogniser's height. One narrower than `min_width` will be padded, so its width rounds up."""

    def rule(width: int, height: int) -> tuple[int, int]:
        exact = line_height * (width / height)
        return min(math.ceil(exact), max(min_width, int(exact)), max_width), line_height

    return Resize(rule)
