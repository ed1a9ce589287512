"""From a text detector's map to the outlines of lines, by differentiable binarisation (DB).

The network marks only the core of a line, which is then widened.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyclipper  # type: ignore[import-untyped]

from oarlock.model import edits
from oarlock_service.pictures.findings import Array
from oarlock_service.pictures.opencv import cv2
from oarlock_service.pictures.preparing import Placement
from oarlock_service.pictures.text.strips import Strip, rectangle

# In the map's pixels.
_THINNEST_CORE = 3
_THINNEST_LINE = 5


@dataclass(frozen=True)
class Region:
    outline: Array
    """In whole pixels of the picture. It may reach into the margin around that."""
    polygon: Array
    """The outline, within the picture. A rectangle runs clockwise from its top left corner."""
    score: float
    strip: Strip


@dataclass(frozen=True, kw_only=True)
class Binarisation:
    pixel_threshold: float
    threshold: float
    unclip_ratio: float
    dilate: bool = False
    score_by_outline: bool = False  # instead of by the rectangle around it
    curved: bool = False  # outlines of any number of corners, instead of rectangles

    def contours(self, levels: Array) -> Sequence[Array]:
        is_text: Array = (levels > 0).view(np.uint8)
        if self.dilate:
            is_text = cv2.dilate(is_text, np.ones((2, 2), np.uint8))
        return cv2.findContours(is_text, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)[0]

    def region(self, levels: Array, placement: Placement, has_margin: bool, contour: Array) -> Region | None:
        """None for a speck, or for a score under the threshold."""
        if (core := self._core(contour)) is None:
            return None
        level = _mean_inside(levels, contour[:, 0] if self.score_by_outline and not self.curved else core)
        score = edits.probability_of(level, self.pixel_threshold)
        if score < self.threshold or (widened := self._widened(core)) is None:
            return None
        outline = placement.to_picture(widened).round().astype(np.int32)
        polygon = outline.clip(0, placement.picture).astype(np.int32)
        outline = outline if has_margin else polygon
        return Region(outline, polygon, score, Strip.of(outline)) if np.ptp(polygon, axis=0).all() else None

    def _core(self, contour: Array) -> Array | None:
        if self.curved:
            outline = cv2.approxPolyDP(contour, 0.002 * cv2.arcLength(contour, True), True)[:, 0]
            return outline if len(outline) >= 4 else None
        corners, thickness = rectangle(contour)
        return corners if thickness >= _THINNEST_CORE else None

    def _widened(self, core: Array) -> Array | None:
        offset = pyclipper.PyclipperOffset()
        offset.AddPath(core.astype(np.int32).tolist(), pyclipper.JT_ROUND, pyclipper.ET_CLOSEDPOLYGON)
        paths = offset.Execute(cv2.contourArea(core) * self.unclip_ratio / cv2.arcLength(core, True))
        if not paths:
            return None
        outline = np.array(paths[0], np.int32)
        corners, thickness = rectangle(outline)
        if thickness < _THINNEST_LINE:
            return None
        return outline if self.curved else corners


def with_large_print(regions: list[Region], large: list[Region], overview: Placement) -> list[Region]:
    """The detector breaks very large print into fragments. Lines that it found in an overview take their place."""
    if not large:
        return regions
    owners = np.full(overview.canvas[::-1], -1, np.int32)
    for number, region in enumerate(large):
        cv2.fillPoly(owners, [overview.to_canvas(region.outline).astype(np.int32)], number)
    owner_of, covered = [], np.zeros(len(large))
    for region in regions:
        x, y = overview.to_canvas(region.polygon.mean(axis=0)).astype(int)
        owner, (thickness, length) = int(owners[y, x]), sorted(region.strip.size)
        if owner >= 0:
            covered[owner] += length / max(large[owner].strip.size)
        is_small_print = 4 * thickness < min(large[owner].strip.size) and length > 3 * thickness
        owner_of.append(-1 if is_small_print else owner)
    # From afar, a paragraph may look like one line.
    lines = set(np.flatnonzero(covered < 1.5).tolist())
    kept = [region for region, owner in zip(regions, owner_of, strict=True) if owner not in lines]
    return kept + [large[number] for number in sorted(lines)]


def _mean_inside(levels: Array, polygon: Array) -> float:
    last = np.array(levels.shape[::-1]) - 1
    left, top = np.floor(polygon.min(axis=0)).clip(0, last).astype(int)
    right, bottom = np.ceil(polygon.max(axis=0)).clip(0, last).astype(int)
    window = levels[top : bottom + 1, left : right + 1]
    if len(polygon) == 4 and window.size > 16 * cv2.contourArea(polygon):  # A long slanting line fills little of it.
        strip = Strip.of(polygon)
        along, across = (np.linspace(0, 1, count)[:, None] for count in strip.size)
        places = strip.top[0] + along[:, None] * np.diff(strip.top, axis=0) + across * (strip.bottom[0] - strip.top[0])
        columns, rows = places.round().astype(int).clip(0, last).T
        return float(levels[rows, columns].mean())
    inside = np.zeros(window.shape, np.uint8)
    cv2.fillPoly(inside, [(polygon - (left, top)).astype(np.int32)], 1)
    return cv2.mean(window, inside)[0]
