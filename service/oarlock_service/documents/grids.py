"""Tables as their text alone shows them: short lines in rows and columns."""

from collections.abc import Iterable, Sequence
from itertools import pairwise
from statistics import median

import numpy as np

from oarlock_service.documents.lines import Line, box_of, height_of, rows_of
from oarlock_service.pictures.cells import Box, Cell

_ROWS = 3  # the least of a table that no model has found
_SHORT, _ROW_GAP, _WRAP_GAP = 9, 2.5, 0.3  # in heights of a line
_FILLED = 0.6
MAX_CELLS = 50_000


def find_grids(lines: Iterable[Line], least_columns: int) -> list[Box]:
    runs: list[list[list[Line]]] = []
    for row in rows_of(line for line in lines if line.box.width < _SHORT * line.box.height):
        if runs and _lines_up(runs[-1][-1], row, least_columns):
            runs[-1].append(row)
        elif len(row) >= least_columns:
            runs.append([row])
    grids = []
    for rows in runs:
        # The end of a paragraph in the next column may happen to stand beside a row.
        columns = _overlapping(line for row in rows for line in row)
        filled = [column for column in columns if len(column) >= max(_ROWS, _FILLED * len(rows))]
        if len(filled) >= least_columns:
            grids.append(box_of(line for column in filled for line in column))
    return grids


def grid_cells(lines: Sequence[Line]) -> list[Cell]:
    """Empty cells for these lines. A line that reaches over several columns gets a merged one."""
    rows = rows_of(lines)
    usual = np.quantile([len(row) for row in rows], 0.7, method="lower")
    columns = [box_of(each) for each in _overlapping(line for row in rows if len(row) >= usual for line in row)]
    # A column with few entries shows only in other rows.
    columns += map(
        box_of,
        _overlapping(
            each
            for each in lines
            if all(each.box.shared_width(c) <= 0 for c in columns)
            and not columns[0].left < each.box.x < columns[-1].right
        ),
    )
    columns.sort()
    if len(rows) * len(columns) > MAX_CELLS:
        columns = [Box.around(columns)]
    cells = []
    for number, row in enumerate(_unwrapped(rows, len(columns))):
        band, start = box_of(row), 0
        for stop, (left, right) in enumerate(pairwise([*columns, None]), 1):
            assert left
            if not (right and any(line.box.left < left.right and line.box.right > right.left for line in row)):
                box = Box(columns[start].left, band.top, left.right, band.bottom)
                cells.append(Cell(number, start, columns=stop - start, box=box))
                start = stop
    return cells


def _lines_up(above: list[Line], row: list[Line], least_columns: int) -> bool:
    """One of the two may lack an entry."""
    shared = sum(len(column) > 1 for column in _overlapping(above + row))
    gap = box_of(row).top - box_of(above).bottom
    return gap < _ROW_GAP * height_of(row) and shared >= min(least_columns, max(len(above) - 1, len(row) - 1, 2))


def _overlapping(lines: Iterable[Line]) -> list[list[Line]]:
    columns: list[list[Line]] = []
    reach = float("-inf")
    for line in sorted(lines, key=lambda line: line.box.left):
        if line.box.left >= reach:
            columns.append([])
        columns[-1].append(line)
        reach = max(reach, line.box.right)
    return columns


def _unwrapped(rows: list[list[Line]], columns: int) -> list[list[Line]]:
    """Text that wraps within its cell stands closer to the line above than rows do, and leaves other cells empty."""
    gaps = [box_of(row).top - box_of(above).bottom for above, row in pairwise(rows)]
    usual = median([gap for gap, row in zip(gaps, rows[1:], strict=True) if len(row) >= columns] or [0])
    merged = [list(rows[0])]
    for gap, above, row in zip(gaps, rows, rows[1:], strict=False):
        height = height_of(row)
        if min(len(row), len(above)) < columns and gap < min(_WRAP_GAP * height, usual - _WRAP_GAP / 2 * height):
            merged[-1] += row
        else:
            merged.append(list(row))
    return merged
