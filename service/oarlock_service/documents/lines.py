"""Lines of text on a level page."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise
from statistics import median

import numpy as np

from oarlock_service.pictures.cells import Box
from oarlock_service.pictures.findings import Array, Finding, outlined
from oarlock_service.pictures.text.order import letters_by_direction

SENTENCE_END = re.compile(r"[.!?:;。\uff01\uff1f\uff1a\uff1b][\"'”\u2019)\uff09」]*$")
PROSE = 7  # times its height, for a line

Spans = Sequence[tuple[float, float]]


@dataclass(frozen=True, eq=False)
class Line:
    text: str
    box: Box
    """On the page once it is upright and level."""
    corners: Array
    """In the pixels as they came, clockwise from the text's own top left."""
    score: float = 1
    spans: Spans = ()
    """Where each character starts and ends, as fractions of the length, if that is known."""

    def places(self) -> Spans:
        return self.spans or _estimated_spans(self.text)

    def stretch(self, start: float, end: float) -> Array:
        """The corners of the part between two fractions of its length."""
        first, second, third, fourth = self.corners
        top, bottom = second - first, third - fourth
        return np.array([first + start * top, first + end * top, fourth + end * bottom, fourth + start * bottom])

    def characters(self, first: int, stop: int) -> "Line":
        places = self.places()[first:stop]
        start, end = min(start for start, _ in places), max(end for _, end in places)
        left, width, length = self.box.left, self.box.width, (end - start) or 1
        return replace(
            self,
            text=self.text[first:stop],
            box=self.box._replace(left=left + start * width, right=left + end * width),
            corners=self.stretch(start, end),
            spans=[((before - start) / length, (after - start) / length) for before, after in places],
        )

    def as_finding(self) -> Finding:
        return {"text": self.text, "score": self.score, **outlined(self.corners.round().astype(int))}


def rows_of(lines: Iterable[Line]) -> list[list[Line]]:
    """Lines that stand at one height, from the top, and each row from the left."""
    rows: list[list[Line]] = []
    for line in sorted(lines, key=lambda line: line.box.y):
        if rows and are_level(line, rows[-1][0]):
            rows[-1].append(line)
        else:
            rows.append([line])
    return [sorted(row, key=lambda line: line.box.left) for row in rows]


def are_level(one: Line, other: Line) -> bool:
    return abs(one.box.y - other.box.y) < 0.45 * min(one.box.height, other.box.height)


def box_of(lines: Iterable[Line]) -> Box:
    return Box.around(line.box for line in lines)


def height_of(lines: Iterable[Line]) -> float:
    return median(line.box.height for line in lines)


def is_prose(line: Line) -> bool:
    """Longer than the labels of a chart or the entries of a table mostly are."""
    return line.box.width > PROSE * line.box.height


def is_from_the_right(text: str) -> bool:
    from_left, from_right = letters_by_direction(text)
    return from_right > from_left


def is_wide(character: str) -> bool:
    return unicodedata.east_asian_width(character) in ("W", "F")


def _estimated_spans(text: str) -> Spans:
    """By the widths of a usual typeface."""
    widths = [
        2 if is_wide(c) else 0.55 if c in " .,:;'!|()fijlrtI" else 1.4 if c.isupper() or c in "mw" else 1 for c in text
    ]
    total = sum(widths)
    spans = list(pairwise(edge / total for edge in accumulate(widths, initial=0.0)))
    return [(1 - end, 1 - start) for start, end in spans] if is_from_the_right(text) else spans
