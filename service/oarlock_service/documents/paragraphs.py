"""Which lines make a paragraph, and how their texts join."""

import re
import unicodedata
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from statistics import median_low

from oarlock_service.documents.blocks import Kind, Region
from oarlock_service.documents.captions import caption_label
from oarlock_service.documents.lines import SENTENCE_END, Line, are_level, is_wide, rows_of
from oarlock_service.pictures.cells import Box

BULLETS = "•◦▪■●○‣"
# In heights of a line:
_WORD_GAP, _WORD_GAP_IN_REGION = 0.8, 4
_LINE_GAP, _LINE_GAP_IN_REGION = 0.8, 2
_INDENT = 0.6
_PROSE = 8  # the least length of a line in a column
_LARGER = 1.45  # Detected heights vary, so only this much tells another size of type.
_WIDER_PITCH = 1.3

_ITEM = re.compile(
    rf"[{BULLETS}]|[-\u2013*] |\(?\d{{1,2}}[.)] |\[\d{{1,3}}\]|[(\uff08]?[\d一二三四五六七八九十]{{1,2}}[、\uff09]"
)
_COMPOUND = re.compile(r"\w{1,40}-\w{1,40}")
_BROKEN_WORD = re.compile(r"([\w-]{0,40}\w)[-\u2010\xad]$")
_FIRST_WORD = re.compile(r"\w*")
_OWN_HYPHEN = re.compile("self|well|half|non|(twen|thir|for|fif|six|seven|eigh|nine)ty")


@dataclass
class _Row:
    """The pieces of one printed line."""

    lines: list[Line]
    box: Box
    region: Region | None


def paragraphs_of(regions: Mapping[Line, Region | None]) -> list[tuple[list[Line], Region | None]]:
    """Takes each line with its region. A region may hold several paragraphs, or miss a part of one."""
    stacks = _stacks(_printed_lines(regions))
    usual = median_low([pitch for stack in stacks for pitch in _pitches(stack)] or [0])
    return [
        ([line for row in rows for line in row.lines], next((row.region for row in rows if row.region), None))
        for stack in stacks
        for rows in _split(stack, usual)
    ]


def compounds_in(lines: Iterable[Line]) -> set[str]:
    return {word.lower() for line in lines for word in _COMPOUND.findall(line.text)}


def joined(texts: Iterable[str], compounds: Collection[str] = ()) -> str:
    """Lines as running text. `compounds` are words that are known to have a hyphen of their own."""
    parts: list[str] = []
    for text in filter(None, map(str.strip, texts)):
        if parts and (broken := _BROKEN_WORD.search(parts[-1][-42:])):
            start, rest = broken[1].lower(), _FIRST_WORD.findall(text)[0]
            is_compound = "-" in start or _OWN_HYPHEN.fullmatch(start) or f"{start}-{rest}" in compounds
            if text[0].islower() and start[-1].isalpha() and len(start) > 1 and not is_compound:
                parts[-1] = parts[-1][:-1]
        elif parts and not (_needs_no_space(parts[-1][-1]) or _needs_no_space(text[0])):
            parts.append(" ")
        parts.append(text)
    return "".join(parts)


def _needs_no_space(character: str) -> bool:
    script = unicodedata.name(character, "").partition(" ")[0]
    return script in ("THAI", "LAO", "KHMER", "MYANMAR") or (is_wide(character) and script != "HANGUL")


def _printed_lines(regions: Mapping[Line, Region | None]) -> list[_Row]:
    """From the top. The lines of another column may have put the pieces of one into two of the page's rows."""
    numbers = {line: number for number, row in enumerate(rows_of(regions)) for line in row}
    printed: list[_Row] = []
    ends: dict[int, _Row] = {}  # the rightmost so far, in each of the page's rows
    for line in sorted(numbers, key=lambda line: line.box.left):
        at, region = numbers[line], regions[line]
        level = (ends[each] for each in (at, at - 1, at + 1) if each in ends and are_level(ends[each].lines[-1], line))
        row = max(level, key=lambda row: row.box.right, default=None)
        if row and _continues(row, row.lines[-1], line, region):
            row.lines.append(line)
            row.box, row.region = Box.around([row.box, line.box]), row.region or region
        else:
            printed.append(row := _Row([line], line.box, region))
        ends[at] = row
    return sorted(printed, key=lambda row: row.box.y)


def _continues(row: _Row, before: Line, line: Line, region: Region | None) -> bool:
    height = min(before.box.height, line.box.height)
    gap = (line.box.left - before.box.right) / height
    if region and row.region and region is not row.region:
        return False
    if len(before.text) <= 4 and len(row.lines) == 1 and _ITEM.match(before.text + " "):
        return gap < _WORD_GAP_IN_REGION
    if max(before.box.width, line.box.width) > _PROSE * height and (not region or not row.region):
        return gap < _WORD_GAP / 2
    if min(before.box.width, line.box.width) > _PROSE * height:  # Two columns may lie in one region.
        return gap < _WORD_GAP
    return gap < (_WORD_GAP_IN_REGION if region and row.region else _WORD_GAP)


def _stacks(rows: list[_Row]) -> list[list[_Row]]:
    """Runs of lines that stand one below the other."""
    stacks: list[list[_Row]] = []
    near: list[list[_Row]] = []
    for row in rows:
        near = [each for each in near if row.box.top - each[-1].box.bottom < _LINE_GAP_IN_REGION * each[-1].box.height]
        above = [each for each in near if each[-1].box.shared_width(row.box) > 0 and each[-1].box.y < row.box.top]
        if len(above) == 1 and _follows(above[0][-1], row):
            above[0].append(row)
        else:
            stacks.append([row])
            near = [each for each in near if not any(each is other for other in above)] + stacks[-1:]
    return stacks


def _follows(above: _Row, row: _Row) -> bool:
    if above.region and row.region:
        return above.region is row.region
    if (region := above.region or row.region) and region.kind is not Kind.TEXT:
        return False
    low, high = sorted((above.box.height, row.box.height))
    return high < _LARGER * low and row.box.top - above.box.bottom < _LINE_GAP * low


def _pitches(stack: Sequence[_Row]) -> list[float]:
    return [row.box.y - above.box.y for above, row in pairwise(stack)]


def _split(stack: list[_Row], usual_pitch: float) -> list[list[_Row]]:
    if stack[0].region and stack[0].region.kind not in (Kind.TEXT, Kind.NOTE):
        return [stack]
    pitches = _pitches(stack)
    pitch = median_low(pitches) if len(pitches) > 2 else max(usual_pitch, median_low(row.box.height for row in stack))
    right = max(row.box.right for row in stack)
    paragraphs = [stack[:1]]
    for above, row in pairwise(stack):
        if row.box.y - above.box.y > _WIDER_PITCH * pitch or _starts_anew(above, row, right):
            paragraphs.append([])
        paragraphs[-1].append(row)
    return paragraphs


def _starts_anew(above: _Row, row: _Row, right: float) -> bool:
    first, height = row.lines[0], row.box.height
    word = first.box.width * (1 if is_wide(first.text[0]) else len(first.text.split()[0])) / len(first.text)
    room = right - above.box.right - word  # what would have been left, had the next word stood on the line above
    is_item = bool(_ITEM.match(first.text + " "))
    if first.text[0] in BULLETS or (is_item and room > height):
        return True
    if SENTENCE_END.search(above.lines[-1].text):
        is_indented = row.box.left - above.box.left > _INDENT * height and not _ITEM.match(above.lines[0].text + " ")
        return is_item or is_indented or room > 2 * height or bool(caption_label(first.text))
    return not first.text[0].islower() and (
        room > 0.4 * (right - above.box.left) or right - above.box.left < _PROSE * height
    )
