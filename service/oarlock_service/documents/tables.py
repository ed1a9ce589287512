"""Puts a table's lines into its cells."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from statistics import median

import numpy as np

from oarlock_service.documents.grids import grid_cells
from oarlock_service.documents.lines import Line, box_of, height_of, is_from_the_right, is_wide, rows_of
from oarlock_service.documents.paragraphs import joined
from oarlock_service.pictures.cells import Box, Cell
from oarlock_service.pictures.findings import Array

_MISFITS = 0.1  # the share of lines that may contradict a model's cells

Contents = dict[Cell, list[Line]]


def filled(cells: Sequence[Cell], lines: Sequence[Line]) -> list[Cell]:
    """Every line lands in a cell. Without cells, or where the text contradicts them, its own rows and columns count."""
    if not lines:
        return list(cells)
    if not any(cell.box.area for cell in cells):
        cells = _placed(cells, grid_cells(lines))
    contents = _assigned(cells, lines)
    if _misfits(contents) > _MISFITS * len(lines):
        contents = min(contents, _assigned(grid_cells(lines), lines), key=_misfits)
    _part_joined_lines(contents)
    return [replace(cell, text=_text(inside)) for cell, inside in contents.items()]


def _placed(cells: Sequence[Cell], grid: list[Cell]) -> Sequence[Cell]:
    """Cells without boxes take those of the text's grid, if it has their shape."""
    boxes = {place: cell.box for cell in grid for place in cell.places()}
    if {place for cell in cells for place in cell.places()} != boxes.keys():
        return grid
    return [replace(cell, box=Box.around(map(boxes.__getitem__, cell.places()))) for cell in cells]


def _assigned(cells: Sequence[Cell], lines: Sequence[Line]) -> Contents:
    """A model's single boxes are rough, so lines go by the rows and columns that all the boxes show together."""
    owners = {place: cell for cell in cells for place in cell.places()}
    rows = _bands([(cell.row, cell.rows, cell.box.top, cell.box.bottom) for cell in cells])
    columns = _bands([(cell.column, cell.columns, cell.box.left, cell.box.right) for cell in cells])
    printed = rows_of(lines)
    # Boxes drift in a long table. Counting does not.
    is_countable = len(printed) == len(rows) and all(2 * len(row) > len(columns) for row in printed[1:])
    contents: Contents = {cell: [] for cell in cells}
    for number, in_row in enumerate(printed):
        for line in in_row:
            row = number if is_countable else _nearest(rows, line.box.top, line.box.bottom)
            column = _nearest(columns, line.box.left, line.box.right)
            if (row, column) not in owners:  # The model has made this row too short.
                for at in range(column + 1):
                    box = Box(*map(float, (columns[at, 0], rows[row, 0], columns[at, 1], rows[row, 1])))
                    contents.setdefault(owners.setdefault((row, at), Cell(row, at, box=box)), [])
            contents[owners[row, column]].append(line)
    return dict(sorted(contents.items(), key=lambda item: (item[0].row, item[0].column)))


def _bands(extents: list[tuple[int, int, float, float]]) -> Array:
    """Where each row or column starts and ends, from each cell's first index, span, start and end."""
    single, shared = (defaultdict[int, list[tuple[float, float]]](list) for _ in range(2))
    for first, span, start, end in extents:
        for at, band in enumerate(pairwise(np.linspace(start, end, span + 1)) if span > 1 else [(start, end)], first):
            (single if span == 1 else shared)[at].append(band)
    count = max(first + span for first, span, *_ in extents)
    return np.array([np.median(single[at] or shared[at] or [(-1e9, -1e9)], axis=0) for at in range(count)])


def _nearest(bands: Array, start: float, end: float) -> int:
    shared = np.minimum(bands[:, 1], end) - np.maximum(bands[:, 0], start)
    return int((shared - 0.01 * abs(bands.mean(axis=1) - (start + end) / 2)).argmax())


def _misfits(contents: Contents) -> int:
    """Lines that share a cell although they stand well apart: side by side, or as two whole rows."""
    count, rows = 0, defaultdict(list)
    for cell, lines in contents.items():
        printed, height = rows_of(lines), height_of(lines) if lines else 0
        for row in printed:
            words = [line.box for line in row if len(line.text) > 1 or line.text.isdigit()]
            count += sum(2 for one, other in pairwise(words) if other.left - one.right > 1.5 * height)
        if lines and cell.rows == 1:
            gaps = [box_of(below).top - box_of(above).bottom for above, below in pairwise(printed)]
            rows[cell.row].append(sum(gap > 0.4 * height for gap in gaps))
    return count + sum(2 * min(gaps) * len(gaps) for gaps in rows.values() if len(gaps) > 1) + _phantoms(contents)


def _phantoms(contents: Contents) -> int:
    """Cells of empty rows for which the text leaves no room."""
    used = {row for cell, lines in contents.items() if lines for row, _ in cell.places()}
    middles = {line.box.y for lines in contents.values() for line in lines}
    return sum(any(cell.box.top < y < cell.box.bottom for y in middles) for cell in contents if cell.row not in used)


def _part_joined_lines(contents: Contents) -> None:
    """A detector may take the texts of close neighbours for one line, which leaves a cell empty."""
    by_column, by_row = defaultdict[int, list[Box]](list), defaultdict[int, list[Cell]](list)
    for cell, lines in contents.items():
        by_row[cell.row].append(cell)
        by_column[cell.column] += [line.box for line in lines if cell.columns == 1]
    extents = {
        column: (median(box.left for box in boxes), median(box.right for box in boxes))
        for column, boxes in by_column.items()
        if boxes
    }
    for row in by_row.values():
        pairs = [(left, right) for left, right in pairwise(row) if {left.column, right.column} <= extents.keys()]
        for left, right in [*pairs, *reversed(pairs)]:
            if len(lines := contents[left] + contents[right]) == 1 and left.columns == right.columns == 1:
                before, after, box = extents[left.column], extents[right.column], lines[0].box
                if box.left < sum(before) / 2 and box.right > sum(after) / 2 and (parts := _cut(lines[0], after[0])):
                    contents[left], contents[right] = [parts[0]], [parts[1]]


def _cut(line: Line, edge: float) -> tuple[Line, Line] | None:
    """At the break between words that is nearest to where the next column's texts start."""
    text, places = line.text, line.places()
    place = (edge - line.box.left) / line.box.width
    breaks = [
        at
        for at in range(1, len(text))
        if text[at] != " " and (text[at - 1] == " " or is_wide(text[at]) or is_wide(text[at - 1]))
    ]
    if not breaks or is_from_the_right(text):
        return None
    at = min(breaks, key=lambda at: abs(places[at][0] - place) - (places[at][0] - places[at - 1][1]))
    return line.characters(0, len(text[:at].rstrip())), line.characters(at, len(text))


def _text(lines: list[Line]) -> str:
    step = -1 if is_from_the_right("".join(line.text for line in lines)) else 1
    return joined(line.text for row in rows_of(lines) for line in row[::step])
