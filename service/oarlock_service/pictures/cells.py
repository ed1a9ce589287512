"""Boxes, and the cells of a table."""

import html
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any, NamedTuple


class Box(NamedTuple):
    left: float
    top: float
    right: float
    bottom: float

    @classmethod
    def around(cls, boxes: Iterable["Box"]) -> "Box":
        lefts, tops, rights, bottoms = zip(*boxes, strict=True)
        return cls(min(lefts), min(tops), max(rights), max(bottoms))

    @property
    def width(self) -> float:
        return self.right - self.left

    @property
    def height(self) -> float:
        return self.bottom - self.top

    @property
    def area(self) -> float:
        return self.width * self.height

    @property
    def x(self) -> float:
        """Of its middle, as is `y`."""
        return (self.left + self.right) / 2

    @property
    def y(self) -> float:
        return (self.top + self.bottom) / 2

    def shared_width(self, other: "Box") -> float:
        """Negative by the width of the gap, if they stand side by side."""
        return min(self.right, other.right) - max(self.left, other.left)

    def shared_height(self, other: "Box") -> float:
        return min(self.bottom, other.bottom) - max(self.top, other.top)

    def share_in(self, other: "Box") -> float:
        """How much of this box lies in the other."""
        return max(0, self.shared_width(other)) * max(0, self.shared_height(other)) / (self.area or 1)

    def grown(self, margin: float) -> "Box":
        return Box(self.left - margin, self.top - margin, self.right + margin, self.bottom + margin)

    def moved(self, x: float, y: float) -> "Box":
        return Box(self.left + x, self.top + y, self.right + x, self.bottom + y)


NOWHERE = Box(0, 0, 0, 0)


@dataclass(frozen=True)
class Cell:
    row: int
    column: int
    """Both from 0, of its top left corner."""
    rows: int = 1
    columns: int = 1
    box: Box = NOWHERE
    header: bool = False
    text: str = ""

    def places(self) -> Iterator[tuple[int, int]]:
        return product(range(self.row, self.row + self.rows), range(self.column, self.column + self.columns))

    def as_json(self) -> dict[str, Any]:
        spans = {"row_span": self.rows, "column_span": self.columns}
        box = [round(side, 1) for side in self.box]
        return {"row": self.row, "column": self.column, **spans, "header": self.header, "box": box, "text": self.text}


def by_rows(cells: Sequence[Cell]) -> list[list[Cell]]:
    rows = defaultdict(list)
    for cell in sorted(cells, key=lambda cell: cell.column):
        rows[cell.row].append(cell)
    return [rows[row] for row in range(max((cell.row + cell.rows for cell in cells), default=0))]


def as_html(cells: Sequence[Cell]) -> str:
    """On one line, since an empty one would end the HTML within Markdown."""
    rows = by_rows(cells)
    head = next((at for at, row in enumerate(rows) if not all(cell.header for cell in row)), 0)
    if any(cell.row < head < cell.row + cell.rows for cell in cells):
        head = 0  # A browser would cut the cell off where the head ends.
    parts = {"thead": rows[:head], "tbody": rows[head:]}
    inner = "".join(f"<{tag}>{''.join(map(_row, part))}</{tag}>" for tag, part in parts.items() if part)
    return f"<table>{inner}</table>"


def _row(cells: list[Cell]) -> str:
    return f"<tr>{''.join(map(_cell, cells))}</tr>"


def _cell(cell: Cell) -> str:
    spans = {"rowspan": cell.rows, "colspan": cell.columns}
    attributes = "".join(f' {name}="{count}"' for name, count in spans.items() if count > 1)
    return f"<td{attributes}>{html.escape(' '.join(cell.text.split()), quote=False)}</td>"
