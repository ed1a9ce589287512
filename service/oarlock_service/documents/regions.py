"""What to believe of a layout model's regions, and which lines each of them holds."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from statistics import median

import numpy as np

from oarlock_service.documents.blocks import Kind, Owners, Region
from oarlock_service.documents.captions import apart_from, captions_in, has_caption, missed_figures
from oarlock_service.documents.grids import find_grids
from oarlock_service.documents.lines import PROSE, SENTENCE_END, Line, box_of, height_of, is_prose, rows_of
from oarlock_service.pictures.cells import Box

_LARGE_TYPE = 1.4  # times the height of the page's usual line
_SAME = 0.8  # Two boxes with this much of each in the other are one region.
_SURE = 0.85
_MARGIN, _OUTER_MARGIN = 0.2, 0.075  # of the page's height
_PAGE_NUMBER = re.compile(
    r"[-\u2013— ]*(page ?|第)?\d{1,4} ?页?( ?(/|of|[,\uff0c]? ?共) ?\d{1,4} ?页?)?[-\u2013— ]*", re.I
)


def settle(found: Iterable[Region], lines: Sequence[Line], page: Box, has_model: bool) -> tuple[list[Region], Owners]:
    """The regions that hold up against the text, and each line's region."""
    regions = [region for region in found if region.label != "inline_formula"]
    if not lines:
        return _distinct(regions, lines), {}
    height, captions = height_of(lines), captions_in(lines)
    regions = [region for region in regions if _is_plausible(region, lines, page, height)]
    regions = [part for region in _distinct(regions, lines) for part in apart_from(captions, region)]
    regions = [region for region in regions if region.kind is not Kind.TABLE or _has_columns(region, lines)]
    regions = _with_grids(regions, lines, captions, height)
    regions += missed_figures(captions, regions, _owners(regions, lines)) if has_model else []
    owners = _owners(regions, lines)
    owners |= _beside_furniture(owners)
    return regions, owners | _loose_furniture(owners, page, height, has_model)


def _distinct(regions: Iterable[Region], lines: Sequence[Line]) -> list[Region]:
    """A model may give one place two labels, or find a table and a part of it."""

    def rank(region: Region) -> tuple[bool, float]:
        return region.kind is Kind.TABLE and bool(find_grids(_inside(region, lines), 2)), region.score

    kept: list[Region] = []
    for region in sorted(regions, key=rank, reverse=True):
        if not any(_repeats(region, other) for other in kept):
            kept.append(region)
    return kept


def _repeats(region: Region, other: Region) -> bool:
    shares = region.box.share_in(other.box), other.box.share_in(region.box)
    return min(shares) > _SAME or (region.kind is other.kind and shares[0] > _SAME)


def _with_grids(regions: list[Region], lines: Sequence[Line], captions: list[Region], height: float) -> list[Region]:
    """Models often miss a table without rules, or a part of it. Two columns are a table only beside a caption."""
    for columns in (3, 2):
        taken = {line for each in regions if _is_settled(each, lines) for line in _inside(each, lines)}
        for grid in find_grids((line for line in lines if line not in taken), columns):
            tables = [
                each
                for each in regions
                if each.kind is Kind.TABLE and max(each.box.share_in(grid), grid.share_in(each.box)) > 0.3
            ]
            if len(tables) == 1 and grid.share_in(tables[0].box) < 0.95:
                table = replace(tables[0], box=Box.around([grid.grown(height / 2), tables[0].box]))
            elif not tables and (columns > 2 or has_caption(grid, captions, height)):
                table = Region("table", grid.grown(height / 2))
            else:
                continue
            regions = [each for each in regions if each.box.share_in(table.box) < 0.5 or each.kind is Kind.CAPTION]
            regions.append(table)
    return regions


def _is_settled(region: Region, lines: Sequence[Line]) -> bool:
    """Its lines are no part of a new table. A model's score says little where it takes a table for text."""
    return _is_running_text(_inside(region, lines)) if region.kind is Kind.TEXT else region.score >= _SURE


def _is_running_text(lines: list[Line]) -> bool:
    """Its rows are long, and have no wide gaps."""
    rows = rows_of(lines)
    if len(rows) < 2:
        return False
    filled = median(sum(line.box.width for line in row) for row in rows[:-1])
    return filled > max(0.8 * box_of(lines).width, PROSE * height_of(lines))


def _inside(region: Region, lines: Sequence[Line]) -> list[Line]:
    return [line for line in lines if line.box.share_in(region.box) > 0.5]


def _has_columns(table: Region, lines: Sequence[Line]) -> bool:
    """Or else it is a paragraph, unless the caller has said that it is a table."""
    inside = _inside(table, lines)
    return table.score == 1 or len(rows_of(inside)) < len(inside) or not _is_running_text(inside)


def _is_plausible(region: Region, lines: Sequence[Line], page: Box, height: float) -> bool:
    """The text of figures and of furniture stays out of the Markdown, so a wrong label would lose it."""
    if region.kind not in (Kind.FIGURE, Kind.FURNITURE):
        return True
    inside = _inside(region, lines)
    if region.kind is Kind.FIGURE:
        return sum(line.box.area for line in inside if is_prose(line)) < 0.2 * region.box.area
    size = height_of(inside) / height if inside else 0
    is_sentence = size > 0.9 and any(is_prose(line) and SENTENCE_END.search(line.text) for line in inside)
    return size <= _LARGE_TYPE and _from_edge(region.box, page) < (_OUTER_MARGIN if is_sentence else _MARGIN)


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


def _beside_furniture(owners: Owners) -> Owners:
    """A model may find one end of a running header, and miss or mistake the other."""
    known = [(line.box, region) for line, region in owners.items() if region and region.kind is Kind.FURNITURE]
    return {
        line: Region(region.label, line.box)
        for line, own in owners.items()
        if not own or (own.kind in (Kind.TEXT, Kind.TITLE) and own.box.height < 2 * line.box.height)
        for box, region in known
        if abs(line.box.y - box.y) < box.height / 3 and line.box.height < _LARGE_TYPE * box.height
    }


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
