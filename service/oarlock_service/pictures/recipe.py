"""How one model's pictures become tensors."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import takewhile
from typing import Annotated, Literal

import numpy as np
from pydantic import AfterValidator, Field

from oarlock import ModelError
from oarlock.model import TensorSpec, edits
from oarlock_service.core.jobs import Tensors
from oarlock_service.keys import LISTED, LOWER_CASE, Fraction, Key, TargetSide
from oarlock_service.pictures import steps
from oarlock_service.pictures.findings import Array
from oarlock_service.pictures.opencv import cv2
from oarlock_service.pictures.preparing import Placement, apply_steps, are_bytes, normalise
from oarlock_service.pictures.steps import Crop, Geometry, Pad, Resize, Step

IMAGENET_MEAN, IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
_SIZE_INPUTS = ("im_shape", "scale_factor", "im_size")
_MIN_SIDE = 32  # the coarsest stride of most networks
_NUMBERS_PER_PIXEL = 2 * 3  # a step's input and output


def _one_or_three(numbers: tuple[float, ...]) -> tuple[float, ...]:
    if len(numbers) not in (1, 3):
        raise ValueError
    return numbers


_PER_CHANNEL = LISTED, AfterValidator(_one_or_three)
Mean = Annotated[tuple[Fraction, ...], *_PER_CHANNEL, Key("numbers from 0 to 1: one number, or three")]
Std = Annotated[
    tuple[Annotated[Fraction, Field(ge=1e-6)], ...],
    *_PER_CHANNEL,
    Key("numbers above 0, up to 1: one number, or three"),
]
Channels = Annotated[Literal["rgb", "bgr"], LOWER_CASE, Key("one of rgb, bgr")]


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """The model gets `steps`, then (pixel / 255 - mean) / std in the order of `channels`, then `final_steps`."""

    inputs: Sequence[TensorSpec]
    steps: tuple[Step, ...] = ()
    final_steps: tuple[Step, ...] = ()

    width: TargetSide = 0
    height: TargetSide = 0
    channels: Channels = "rgb"
    mean: Mean = IMAGENET_MEAN
    std: Std = IMAGENET_STD
    unfollowed: str = ""
    """What is wrong with the side-car's first step that had to be left out."""
    sends_bytes: bool = False
    """Whether the program has been edited by `taking_pixels`."""

    def geometry(self) -> Geometry:
        return self.steps, self.final_steps

    def taking_pixels(self) -> edits.TakePixels | None:
        """The edit with which the program normalises. None if a step needs the floats, as a resize of them does."""
        image, (_, padding) = picture_input(self.inputs), self._byte_steps()
        fills = {self._normalised_fill(step, is_final) for step, is_final in padding}
        if None in fills or len(fills) > 1:
            return None
        mean, std = (tuple(np.resize(each, self._channel_count()).tolist()) for each in (self.mean, self.std))
        fill = (fills.pop() if fills else None) or ()
        return edits.TakePixels(image.name, mean, std, self.channels == "bgr", _is_channels_last(image), fill)

    def prepare(self, pixels: Array) -> tuple[Tensors, Placement]:
        """All that the program may take. The caller picks what it does."""
        image, size = picture_input(self.inputs), (pixels.shape[1], pixels.shape[0])
        feeds, placement = (self._as_bytes if self.sends_bytes else self._as_floats)(
            image, pixels, Placement(size, size)
        )
        sizes = {
            "im_shape": placement.extent[::-1],
            "scale_factor": placement.scale[::-1],
            "im_size": size[::-1],
        }
        feeds |= {each.name: np.array(sizes[each.name], each.dtype) for each in self.inputs if each is not image}
        return {name: np.ascontiguousarray(tensor)[None] for name, tensor in feeds.items()}, placement

    def bytes_to_prepare(self, width: int, height: int) -> int:
        """By the largest array that the steps make. One that keeps the size makes none, and a crop is a view."""
        before, after = self.geometry()
        listed = *before, *after
        original, *sizes = _sizes(listed, width, height)
        made = [new for step, new in zip(listed, sizes, strict=True) if new != original and not isinstance(step, Crop)]
        element = 1 if self.sends_bytes else 4
        return _NUMBERS_PER_PIXEL * element * max(map(math.prod, [*made, [original, *sizes][-1]]))

    def _as_floats(self, image: TensorSpec, pixels: Array, placement: Placement) -> tuple[Tensors, Placement]:
        before, after = self.geometry()
        pixels, placement = apply_steps(before, pixels, placement)
        pixels, placement = apply_steps(after, self._normalised(pixels), placement)
        pixels = pixels if _is_channels_last(image) else pixels.transpose(2, 0, 1)
        return {image.name: pixels.astype(image.dtype, copy=False)}, placement

    def _as_bytes(self, image: TensorSpec, pixels: Array, placement: Placement) -> tuple[Tensors, Placement]:
        listed, padding = self._byte_steps()
        pixels, unpadded = apply_steps(listed, pixels, placement)
        if self._channel_count() == 1:
            pixels = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)[..., None]
        blank = [replace(step, fill=(0,)) for step, _ in padding if isinstance(step, Pad)]
        pixels, placement = apply_steps(blank, pixels, unpadded)
        corner = np.subtract(placement.offset, unpadded.offset).round()
        return {image.name: pixels, "window": np.array([*corner, *corner + unpadded.canvas], np.int32)}, placement

    def _byte_steps(self) -> tuple[list[Step], list[tuple[Step, bool]]]:
        """The first steps, which give the same on bytes, and the rest, each with whether it follows normalising."""
        before, after = self.geometry()
        listed = [(step, False) for step in before] + [(step, True) for step in after]
        count = len(list(takewhile(lambda pair: _works_on_bytes(*pair), listed)))
        return [step for step, _ in listed[:count]], listed[count:]

    def _normalised_fill(self, step: Step, is_final: bool) -> tuple[float, ...] | None:
        if not isinstance(step, Pad) or step.fill is None:
            return None
        colour = np.resize(np.array(step.fill, np.float32), (1, 1, 3))
        return tuple((colour if is_final else self._normalised(colour))[0, 0, : self._channel_count()].tolist())

    def _normalised(self, pixels: Array) -> Array:
        return normalise(pixels, "grey" if self._channel_count() == 1 else self.channels, self.mean, self.std)

    def _channel_count(self) -> int:
        return 1 if picture_shape(picture_input(self.inputs))[0] == 1 else 3


def _works_on_bytes(step: Step, is_final: bool) -> bool:
    if isinstance(step, Pad):
        return step.fill is None or (not is_final and are_bytes(step.fill))
    return isinstance(step, Crop) or not is_final


def shrunk(listed: Sequence[Step], max_side: int) -> Sequence[Step]:
    """The steps, after one that brings a larger picture down to `max_side`, if that is set."""
    if not max_side:
        return listed
    return Resize(steps.whole(steps.long_side_between(1, max_side)), steps.Interpolation.AREA), *listed


def without_slivers(before: Sequence[Step], after: Sequence[Step]) -> Geometry:
    """Where no step widens a picture of one pixel, a last one does."""
    if min(_sizes((*before, *after), 1, 100 * _MIN_SIDE)[-1]) > 1:
        return before, after
    return before, (*after, Pad(steps.exactly(_MIN_SIDE, _MIN_SIDE), fill=None))


def picture_input(inputs: Sequence[TensorSpec]) -> TensorSpec:
    others = [tensor for tensor in inputs if tensor.name not in _SIZE_INPUTS]
    if len(others) != 1 or len(others[0].shape) != 4 or picture_shape(others[0])[0] not in (-1, 1, 3):
        found = ", ".join(f"{tensor.name} {list(tensor.shape)}" for tensor in inputs)
        raise ModelError(
            f"a picture fills one input of 4 axes with 1 or 3 channels, and any of {', '.join(_SIZE_INPUTS)}; "
            f"this model takes {found}"
        )
    return others[0]


def picture_shape(tensor: TensorSpec) -> tuple[int, ...]:
    """Channels, height and width as the program declares them; -1 where it leaves one open."""
    return (tensor.shape[3], *tensor.shape[1:3]) if _is_channels_last(tensor) else tensor.shape[1:]


def _is_channels_last(tensor: TensorSpec) -> bool:
    return tensor.shape[3] in (1, 3) and tensor.shape[1] not in (1, 3)


def _sizes(listed: Sequence[Step], width: int, height: int) -> list[tuple[int, int]]:
    sizes = [(width, height)]
    for step in listed:
        sizes.append(step.size(*sizes[-1]))
    return sizes
