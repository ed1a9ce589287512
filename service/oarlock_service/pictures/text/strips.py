"""From a line's outline to its pixels, straight and upright."""

import math
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import numpy as np

from oarlock_service.pictures.findings import Array
from oarlock_service.pictures.opencv import cv2
from oarlock_service.pictures.text.legibility import ground_colour

_STRAIGHT = 0.7  # the share of its rectangle that a straight line's outline fills at least, as in PaddleX
_TILTED = 0.15  # a slope
_RUNGS = 32  # across a curved line


@dataclass(frozen=True)
class Strip:
    """A band of a picture: its two edges, as points at equal steps in the direction of reading."""

    top: Array
    bottom: Array

    @classmethod
    def of(cls, outline: Array) -> "Strip":
        """Read from the left."""
        corners, _ = rectangle(outline)
        if len(outline) > 4 and cv2.contourArea(outline.astype(np.float32)) < _STRAIGHT * cv2.contourArea(corners):
            return _bent(outline.astype(np.float64))
        return cls(corners[[0, 1]], corners[[3, 2]])

    @classmethod
    def whole(cls, pixels: Array) -> "Strip":
        height, width = pixels.shape[:2]
        return cls(np.array([(0, 0), (width, 0)]), np.array([(0, height), (width, height)]))

    @cached_property
    def size(self) -> tuple[int, int]:
        width = np.hypot(*np.diff(self.top + self.bottom, axis=0).T).sum() / 2
        return max(1, int(width + 1e-3)), max(1, int(math.dist(self.top[0], self.bottom[0]) + 1e-3))

    @property
    def aspect(self) -> float:
        return self.size[0] / self.size[1]

    @property
    def corners(self) -> Array:
        """Clockwise from the text's own top left."""
        return np.array([self.top[0], self.top[-1], self.bottom[-1], self.bottom[0]])

    @property
    def is_tilted(self) -> bool:
        across, down = np.abs(self.top[-1] - self.top[0])
        return bool(min(across, down) > _TILTED * max(across, down))

    def boxed(self) -> "Strip":
        """The level rectangle around it."""
        (left, top), (right, bottom) = self.corners.min(axis=0), self.corners.max(axis=0)
        return Strip(np.array([(left, top), (right, top)]), np.array([(left, bottom), (right, bottom)]))

    def turned(self, turns: int) -> "Strip":
        """Its pixels come as `np.rot90` would turn them. A curved strip can only be flipped."""
        if turns % 4 >= 2:
            return Strip(self.bottom[::-1], self.top[::-1]).turned(turns % 2)
        return Strip(self.corners[[1, 2]], self.corners[[0, 3]]) if turns % 2 and len(self.top) == 2 else self

    def part(self, start: float, end: float) -> "Strip":
        """Between two fractions of its length."""
        places = np.linspace(start, end, len(self.top))
        return Strip(_along(self.top, places), _along(self.bottom, places))

    def cut(self, pixels: Array) -> Array:
        """What lies outside the picture gets the colour of the line's ground."""
        points, last = np.concatenate([self.top, self.bottom]), np.array(pixels.shape[1::-1]) - 1
        (left, top), (right, bottom) = np.array([points.min(axis=0) - 2, points.max(axis=0) + 2], int).clip(0, last)
        window = pixels[top : bottom + 1, left : right + 1]
        is_inside = points.min() >= 0 and (points <= last + 1).all()
        border = (cv2.BORDER_REPLICATE, 0) if is_inside else (cv2.BORDER_CONSTANT, ground_colour(window).tolist())
        # Outlines count from a pixel's corner, and OpenCV from its centre.
        upper, lower = (edge - (left + 0.5, top + 0.5) for edge in (self.top, self.bottom))
        width, height = self.size
        if len(upper) == 2:
            right, down = (upper[1] - upper[0]) / width, (lower[0] - upper[0]) / height
            transform = np.column_stack([right, down, upper[0] + np.sign(right + down) / 2])
            return cv2.warpAffine(window, transform, self.size, None, cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP, *border)
        upper, lower = (_along(edge, (np.arange(width) + 0.5) / width).astype(np.float32) for edge in (upper, lower))
        places = upper + (np.arange(height, dtype=np.float32)[:, None, None] + 0.5) / height * (lower - upper)
        return cv2.remap(window, places[..., 0], places[..., 1], cv2.INTER_CUBIC, None, *border)


def rectangle(points: Array) -> tuple[Array, float]:
    """The smallest rectangle around the points, clockwise from its top left corner, and its shorter side."""
    fitted = cv2.minAreaRect(points.astype(np.float32))
    corners = sorted(cv2.boxPoints(fitted).tolist(), key=lambda corner: corner[0])
    (top_left, bottom_left), (top_right, bottom_right) = (
        sorted(side, key=lambda corner: corner[1]) for side in (corners[:2], corners[2:])
    )
    return np.array([top_left, top_right, bottom_right, bottom_left], np.float32), min(fitted[1])


def _along(points: Array, places: Array) -> Array:
    """At fractions of the way through the points, whatever their distances."""
    steps = np.linspace(0, 1, len(points))
    return np.stack([np.interp(places, steps, axis) for axis in points.T], axis=-1)


def _evenly(points: Array, count: int) -> Array:
    distances = np.cumsum([0, *np.hypot(*np.diff(points, axis=0).T)])
    return np.stack([np.interp(np.linspace(0, distances[-1], count), distances, axis) for axis in points.T], axis=-1)


def _bent(outline: Array) -> Strip:
    """The line's ends are the two points at which its outline folds onto itself best."""
    ring = _evenly(np.concatenate([outline, outline[:1]]), 257)
    ends = np.array([(a, b) for a, b in combinations(np.arange(0, 1, 1 / 96), 2) if 0.3 < b - a < 0.7])
    first, second, steps = ends[:, :1], ends[:, 1:], np.linspace(0, 1, _RUNGS)
    one = _along(ring, first + steps * (second - first))
    other = _along(ring, (first - steps * (1 - second + first)) % 1)
    best = np.square(one - other).sum(axis=(1, 2)).argmin()
    middle = _evenly((one[best] + other[best]) / 2, _RUNGS)
    # A polynomial keeps the bend, and loses the outline's dents.
    middle = _evenly(
        np.polynomial.polynomial.polyval(steps, np.polynomial.polynomial.polyfit(steps, middle, 5)).T, _RUNGS
    )
    if middle[_RUNGS // 2, 0] < middle[_RUNGS // 2 - 1, 0]:
        middle = middle[::-1]
    forward = np.gradient(middle, axis=0)
    up = forward[:, ::-1] * (1, -1) / np.hypot(*forward.T).clip(1e-6)[:, None]
    length = np.hypot(*np.diff(middle, axis=0).T).sum()
    half_height = 0.55 * cv2.contourArea(outline.astype(np.float32)) / max(length, 1)
    return Strip(middle + half_height * up, middle - half_height * up)
