"""Lone digits in a table's tight rows, which a detector takes for one vertical line."""

import unicodedata
from itertools import islice

import numpy as np

from oarlock_service.pictures.text.regions import Region
from oarlock_service.pictures.text.strips import Strip
from oarlock_service.pipelines.lines import LineReader, ReadLine

Line = tuple[Region, ReadLine]


async def unstacked(reader: LineReader, lines: list[Line]) -> list[Line]:
    """A column of digits becomes a line for each, if each reads the same standing. A number on its side does not."""
    stacks = {at: _rows(line) for at, (region, line) in enumerate(lines) if _is_column_of_digits(region, line)}
    if not stacks:
        return lines
    read = iter(await reader.as_they_stand([row for rows in stacks.values() for row in rows]))
    size, parted = reader.pixels.shape[1::-1], [[line] for line in lines]
    for at, rows in stacks.items():
        (region, column), digits = lines[at], [*islice(read, len(rows))]
        if [_bare(digit) for digit in digits] == [*_bare(column)]:
            parted[at] = [(_region(digit.strip, region.score, size), digit) for digit in digits]
    return [line for each in parted for line in each]


def _bare(line: ReadLine) -> str:
    """In a column, digits may be read as their full-width forms."""
    return unicodedata.normalize("NFKC", line.reading.text).replace(" ", "")


def _is_column_of_digits(region: Region, line: ReadLine) -> bool:
    digits = _bare(line)
    return region.strip.aspect < 1 < line.strip.aspect and not line.flipped and len(digits) > 1 and digits.isdigit()


def _rows(line: ReadLine) -> list[Strip]:
    """A table's rows stand at an even pitch."""
    count = len(_bare(line))
    return [line.strip.part(row / count, (row + 1) / count).turned(3) for row in range(count)]


def _region(strip: Strip, score: float, size: tuple[int, ...]) -> Region:
    outline = np.round(strip.corners).astype(np.int32)
    return Region(outline, outline.clip(0, size).astype(np.int32), score, strip)
