"""From the characters along a line, as a recogniser sees them from the left, to its text."""

import re
import statistics
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

from oarlock_service.pictures.findings import as_score
from oarlock_service.pictures.text.order import letters_by_direction

_LEFT_TO_RIGHT_RUN_OR_CHARACTER = re.compile(r"[A-Za-z\d](?:[A-Za-z\d :*.,/%+-]*[A-Za-z\d])?|.", re.DOTALL)

Stretch = tuple[float, float]
"""From where to where, as fractions of a line's length."""


class Character(NamedTuple):
    text: str
    score: float
    place: float
    """Of its middle, as a fraction of the line's length."""


@dataclass(frozen=True)
class Reading:
    text: str = ""
    score: float = 0
    spans: tuple[tuple[float, float], ...] = ()
    """Where each character of the text starts and ends, as fractions of the line's length."""

    @classmethod
    def of(cls, characters: Sequence[Character], aspect: float) -> "Reading":
        """`aspect` is the line's length over its height."""
        seen = "".join(character.text for character in characters)
        if not (text := seen.strip()):
            return cls()
        places, reach = [character.place for character in characters], 0.5 / aspect
        borders = pairwise([0, *((before + after) / 2 for before, after in pairwise(places)), 1])
        spans = [
            (max(start, character.place - reach), min(end, character.place + reach))
            for character, (start, end) in zip(characters, borders, strict=True)
            for _ in character.text
        ][len(seen) - len(seen.lstrip()) :]
        order, score = _logical_order(text), sum(character.score for character in characters) / len(characters)
        return cls("".join(text[at] for at in order), as_score(score), tuple(spans[at] for at in order))


def is_full_width(character: str) -> bool:
    """As Chinese, Japanese and Korean are."""
    return unicodedata.east_asian_width(character) in ("W", "F")


def gaps_in(line: Sequence[Character]) -> list[Stretch]:
    """Where characters seem to be missing from a script that is set at an even pitch."""
    steps = [b.place - a.place for a, b in pairwise(line) if all(map(is_full_width, a.text + b.text))]
    if len(steps) < 4:
        return []
    pitch = statistics.median(steps)
    start, end = (Character("", 0, place) for place in (-pitch / 4, 1 + pitch / 4))
    return [
        (a.place + pitch / 2, b.place - pitch / 2)
        for a, b in pairwise([start, *line, end])
        if any(map(is_full_width, both := a.text + b.text))
        if b.place - a.place > (1.6 if both.isalnum() else 2.1) * pitch  # Punctuation stands aside in its square.
    ]


def filled(line: Sequence[Character], gaps: Sequence[Stretch], again: Sequence[Sequence[Character]]) -> list[Character]:
    """With the characters that a second reading of each gap has found in it."""
    found = [
        each
        for (start, end), characters in zip(gaps, again, strict=True)
        for each in characters
        if start < each.place < end and all(map(is_full_width, each.text))
    ]
    return sorted([*line, *found], key=lambda character: character.place)


def joined(pieces: Sequence[Sequence[Character]], stretches: Sequence[Stretch]) -> list[Character]:
    """Overlapping pieces, each of which is good but for the last sixth of its overlap.

    They meet at a character that both have read in the same place, so that none is lost or doubled.
    """
    line = list(pieces[0])
    for piece, ((_, end), (start, _)) in zip(pieces[1:], pairwise(stretches), strict=True):
        seam, reach, tail = (start + end) / 2, (end - start) / 3, []
        while line and line[-1].place > seam - reach:
            tail.append(line.pop())
        shared = [
            (abs(ours.place - theirs.place), ours.place, theirs.place)
            for ours in tail
            for theirs in piece
            if ours.text == theirs.text and ours.text.strip() and ours.place < seam + reach
            if abs(ours.place - theirs.place) < reach / 4
        ]
        _, our_last, their_last = min(shared, default=(0, seam, seam))
        line += [each for each in reversed(tail) if each.place <= our_last]
        line += [each for each in piece if each.place > their_last]
    return line


def _logical_order(text: str) -> list[int]:
    """The model reads from the left, also in Arabic. Numbers and Latin words within such a line keep their order."""
    from_left, from_right = letters_by_direction(text)
    if from_right <= from_left:
        return list(range(len(text)))
    runs = [range(*run.span()) for run in _LEFT_TO_RIGHT_RUN_OR_CHARACTER.finditer(text)]
    return [at for run in reversed(runs) for at in run]
