"""Steps applied to pixels, and the way back from the model's coordinates to the picture's."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from PIL import Image

from oarlock_service.pictures import steps
from oarlock_service.pictures.findings import Array
from oarlock_service.pictures.opencv import cv2
from oarlock_service.pictures.steps import Crop, Pad, Resize, Step, Warp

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

    def to_canvas(self, points: Array) -> Array:
        return np.asarray(points * np.array(self.scale) + self.offset)

    def without_padding(self, planes: Array) -> Array:
        (left, top), (width, height) = map(round, self.offset), self.extent
        return planes[..., top : top + height, left : left + width]

    @property
    def extent(self) -> tuple[int, int]:
        """The picture's size on the canvas."""
        return max(1, round(self.picture[0] * self.scale[0])), max(1, round(self.picture[1] * self.scale[1]))


def apply_steps(listed: Sequence[Step], pixels: Array, placement: Placement) -> tuple[Array, Placement]:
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
                stays_bytes = pixels.dtype == np.uint8 and are_bytes(fill)
                shape = new_height, new_width, channels
                padded = np.empty(shape, np.uint8) if stays_bytes else _planar(*shape)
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


def are_bytes(numbers: Sequence[float]) -> bool:
    return all(number in range(256) for number in numbers)


def _resize(pixels: Array, step: Resize, size: tuple[int, int], scale: tuple[float, float]) -> Array:
    if step.antialias and pixels.dtype == np.uint8:
        return np.asarray(Image.fromarray(pixels).resize(size, _ANTIALIASED[step.interpolation]))
    return cv2.resize(pixels, None, fx=scale[0], fy=scale[1], interpolation=int(step.interpolation))


def _planar(height: int, width: int, channels: int) -> Array:
    """Indexed like a picture but stored channel by channel, so that it becomes the model's input without a copy."""
    return np.empty((channels, height, width), np.float32).transpose(1, 2, 0)


def normalise(pixels: Array, channels: str, means: Sequence[float], stds: Sequence[float]) -> Array:
    planes = [cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)] if channels == "grey" else list(cv2.split(pixels))
    if channels == "bgr":
        planes.reverse()
    result = _planar(pixels.shape[0], pixels.shape[1], len(planes))
    for channel, plane in enumerate(planes):
        mean, std = means[channel % len(means)], stds[channel % len(stds)]
        target = np.multiply(plane, np.float32(1 / (255 * std)), out=result[..., channel])
        target -= np.float32(mean / std)
    return result
