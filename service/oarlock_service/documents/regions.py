"""What to believe of a layout model's regions, and which lines each of them holds."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from oarlock_service.documents.blocks import Kind, Region
from oarlock_service.documents.grids import find_grids
from oarlock_service.documents.lines import Line, height_of
from oarlock_service.pictures.cells import Box

LARGE_TYPE = 1.4  # times the height of the page's usual line
_SAME = 0.8  # Two boxes with this much of each in the other are one region.
_SURE = 0.85
_PROSE = 15  # times its height, for a line
_MARGIN, _OUTER_MARGIN = 0.2, 0.075  # of the page's height
_PAGE_NUMBER = re.compile(
    r"[-\u2013— ]*(page ?|第)?\d{1,4} ?页?( ?(/|of|[,\uff0c]? ?共) ?\d{1,4} ?页?)?[-\u2013— ]*", re.I
)

Owners = dict[Line, Region | None]


def settle(found: Iterable[Region], lines: Sequence[Line], page: Box, has_model: bool) -> tuple[list[Region], Owners]:
    """The regions that hold up against the text, and each line's region."""
    regions = _distinct(region for region in found if region.label != "inline_formula")
    if not lines:
        return regions, {}
    height = height_of(lines)
    regions = _with_grids(regions, lines, height)
    regions = [region for region in regions if _is_plausible(region, lines, page, height)]
    owners = _owners(regions, lines)
    return regions, owners | _loose_furniture(owners, page, height, has_model)


def _distinct(regions: Iterable[Region]) -> list[Region]:
    """A model may give one place two labels, or find a table and a part of it."""
    kept: list[Region] = []
    for region in sorted(regions, key=lambda region: -region.score):
        if not any(_repeats(region, other) for other in kept):
            kept.append(region)
    return kept


def _repeats(region: Region, other: Region) -> bool:
    shares = region.box.share_in(other.box), other.box.share_in(region.box)
    return min(shares) > _SAME or (region.kind is other.kind and shares[0] > _SAME)


def _with_grids(regions: list[Region], lines: Sequence[Line], height: float) -> list[Region]:
    """Models often miss a table without rules, or a part of it."""
    for grid in find_grids(lines):
        touched = [each for each in regions if max(each.box.share_in(grid), grid.share_in(each.box)) > 0.3]
        tables = [each for each in touched if each.kind is Kind.TABLE]
        box = Box(grid.left - height / 2, grid.top - height / 2, grid.right + height / 2, grid.bottom + height / 2)
        if (
            len(tables) == 1
            and grid.share_in(tables[0].box) < 0.95
            and not any(each.score >= _SURE for each in touched if each not in tables)
        ):
            table = replace(tables[0], box=Box.around([box, tables[0].box]))
        elif not tables and not any(each.score >= _SURE for each in touched):
            table = Region("table", box)
        else:
            continue
        regions = [
            each
            for each in regions
            if (each not in tables and each.box.share_in(table.box) < 0.5) or (each.kind is Kind.CAPTION)
        ] + [table]
    return regions


def _is_plausible(region: Region, lines: Sequence[Line], page: Box, height: float) -> bool:
    """The text of figures and of furniture stays out of the Markdown, so a wrong label would lose it."""
    if region.kind not in (Kind.FIGURE, Kind.FURNITURE):
        return True
    inside = [line for line in lines if line.box.share_in(region.box) > 0.5]
    if region.kind is Kind.FIGURE:
        prose = [line.box.area for line in inside if line.box.width > _PROSE * line.box.height]
        return sum(prose) < 0.2 * region.box.area
    is_large = bool(inside) and height_of(inside) > LARGE_TYPE * height
    return _from_edge(region.box, page) < _MARGIN and not is_large


def _from_edge(box: Box, page: Box) -> float:
    return min(box.y, page.bottom - box.y) / page.height


def _owners(regions: list[Region], lines: Sequence[Line]) -> Owners:
    """The smallest region that holds most of the line, but a table before all save its caption."""
    if not regions:
        return dict.fromkeys(lines)
    ranks = {Kind.CAPTION: 0, Kind.TABLE: 1}
    regions = sorted(regions, key=lambda region: (ranks.get(region.kind, 2), region.box.area))
    boxes, owners = np.array([region.box for region in regions]), Owners()
    for line in lines:
        shared = np.minimum(boxes[:, 2:], line.box[2:]) - np.maximum(boxes[:, :2], line.box[:2])
        holds = (shared > (0.5 * line.box.width, 0.4 * line.box.height)).all(axis=1)
        owners[line] = regions[holds.argmax()] if holds.any() else None
    return owners


def _loose_furniture(owners: Owners, page: Box, height: float, has_model: bool) -> Owners:
    """Small lines that stand apart in the top or bottom margin, and that a model has not taken for anything else."""
    is_sheet = 1.25 < max(page.width, page.height) / min(page.width, page.height) < 1.7 and page.height > 30 * height
    body = [line.box for line in owners if _from_edge(line.box, page) >= _OUTER_MARGIN]
    if not (is_sheet and body):
        return {}
    reach = Box.around(body)
    return {
        line: Region("header" if line.box.y < page.y else "footer", line.box)
        for line, region in owners.items()
        if region is None and line.box.shared_height(reach) < -1.5 * height
        if _PAGE_NUMBER.fullmatch(line.text) or (has_model and line.box.height < 1.1 * height)
    }
