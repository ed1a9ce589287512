"""A page's text layer: the lines that show on the drawn page, and the places that only pixels can tell."""

import math
import re
import unicodedata
from collections.abc import Iterable, Iterator

from .limits import Size
from .link import Message
from .pdf_content import Box, Character, Content

_MAX_CHARACTERS, _MAX_LINES, _MAX_UNREAD = 100_000, 10_000, 200
# In heights of the type:
_ASCENT, _DESCENT = 0.88, 0.22
_MAX_GAP = 0.95  # A wider one parts columns or cells.
_MAX_WIDE_GAP = 1.4  # The ink of a Chinese comma leaves most of its square empty.
_MAX_RAISE = 0.6  # An exponent is still on its line.
_SYMBOL_BULLETS = "\uf0b7\uf0a7\uf0d8\uf076\uf06c\uf06e\uf0fc"  # as office programs write them
_VARIANT_FORMS = re.compile("[\u2f00-\u2fd5\ufb00-\ufdff\ufe70-\ufefc]")  # radicals, ligatures, Arabic by position


class _Word:
    """Characters of one run, without a space. Distances are along its baseline, and across it towards its foot."""

    def __init__(self, characters: list[Character]) -> None:
        self.characters, self.run = characters, characters[0].run
        self.box = _union([each.box for each in characters])
        ends = characters[0], characters[-1]
        (x, y), (left, top, right, bottom) = self.run.direction, ends[0].box
        self.baseline, last_baseline = (each.origin[1] * x - each.origin[0] * y for each in ends)
        starts = [each.origin[0] * x + each.origin[1] * y for each in ends]
        middles = [((each.box[0] + each.box[2]) * x + (each.box[1] + each.box[3]) * y) / 2 for each in ends]
        self.start, self.end = (
            min(starts),
            max(2 * middle - start for start, middle in zip(starts, middles, strict=True)),
        )
        # A Type 3 font has a scale of its own, so its stated size may be far too small.
        ink = min(right - left, bottom - top)
        self.height = self.run.height if self.run.height > ink / 2 else 2 * ink
        self.is_vertical = abs(last_baseline - self.baseline) > _MAX_RAISE * self.height


class _Line:
    def __init__(self, first: _Word) -> None:
        self.words, self._largest = [first], first
        self._start, self._end = first.start, first.end

    def continues_with(self, word: _Word) -> bool:
        largest = self._largest
        height = max(largest.height, word.height)
        neighbours = self.words[-1].characters[-1], word.characters[0]
        is_wide = any(unicodedata.east_asian_width(each.text) in ("W", "F") for each in neighbours)
        return (
            math.dist(word.run.direction, largest.run.direction) < 0.01
            and abs(word.baseline - largest.baseline) <= _MAX_RAISE * height
            and max(word.start - self._end, self._start - word.end) <= (_MAX_WIDE_GAP if is_wide else _MAX_GAP) * height
        )

    def add(self, word: _Word) -> None:
        self.words.append(word)
        self._start, self._end = min(self._start, word.start), max(self._end, word.end)
        if word.height > self._largest.height:
            self._largest = word

    def text(self) -> str | None:
        """None if only the pixels can tell."""
        characters = [character for word in self.words for character in word.characters]
        text = "".join(" " + each.text if each.starts_word else each.text for each in characters).strip()
        text = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace").replace("\xad", "-")
        if text.startswith(tuple(_SYMBOL_BULLETS)):
            text = "•" + text[1:]
        is_known = all(each.is_mapped for each in characters) and not any(map(_is_unknown, set(text)))
        if not is_known or any(word.is_vertical for word in self.words):
            return None
        return _VARIANT_FORMS.sub(lambda form: unicodedata.normalize("NFKC", form[0]), text)

    def corners(self) -> list[tuple[float, float]]:
        word = self._largest
        top, foot = word.baseline - _ASCENT * word.height, word.baseline + _DESCENT * word.height
        corners, (x, y) = (
            [(self._start, top), (self._end, top), (self._end, foot), (self._start, foot)],
            word.run.direction,
        )
        return [(along * x - across * y, along * y + across * x) for along, across in corners]


def read_text_layer(content: Content, pixels: bytearray, size: Size) -> Message | None:
    """In pixels. None where the page is better read from its pixels alone."""
    if len(content.characters) > _MAX_CHARACTERS:
        return None
    scale = size[0] / content.size[0], size[1] / content.size[1]
    seen = (
        word
        for word in _words(content.characters)
        if _is_on_top(word, content) and _has_ink(_in_pixels(word.box, scale, size), pixels, size[0])
    )
    lines, unknown = [], []
    for line in _lines(seen):
        if text := line.text():
            lines.append((text, [[round(x * scale[0], 1), round(y * scale[1], 1)] for x, y in line.corners()]))
        else:
            unknown.append(_union([word.box for word in line.words]))
    is_mostly_lost = 2 * sum(len(text.replace(" ", "")) for text, _ in lines) <= len(content.characters)
    is_vertical = len(lines) > 3 and 2 * sum(len(text) == 1 and text.isalpha() for text, _ in lines) > len(lines)
    if is_mostly_lost or is_vertical or len(lines) > _MAX_LINES:
        return None
    boxes = [*(picture.box for picture in content.pictures), *content.shapes, *unknown]
    if (unread := _regions(boxes)) is None:
        return None
    unread_pixels = [_in_pixels(box, scale, size) for box in unread]
    return {"lines": lines, "unread": [box for box in unread_pixels if box[0] < box[2] and box[1] < box[3]]}


def _is_unknown(character: str) -> bool:
    return character == "\ufffd" or unicodedata.category(character) in ("Cc", "Co")


def _words(characters: list[Character]) -> Iterator[_Word]:
    start = 0
    for end, character in enumerate(characters):
        if end and (character.starts_word or character.run is not characters[start].run):
            yield _Word(characters[start:end])
            start = end
    if characters:
        yield _Word(characters[start:])


def _lines(words: Iterable[_Word]) -> list[_Line]:
    lines: list[_Line] = []
    for word in words:
        if lines and lines[-1].continues_with(word):
            lines[-1].add(word)
        else:
            lines.append(_Line(word))
    return lines


def _union(boxes: list[Box]) -> Box:
    lefts, tops, rights, bottoms = zip(*boxes, strict=True)
    return min(lefts), min(tops), max(rights), max(bottoms)


def _in_pixels(box: Box, scale: tuple[float, float], size: Size) -> tuple[int, int, int, int]:
    left, top = (max(0, math.floor(box[axis] * scale[axis])) for axis in (0, 1))
    right, bottom = (min(size[axis], math.ceil(box[axis + 2] * scale[axis])) for axis in (0, 1))
    return left, top, right, bottom


def _is_on_top(word: _Word, content: Content) -> bool:
    """Programs that make a scan searchable write their text invisibly, or behind the scan."""
    run, (left, top, right, bottom) = word.run, word.box
    x, y = (left + right) / 2, (top + bottom) / 2
    return run.is_painted and not any(
        picture.order > run.order and picture.box[0] < x < picture.box[2] and picture.box[1] < y < picture.box[3]
        for picture in content.pictures
    )


def _has_ink(box: tuple[int, int, int, int], pixels: bytearray, width: int) -> bool:
    """Not so for white on white, and for text that is blacked out, clipped or in a layer that is switched off."""
    left, top, right, bottom = box
    left, right = max(0, left - 1), min(width, right + 1)
    rows = (pixels[3 * (width * y + left) : 3 * (width * y + right)] for y in range(top, bottom))
    return any(row[3:] != row[:-3] for row in rows)


def _regions(boxes: list[Box]) -> list[Box] | None:
    """Joins boxes that lie close, as the letters of a word do. None if they are too many to be read one by one."""
    regions: list[Box] = []
    for left, top, right, bottom in boxes:
        margin = min(max(right - left, bottom - top), 6)
        joined: Box = left - margin, top - margin, right + margin, bottom + margin
        while touching := [region for region in regions if _overlap(region, joined)]:
            regions = [region for region in regions if region not in touching]
            joined = _union([joined, *touching])
        regions.append(joined)
        if len(regions) > _MAX_UNREAD:
            return None
    return regions


def _overlap(one: Box, other: Box) -> bool:
    """Or nearly so: in whole pixels they are to be disjoint as well."""
    return one[0] < other[2] + 2 and other[0] < one[2] + 2 and one[1] < other[3] + 2 and other[1] < one[3] + 2
