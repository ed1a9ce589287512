"""The order in which lines are read."""

import math
import unicodedata
from collections import Counter
from collections.abc import Sequence

import numpy as np

from oarlock_service.pictures.findings import Array
from oarlock_service.pictures.text.strips import Strip

UPRIGHT_COLUMN = 1.5
"""A region this much higher than wide may be vertical text."""
_LONG = 2.5  # A lone character is not this much longer than thick.


def reading_order(polygons: Sequence[Array], texts: Sequence[str] = ()) -> list[int]:
    """Row by row from the top, or column by column from the right. Holds at any scale, and on a page that lies askew.

    A row runs from the left, unless its text, or in doubt the page's, is in a script that runs from the right.
    """
    strips, texts = [Strip.of(polygon) for polygon in polygons], texts or [""] * len(polygons)
    if not runs_down(strips):
        return _by_rows(strips, texts)
    # A heading may run across the top of the columns, and a footer below them.
    columns = np.array([strip.corners[:, 1] for strip in strips if strip.aspect <= 1 / UPRIGHT_COLUMN])
    bands = np.digitize([strip.corners[:, 1].mean() for strip in strips], [columns.min(), columns.max()])
    order = []
    for band in range(3):
        members = np.flatnonzero(bands == band).tolist()
        level = [Strip.of(polygons[at][:, ::-1] * (1, -1)) if band == 1 else strips[at] for at in members]
        order += [members[at] for at in _by_rows(level, [texts[at] for at in members])]
    return order


def runs_down(strips: Sequence[Strip]) -> bool:
    """Whether most of the text stands in columns, as vertical writing does, or a page on its side."""
    down = sum(strip.size[1] for strip in strips if strip.aspect <= 1 / _LONG)
    return down > sum(strip.size[0] for strip in strips if strip.aspect > 1 / _LONG)


def letters_by_direction(text: str) -> tuple[int, int]:
    """How many of the letters are written from the left, and how many from the right."""
    counts = Counter(map(unicodedata.bidirectional, text))
    return counts["L"], counts["R"] + counts["AL"]


def _by_rows(strips: Sequence[Strip], texts: Sequence[str]) -> list[int]:
    if not strips:
        return []
    corners = np.array([strip.corners for strip in strips])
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

    order, on_page = [], letters_by_direction("".join(texts))
    for row in rows:
        in_row = letters_by_direction("".join(texts[index] for index in row))
        from_left, from_right = in_row if in_row.count(0) == 1 else on_page
        order += sorted(row, key=lambda index: lefts[index], reverse=from_right > from_left)
    return order
