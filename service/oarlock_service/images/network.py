"""A model as the tasks see it: pixels in, outputs back, and a way from the model's coordinates to the picture's."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from oarlock_service.images.decode import Reserve
from oarlock_service.images.recipes import Recipe, Tensor, is_channels_last, picture_input, picture_shape, steps
from oarlock_service.images.recipes.steps import Crop, Pad, Resize, Step, Warp
from oarlock_service.trace import Trace

# Requests already run side by side, and OpenCV's own pool would fight the kernels' for the cores.
cv2.setNumThreads(0)

Array = NDArray[Any]
Run = Callable[[dict[str, Array]], Mapping[str, Array]]

_MAX_LINE_WIDTH = 3200
_MIN_SIDE = 32  # the coarsest stride of most networks
_BYTES_PER_PIXEL = 2 * 3 * 4  # a step's input and output, in float32
_PILLOW_FILTERS = (Image.Resampling[name] for name in ("NEAREST", "BILINEAR", "BICUBIC", "BOX", "LANCZOS"))
_ANTIALIASED = dict(zip(steps.Interpolation, _PILLOW_FILTERS, strict=True))


@dataclass(frozen=True)
class Placement:
    """Where the picture lies in the model's input: input = picture * scale + offset. Pairs are x, y."""

    picture: tuple[int, int]
    canvas: tuple[int, int]
    scale: tuple[float, float] = (1, 1)
    offset: tuple[float, float] = (0, 0)

    def then(self, canvas: tuple[int, int], scale: Sequence[float], offset: Sequence[float]) -> "Placement":
        return replace(
            self,
            canvas=canvas,
            scale=(self.scale[0] * scale[0], self.scale[1] * scale[1]),
            offset=(self.offset[0] * scale[0] + offset[0], self.offset[1] * scale[1] + offset[1]),
        )

    def onto(self, output: Array) -> "Placement":
        """The same for a map that covers the input at another resolution."""
        height, width = output.shape[-2:]
        return self.then((width, height), (width / self.canvas[0], height / self.canvas[1]), (0, 0))

    def to_picture(self, points: Array) -> Array:
        return np.asarray((points - np.array(self.offset)) / self.scale)

    @property
    def extent(self) -> tuple[int, int]:
        """The picture's size on the canvas."""
        return max(1, round(self.picture[0] * self.scale[0])), max(1, round(self.picture[1] * self.scale[1]))


@dataclass(frozen=True)
class Network:
    """One request's use of one model."""

    recipe: Recipe
    inputs: Sequence[Tensor]
    run: Run
    reserve: Reserve
    trace: Trace

    def __call__(self, pixels: Array) -> tuple[list[Array], Placement]:
        before, after = self._steps()
        with self.reserve(_BYTES_PER_PIXEL * _most_pixels((*before, *after), pixels.shape[1], pixels.shape[0])):
            with self.trace.stage("preprocess"):
                feeds, placement = self.prepare(pixels)
            return list(self.run(feeds).values()), placement

    def prepare(self, pixels: Array) -> tuple[dict[str, Array], Placement]:
        image = picture_input(self.inputs)
        size = pixels.shape[1], pixels.shape[0]
        before, after = self._steps()
        pixels, placement = _apply(before, pixels, Placement(size, size))
        pixels = _normalise(pixels, self.recipe, grey=picture_shape(image)[0] == 1)
        pixels, placement = _apply(after, pixels, placement)
        values = {
            image.name: pixels if is_channels_last(image) else pixels.transpose(2, 0, 1),
            "im_shape": placement.extent[::-1],
            "scale_factor": placement.scale[::-1],
            "im_size": size[::-1],
        }
        feeds = {tensor.name: np.ascontiguousarray(values[tensor.name], tensor.dtype)[None] for tensor in self.inputs}
        return feeds, placement

    def _steps(self) -> tuple[Sequence[Step], Sequence[Step]]:
        """The steps before normalising, and those after."""
        recipe = self.recipe
        before, after = recipe.steps, recipe.final_steps
        if recipe.task == "text-recognition":
            fixed = picture_shape(picture_input(self.inputs))[2] == recipe.line_width
            line = steps.text_line(
                recipe.line_height, recipe.line_width, recipe.line_width if fixed else _MAX_LINE_WIDTH
            )
            return [line], [Pad(steps.exactly(recipe.line_width, recipe.line_height))]
        if recipe.task == "text-detection" and recipe.max_side:
            return steps.text_page(recipe.min_side, recipe.max_side), after
        if recipe.max_side:
            before = (
                Resize(steps.whole(steps.long_side_between(1, recipe.max_side)), steps.Interpolation.AREA),
                *before,
            )
        if recipe.task != "classification" and min(_final_size((*before, *after), 1, _MAX_LINE_WIDTH)) == 1:
            after = (*after, Pad(steps.exactly(_MIN_SIDE, _MIN_SIDE), fill=None))  # no step widens a sliver
        return before, after


def _sizes(listed: Sequence[Step], width: int, height: int) -> list[tuple[int, int]]:
    sizes = [(width, height)]
    for step in listed:
        sizes.append(step.size(*sizes[-1]))
    return sizes


def _final_size(listed: Sequence[Step], width: int, height: int) -> tuple[int, int]:
    return _sizes(listed, width, height)[-1]


def _most_pixels(listed: Sequence[Step], width: int, height: int) -> int:
    """The largest array that the steps make. One that keeps the picture's size makes none, and a crop is a view."""
    sizes = _sizes(listed, width, height)
    made = [
        size for step, size in zip(listed, sizes[1:], strict=True) if size != sizes[0] and not isinstance(step, Crop)
    ]
    return max(map(math.prod, [*made, sizes[-1]]))


def _apply(listed: Sequence[Step], pixels: Array, placement: Placement) -> tuple[Array, Placement]:
    for step in listed:
        height, width, channels = pixels.shape
        size = new_width, new_height = step.size(width, height)
        if size == (width, height) and not isinstance(step, Warp):
            continue
        scale, offset = (1.0, 1.0), (0.0, 0.0)
        match step:
            case Resize():
                target = step.rule(width, height)
                scale = max(1, target[0]) / width, max(1, target[1]) / height
                pixels = _resize(pixels, step, size, scale)
            case Pad(fill=None):
                pixels = np.pad(pixels, [(0, new_height - height), (0, new_width - width), (0, 0)], "edge")
            case Pad(fill=tuple(fill)):
                offset = left, top = ((new_width - width) // 2, (new_height - height) // 2) if step.centred else (0, 0)
                padded = _planar(new_height, new_width, channels)
                padded[...] = fill[:channels]
                padded[top : top + height, left : left + width] = pixels
                pixels = padded
            case Crop():
                left, top = (width - new_width) // 2, (height - new_height) // 2
                pixels, offset = pixels[top : top + new_height, left : left + new_width], (-left, -top)
            case Warp():
                factor = new_width / max(width, height) if step.scaled else 1
                centre = (width / 2, height / 2) if step.scaled else (width // 2, height // 2)
                scale, offset = (
                    (factor, factor),
                    (new_width / 2 - factor * centre[0], new_height / 2 - factor * centre[1]),
                )
                pixels = cv2.warpAffine(pixels, np.array([[factor, 0, offset[0]], [0, factor, offset[1]]]), size)
        pixels = np.atleast_3d(pixels)  # OpenCV drops the axis of a single channel
        placement = placement.then(size, scale, offset)
    return pixels, placement


def _resize(pixels: Array, step: Resize, size: tuple[int, int], scale: tuple[float, float]) -> Array:
    if step.antialias and pixels.dtype == np.uint8:
        return np.asarray(Image.fromarray(pixels).resize(size, _ANTIALIASED[step.interpolation]))
    return cv2.resize(pixels, None, fx=scale[0], fy=scale[1], interpolation=int(step.interpolation))


def _planar(height: int, width: int, channels: int) -> Array:
    """Indexed like a picture but stored channel by channel, so that it becomes the model's input without a copy."""
    return np.empty((channels, height, width), np.float32).transpose(1, 2, 0)


def _normalise(pixels: Array, recipe: Recipe, grey: bool) -> Array:
    planes = [cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)] if grey else list(cv2.split(pixels))
    if recipe.channels == "bgr":
        planes.reverse()
    result = _planar(pixels.shape[0], pixels.shape[1], len(planes))
    for channel, plane in enumerate(planes):
        mean, std = recipe.mean[channel % len(recipe.mean)], recipe.std[channel % len(recipe.std)]
        target = np.multiply(plane, np.float32(1 / (255 * std)), out=result[..., channel])
        target -= np.float32(mean / std)
    return result
