"""Pictures of coloured shapes, with the truth about them. Needs only NumPy and Pillow."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw

LABELS = ("circle", "square", "triangle")
SMALLEST, LARGEST = 20, 128  # the diameter of the circle around a shape, in pixels
MIN_CONTRAST = 60  # of 255, in at least one channel, between a shape and all that it covers
MIN_OVERLAP = 0.5  # the intersection over union from which a detection counts

Box = tuple[float, float, float, float]
Colour = tuple[int, ...]


class Shape(NamedTuple):
    class_id: int
    box: Box  # x1, y1, x2, y2


def draw(rng: np.random.Generator, height: int, width: int) -> tuple[Image.Image, list[Shape]]:
    """Draw a few shapes that do not touch, on a flat or shaded background that may have lines and noise."""
    picture = _background(rng, height, width)
    shapes: list[Shape] = []
    taken = np.zeros((height, width), bool)
    for _ in range(rng.integers(1, 8) if min(height, width) >= SMALLEST else 0):
        size = round(np.exp(rng.uniform(np.log(SMALLEST), np.log(min(LARGEST, height, width)))))
        x, y = int(rng.integers(width - size + 1)), int(rng.integers(height - size + 1))
        colour = _colour(rng)
        covered = np.asarray(picture.crop((x, y, x + size, y + size)), np.int16)
        if taken[y : y + size, x : x + size].any() or np.abs(covered - colour).max(-1).min() < MIN_CONTRAST:
            continue
        taken[y : y + size, x : x + size] = True
        degrees = rng.uniform(0, 360) if rng.random() < 0.7 else 0
        label = LABELS[rng.integers(len(LABELS))]
        shapes.append(paint(picture, label, (x, y), size, colour, degrees, oversample=int(rng.choice([1, 3]))))
    if rng.random() < 0.5:
        noise = rng.standard_normal((height, width, 3), np.float32) * rng.uniform(0, 12)
        picture = Image.fromarray((np.asarray(picture) + noise).clip(0, 255).astype(np.uint8))
    return picture, shapes


def paint(
    picture: Image.Image,
    label: str,
    corner: tuple[int, int],
    size: int,
    colour: Colour,
    degrees: float = 0,
    oversample: int = 1,
) -> Shape:
    """Paint one shape inside the square of side `size` at `corner`. Oversampling smooths its edges."""
    side = size * oversample
    mask = Image.new("L", (side, side))
    if label == "circle":
        ImageDraw.Draw(mask).ellipse((0, 0, side - 1, side - 1), fill=255)
    else:
        corners = 4 if label == "square" else 3
        ImageDraw.Draw(mask).regular_polygon((side / 2, side / 2, side / 2), corners, degrees, fill=255)
    mask = mask.reduce(oversample)
    picture.paste(colour, corner, mask)
    x1, y1, x2, y2 = np.add(mask.getbbox(), corner * 2).tolist()
    return Shape(LABELS.index(label), (x1, y1, x2, y2))


def as_input(pictures: Iterable[Image.Image]) -> np.ndarray:
    """The detector's input for pictures of one size: [N, 3, H, W], RGB in 0..1."""
    return np.ascontiguousarray(np.stack(list(pictures)).transpose(0, 3, 1, 2), np.float32) / 255


def count_found(shapes: list[Shape], rows: np.ndarray) -> int:
    """How many shapes have a detection of their class in their place. Rows are class, score, x1, y1, x2, y2."""
    return sum(
        any(row[0] == shape.class_id and _overlap(shape.box, row[2:]) > MIN_OVERLAP for row in rows) for shape in shapes
    )


def _overlap(a: Box, b: Box) -> float:
    shared = max(0, min(a[2], b[2]) - max(a[0], b[0])) * max(0, min(a[3], b[3]) - max(a[1], b[1]))
    return shared / ((a[2] - a[0]) * (a[3] - a[1]) + (b[2] - b[0]) * (b[3] - b[1]) - shared)


def _colour(rng: np.random.Generator) -> Colour:
    # People who try the demo draw in pure colours, which a uniform choice would hardly ever give.
    return tuple((rng.integers(0, 256, 3) if rng.random() < 0.8 else rng.integers(0, 2, 3) * 255).tolist())


def _background(rng: np.random.Generator, height: int, width: int) -> Image.Image:
    spacing = rng.integers(24, 160)
    shades = rng.normal(_colour(rng), rng.choice([0, 15, 40]), (height // spacing + 2, width // spacing + 2, 3))
    picture = Image.fromarray(shades.clip(0, 255).astype(np.uint8)).resize((width, height), Image.Resampling.BICUBIC)
    for _ in range(rng.choice([0, 0, 1, 3])):
        ends = (rng.uniform(-0.2, 1.2, (2, 2)) * (width, height)).ravel().tolist()
        ImageDraw.Draw(picture).line(ends, _colour(rng), int(rng.integers(1, 4)))
    return picture
