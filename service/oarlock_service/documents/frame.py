"""The turn that makes a page upright and level. Layout is worked out there, and reported in the pixels as they came."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from oarlock_service.pictures.cells import Box
from oarlock_service.pictures.findings import Array, box_around
from oarlock_service.pictures.opencv import cv2

_LEAST_SKEW = math.radians(0.2)


@dataclass(frozen=True)
class Frame:
    given: tuple[int, int]
    """The size of the pixels as they came."""
    turns: int = 0
    """As for `np.rot90`."""
    skew: float = 0

    @classmethod
    def of(cls, size: tuple[int, int], lines: Sequence[Array], turns: int | None = None) -> "Frame":
        """By the lines' corners, of which the long lines show the direction best."""
        if not lines:
            return cls(size, turns or 0)
        edges = np.array([corners[1] - corners[0] for corners in lines], float)
        quarters, weights = np.arctan2(edges[:, 1], edges[:, 0]) / (math.pi / 2), np.hypot(*edges.T) + 1
        if turns is None:
            turns = int(np.bincount(quarters.round().astype(int) % 4, weights).argmax())
        skew = math.pi / 2 * np.quantile(quarters - quarters.round(), 0.5, weights=weights, method="inverted_cdf")
        return cls(size, turns, float(skew) if abs(skew) >= _LEAST_SKEW else 0)

    @property
    def size(self) -> tuple[int, int]:
        return (self.given[1], self.given[0]) if self.turns % 2 else self.given

    @property
    def is_turned(self) -> bool:
        return bool(self.turns or self.skew)

    @cached_property
    def _rotation(self) -> Array:
        angle = self.turns * math.pi / 2 + self.skew
        return np.array([[math.cos(angle), math.sin(angle)], [-math.sin(angle), math.cos(angle)]]).round(12)

    def level_box(self, corners: Array) -> Box:
        points = (corners - np.divide(self.given, 2)) @ self._rotation.T + np.divide(self.size, 2)
        left, top, right, bottom = box_around(points)
        return Box(left, top, max(right, left + 1), max(bottom, top + 1))

    def given_box(self, box: Box) -> Box:
        corners = np.array([(x, y) for x in (box.left, box.right) for y in (box.top, box.bottom)])
        points = (corners - np.divide(self.size, 2)) @ self._rotation + np.divide(self.given, 2)
        return Box(*box_around(points.clip(0, self.given).round(1)))

    def level_pixels(self, pixels: Array) -> Array:
        shift = (np.array(self.size) - 1) / 2 - self._rotation @ (np.array(self.given) - 1) / 2
        return cv2.warpAffine(
            pixels, np.column_stack([self._rotation, shift]), self.size, borderMode=cv2.BORDER_REPLICATE
        )
