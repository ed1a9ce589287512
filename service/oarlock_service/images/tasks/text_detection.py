"""Text detection by differentiable binarisation (DB): from a map of probabilities to the outlines of lines."""

import math
from dataclasses import dataclass

import cv2
import numpy as np
import pyclipper  # type: ignore[import-untyped]

from oarlock_service.images.network import Array, Network
from oarlock_service.images.recipes import Recipe
from oarlock_service.images.tasks.results import Result, as_score, outlined, unexpected

# In the map's pixels. The network marks only the core of a line, which is then widened.
_THINNEST_CORE = 3
_THINNEST_LINE = 5


@dataclass(frozen=True)
class Line:
    polygon: Array  # whole pixels of the picture; a rectangle runs clockwise from its top left corner
    score: float


def detect_text(network: Network, pixels: Array, threshold: float) -> list[Result]:
    lines = find_lines(network, pixels, threshold)
    order = reading_order([line.polygon for line in lines])
    return [{"score": as_score(lines[index].score), **outlined(lines[index].polygon)} for index in order]


def find_lines(network: Network, pixels: Array, threshold: float) -> list[Line]:
    recipe = network.recipe
    outputs, placement = network(pixels)
    if outputs[0].ndim != 4:
        raise unexpected(outputs, "a map of text probabilities")
    probability = outputs[0][0, 0].astype(np.float32, copy=False)
    placement = placement.onto(probability)
    is_text: Array = (probability > recipe.pixel_threshold).view(np.uint8)
    if recipe.dilate:
        is_text = cv2.dilate(is_text, np.ones((2, 2), np.uint8))
    contours, _ = cv2.findContours(is_text, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
    # Specks go before candidates are counted, or the dust on a scan would crowd out its text.
    cores = [(contour, core) for contour in contours if (core := _core(contour, recipe)) is not None]

    lines = []
    for contour, core in cores[: recipe.max_candidates]:
        score = _mean_inside(probability, contour[:, 0] if recipe.score_by_outline and not recipe.curved else core)
        if score >= threshold and (outline := _widened(core, recipe)) is not None:
            polygon = placement.to_picture(outline).round().clip(0, placement.picture).astype(np.int32)
            if np.ptp(polygon, axis=0).all():
                lines.append(Line(polygon, score))
    return lines


def rectangle(points: Array) -> tuple[Array, float]:
    """The smallest rectangle around the points, clockwise from its top left corner, and its shorter side."""
    fitted = cv2.minAreaRect(points)
    corners = sorted(cv2.boxPoints(fitted).tolist(), key=lambda corner: corner[0])
    (top_left, bottom_left), (top_right, bottom_right) = (
        sorted(side, key=lambda corner: corner[1]) for side in (corners[:2], corners[2:])
    )
    return np.array([top_left, top_right, bottom_right, bottom_left], np.float32), min(fitted[1])


def reading_order(polygons: list[Array]) -> list[int]:
    """Row by row from the top, and from the left within a row. Holds at any scale, and on a page that lies askew."""
    if not polygons:
        return []
    corners = np.array([rectangle(polygon)[0] for polygon in polygons])
    top_edges = corners[:, 1] - corners[:, 0]
    angles, widths = np.arctan2(top_edges[:, 1], top_edges[:, 0]), np.hypot(*top_edges.T)
    skew = np.quantile(angles, 0.5, weights=widths + 1, method="inverted_cdf")  # long lines show it best
    level = corners @ np.array([[math.cos(skew), -math.sin(skew)], [math.sin(skew), math.cos(skew)]])
    lefts, middles = level[..., 0].min(axis=1), level[..., 1].mean(axis=1)
    heights = np.hypot(*(corners[:, 3] - corners[:, 0]).T)

    rows: list[list[int]] = []
    for index in np.argsort(middles, kind="stable").tolist():
        if rows and middles[index] - middles[rows[-1][0]] < min(heights[index], heights[rows[-1][0]]) / 2:
            rows[-1].append(index)
        else:
            rows.append([index])
    return [index for row in rows for index in sorted(row, key=lambda index: lefts[index])]


def _core(contour: Array, recipe: Recipe) -> Array | None:
    if recipe.curved:
        outline = cv2.approxPolyDP(contour, 0.002 * cv2.arcLength(contour, True), True)[:, 0]
        return outline if len(outline) >= 4 else None
    corners, thickness = rectangle(contour)
    return corners if thickness >= _THINNEST_CORE else None


def _mean_inside(probability: Array, polygon: Array) -> float:
    last = np.array(probability.shape[::-1]) - 1
    left, top = np.floor(polygon.min(axis=0)).clip(0, last).astype(int)
    right, bottom = np.ceil(polygon.max(axis=0)).clip(0, last).astype(int)
    window = probability[top : bottom + 1, left : right + 1]
    inside = np.zeros(window.shape, np.uint8)
    cv2.fillPoly(inside, [(polygon - (left, top)).astype(np.int32)], 1)
    return cv2.mean(window, inside)[0]


def _widened(core: Array, recipe: Recipe) -> Array | None:
    offset = pyclipper.PyclipperOffset()
    offset.AddPath(core.astype(np.int32).tolist(), pyclipper.JT_ROUND, pyclipper.ET_CLOSEDPOLYGON)
    paths = offset.Execute(cv2.contourArea(core) * recipe.unclip_ratio / cv2.arcLength(core, True))
    if not paths:
        return None
    outline = np.array(paths[0], np.int32)
    corners, thickness = rectangle(outline)
    if thickness < _THINNEST_LINE:
        return None
    return outline if recipe.curved else corners
