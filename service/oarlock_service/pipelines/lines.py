"""Reading a page's lines the right way up, and a second time where the first reading is in doubt.

Nothing is turned without good evidence: upside down, `12` reads as `ZT`. The best evidence is the recogniser's own
confidence, so a line classifier only says what is worth a second reading.
"""

import heapq
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from oarlock_service.core.request import Request
from oarlock_service.pictures.findings import Array
from oarlock_service.pictures.tasks.classification import Classification
from oarlock_service.pictures.tasks.task import Part, in_pieces
from oarlock_service.pictures.tasks.text_recognition import TextRecognition
from oarlock_service.pictures.text.characters import Reading, is_full_width
from oarlock_service.pictures.text.order import UPRIGHT_COLUMN, runs_down
from oarlock_service.pictures.text.strips import Strip

_WITNESSES = 6  # the longest lines, which speak for their page
_SURE = 0.9  # Lines that are read upside down seldom score this much.
_LEGIBLE = 0.8
_CLEAR_LEAD = 0.1
_ENOUGH_CHARACTERS = 4  # Fewer may make sense either way up.
_LONG_ENOUGH = 2  # times its height, for a line that could hold so many
_LIKELY = 0.7  # a classifier's score

Judge = Callable[[Reading, Reading], bool]
"""Whether a second reading is better than the first."""


@dataclass(frozen=True)
class ReadLine:
    strip: Strip
    """The way up in which it was read."""
    reading: Reading = field(default_factory=Reading)
    flipped: bool = False


async def classified_turns(request: Request, classifier: Classification, pixels: Array) -> int:
    """A strip of a line or two is no page, and the classifier would only guess."""
    if min(pixels.shape[:2]) < 100:
        return 0
    turns, score = await classifier.run(request, pixels, classifier.likeliest)
    return turns if score >= _LIKELY else 0


@dataclass
class LineReader:
    """Reads the lines of one page, each at most once in each direction."""

    request: Request
    pixels: Array
    recognizer: TextRecognition
    classifier: Classification | None
    auto_rotate: bool
    _readings: dict[bytes, Reading] = field(default_factory=dict)

    async def page_turns(self, strips: Sequence[Strip]) -> int:
        """The quarter turns that would make the page upright."""
        turns, witnesses = await self.request.work("postprocess", _witnesses, strips)
        readings = await self._read(witnesses)
        if turns or _confidence(witnesses, readings) < _SURE + _CLEAR_LEAD / 2:
            flipped = await self._read([strip.turned(2) for strip in witnesses])
            ours, theirs = _confidence(witnesses, readings), _confidence(witnesses, flipped)
            is_enough = sum(len(reading.text) for reading in flipped) >= _ENOUGH_CHARACTERS
            is_clear = theirs >= max(_LEGIBLE, ours + _CLEAR_LEAD) or _all_agree(flipped, readings)
            # Between a page's two sides nothing is presumed.
            if theirs > ours if turns else is_enough and is_clear:
                turns, readings = turns + 2, flipped
        text = "".join(reading.text for reading in readings)
        if turns % 2 and (_confidence(witnesses, readings) < _LEGIBLE or len(text) <= len(readings)):
            return 0  # Ornaments, or lone characters as slim as `1`.
        return 0 if turns == 1 and _is_written_downwards(text) else turns

    async def read(self, strips: Sequence[Strip]) -> list[ReadLine]:
        """What a line reads as depends on its own pixels alone."""
        level = await in_pieces(self.request, "preprocess", _level, strips)
        lines = await self.as_they_stand(level)
        suspects = await self._suspects(level)
        others = await self.request.work("preprocess", self._other_ways, strips, lines, suspects)
        for (at, other, is_better), reading in zip(
            others, await self._read([each.strip for _, each, _ in others]), strict=True
        ):
            if is_better(reading, lines[at].reading):
                lines[at] = replace(other, reading=reading)
        return lines

    async def as_they_stand(self, strips: Sequence[Strip]) -> list[ReadLine]:
        return list(map(ReadLine, strips, await self._read(strips)))

    def _other_ways(
        self, strips: Sequence[Strip], lines: list[ReadLine], suspects: set[int]
    ) -> list[tuple[int, ReadLine, Judge]]:
        """The second readings that are worth their cost, each with its line's number."""
        others: list[tuple[int, ReadLine, Judge]] = []
        for at, (strip, line) in enumerate(zip(strips, lines, strict=True)):
            is_weak = line.reading.score < _SURE
            if at in suspects or (self.auto_rotate and is_weak and line.strip.aspect >= _LONG_ENOUGH):
                flipped = ReadLine(line.strip.turned(2), flipped=True)
                others.append((at, flipped, partial(_flips_better, is_suspect=at in suspects)))
            if line.strip is not strip and (is_weak or len(line.reading.text) < 2):
                others.append((at, ReadLine(strip), _stands_better))  # It may be one slim character, and no column.
            if is_weak and 1 / _LONG_ENOUGH < strip.aspect < _LONG_ENOUGH and strip.is_tilted:
                others.append((at, ReadLine(strip.boxed()), _reads_better))  # A lone `7` is tightest in a diamond.
        return others

    async def _suspects(self, strips: Sequence[Strip]) -> set[int]:
        if not (classifier := self.classifier):
            return set()
        parts = [Part(strip.size, partial(strip.cut, self.pixels)) for strip in strips]
        answers = await classifier.run_all(self.request, parts, lambda _, *answer: classifier.likeliest(*answer))
        return {at for at, (class_id, score) in enumerate(answers) if class_id == 1 and score >= _LIKELY}

    async def _read(self, strips: Sequence[Strip]) -> list[Reading]:
        names = [strip.top.tobytes() + strip.bottom.tobytes() for strip in strips]
        new = {name: strip for name, strip in zip(names, strips, strict=True) if name not in self._readings}
        self._readings |= zip(
            new, await self.recognizer.read_lines(self.request, self.pixels, [*new.values()]), strict=True
        )
        return [self._readings[name] for name in names]


def _level(strip: Strip) -> Strip:
    """Recognisers are trained on columns that were turned to the left."""
    return strip.turned(1) if strip.aspect <= 1 / UPRIGHT_COLUMN else strip


def _witnesses(strips: Sequence[Strip]) -> tuple[int, list[Strip]]:
    """The turn that lays most of the text level, and the longest lines after it."""
    turns = int(runs_down(strips))
    longest = heapq.nlargest(_WITNESSES, (strip.turned(turns) for strip in strips), key=lambda strip: strip.aspect)
    return turns, [strip for strip in longest if strip.aspect >= UPRIGHT_COLUMN]


def _confidence(strips: Sequence[Strip], readings: Sequence[Reading]) -> float:
    total = sum(strip.aspect * reading.score for strip, reading in zip(strips, readings, strict=True))
    return total / (sum(strip.aspect for strip in strips) or 1)


def _all_agree(flipped: Sequence[Reading], upright: Sequence[Reading]) -> bool:
    """Capitals and digits may score well either way up. One clear line decides if no other objects."""
    pairs = [*zip(flipped, upright, strict=True)]
    return all(a.score >= b.score for a, b in pairs) and any(_flips_better(a, b, is_suspect=False) for a, b in pairs)


def _is_written_downwards(text: str) -> bool:
    """Columns of Chinese, Japanese or Korean are at home on an upright page."""
    return sum(map(is_full_width, text)) > 0.8 * len(text)


def _stands_better(standing: Reading, lying: Reading) -> bool:
    if len(lying.text) < 2:
        return standing.score >= min(_LEGIBLE, lying.score) and bool(standing.text)
    return lying.score < _LEGIBLE - _CLEAR_LEAD and standing.score > lying.score + _CLEAR_LEAD


def _reads_better(second: Reading, first: Reading) -> bool:
    return second.score > first.score + _CLEAR_LEAD


def _flips_better(flipped: Reading, upright: Reading, is_suspect: bool) -> bool:
    is_long = len(flipped.text) >= _ENOUGH_CHARACTERS
    if is_suspect and is_long and flipped.score >= max(_LEGIBLE, upright.score):
        return True
    return (is_suspect or is_long) and flipped.score >= max(_SURE, upright.score + _CLEAR_LEAD)
