"""The geometry of text lines."""

import math

import numpy as np

from oarlock_service.pictures.findings import Array
from oarlock_service.pictures.opencv import cv2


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
