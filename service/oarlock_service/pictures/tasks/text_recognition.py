"""Text recognition by connectionist temporal classification (CTC): one line's pixels to its text."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import islice
from typing import Annotated, Any, Self, TypeVar

import numpy as np

from oarlock import ModelError
from oarlock.model import CONFIG_FILE, Section, edits
from oarlock_service.core.jobs import Tensors
from oarlock_service.core.request import Request
from oarlock_service.keys import SIDE, Key, Pixels, TargetSide, Threshold
from oarlock_service.pictures import steps
from oarlock_service.pictures.findings import Array, Finding, unexpected
from oarlock_service.pictures.preparing import Placement
from oarlock_service.pictures.recipe import Channels, Mean, Std, picture_input, picture_shape
from oarlock_service.pictures.sidecars import (
    follow_paddlex,
    read_pair,
)
from oarlock_service.pictures.steps import Geometry, Pad, exactly
from oarlock_service.pictures.tasks.task import Part, Task, in_pieces
from oarlock_service.pictures.text.characters import Character, Reading, Stretch, filled, gaps_in, joined
from oarlock_service.pictures.text.strips import Strip

T = TypeVar("T")

_MAX_LINE_WIDTH = 3200
_PIECE, _OVERLAP, _AROUND_A_GAP = 32, 6, (4, 6.6)  # in multiples of a line's height
_LOWEST_LINE = 6  # Fewer pixels hold no text, and would be stretched into any number of pieces.
_BLANK = 0


def _characters_of(lines: list[str]) -> list[str]:
    """Spaces around a character are slips. A line of them alone is left to `fitted`, unless it is the last."""
    return [line.strip(" \t") for line in lines[:-1]] + [line.strip(" \t") or " " for line in lines[-1:]]


@dataclass(frozen=True, kw_only=True)
class TextRecognition(Task):
    name = "text-recognition"
    last_steps = (edits.read_characters,)

    width: TargetSide = 320
    """The least that a line is padded to."""
    height: Annotated[Pixels, replace(SIDE, most_per_request=128)] = 48
    channels: Channels = "bgr"
    mean: Mean = (0.5,)
    std: Std = (0.5,)
    dictionary: Annotated[
        tuple[str, ...], Key("a list of characters, or a file's name", from_lines=_characters_of)
    ] = ()
    threshold: Threshold = 0

    @staticmethod
    def is_named_by(sidecar: Section) -> bool:
        return sidecar.section("PostProcess").text("name") == "CTCLabelDecode"

    def following(self, sidecar: Section, file_name: str) -> Self:
        def resize(task: Self, fields: Section) -> Self:
            """The one step both resizes and normalises."""
            return task.sized(*read_pair(fields, "image_shape")[::-1]) if "image_shape" in fields else task

        task = follow_paddlex(self, sidecar, RecResizeImg=resize)
        return replace(task, dictionary=sidecar.section("PostProcess").texts("character_dict"))

    def sized(self, width: int, height: int) -> Self:
        return replace(self, width=width or self.width, height=height or self.height)

    def checked(self) -> Self:
        if not self.dictionary:
            raise ModelError(f"{self.model.source.folder / CONFIG_FILE}: text recognition needs `dictionary: <file>`")
        if (shape := self.model.outputs[0].shape) and shape[-1] > 0:
            return replace(self, dictionary=fitted(self.dictionary, shape[-1]))
        return self

    @cached_property
    def _widest(self) -> int:
        return self.width if picture_shape(picture_input(self.inputs))[2] == self.width else _MAX_LINE_WIDTH

    def geometry(self) -> Geometry:
        return [steps.text_line(self.height, self.width, self._widest)], [Pad(exactly(self.width, self.height))]

    async def read(self, request: Request, pixels: Array) -> list[Finding]:
        [line] = await self.read_lines(request, pixels, [Strip.whole(pixels)])
        return [{"text": line.text, "score": line.score}] if line.text and line.score >= self.threshold else []

    async def read_lines(self, request: Request, pixels: Array, strips: Sequence[Strip]) -> list[Reading]:
        """A line that is too long for the model is read in overlapping pieces."""
        pieces = await in_pieces(request, "preprocess", self._pieces, strips)
        read = await self._read(request, pixels, strips, pieces)
        lines = await _each(request, joined, read, pieces)
        # In a long line of Chinese, PP-OCRv5 may pass over simple characters and still score high. In a short one it
        # seldom does, so each gap is read again with only its neighbours.
        for length in _AROUND_A_GAP:
            gaps = await _each(request, gaps_in, lines)
            if not any(gaps):
                break
            around = [[_around(gap, length / it.aspect) for gap in its] for it, its in zip(strips, gaps, strict=True)]
            lines = await _each(request, filled, lines, gaps, await self._read(request, pixels, strips, around))
        return await _each(request, Reading.of, lines, [strip.aspect for strip in strips])

    async def _read(
        self, request: Request, pixels: Array, strips: Sequence[Strip], stretches: Sequence[Sequence[Stretch]]
    ) -> list[list[list[Character]]]:
        """The characters in each stretch of each strip."""
        wanted = [(strip, each) for strip, its in zip(strips, stretches, strict=True) for each in its]
        pieces = await in_pieces(request, "preprocess", lambda both: _Piece.of(pixels, *both), wanted)
        read = iter(await self.run_all(request, pieces, lambda at, *answer: self._characters(pieces[at], *answer)))
        return [[*islice(read, len(its))] for its in stretches]

    def _pieces(self, strip: Strip) -> list[Stretch]:
        if strip.aspect <= self._widest / self.height or strip.size[1] < _LOWEST_LINE:
            return [(0, 1)]
        longest = min(_PIECE, self._widest / self.height)
        overlap = min(_OVERLAP, longest / 2) / strip.aspect
        count = math.ceil((1 - overlap) / (longest / strip.aspect - overlap))
        step = (1 - overlap) / count
        return [(number * step, (number + 1) * step + overlap) for number in range(count)]

    def _characters(self, piece: "_Piece", outputs: Tensors, placement: Placement) -> list[Character]:
        if list(outputs) != ["classes", "scores", "class_count"]:
            raise unexpected(outputs.values(), "character scores for each step along the line")
        (best, scores, class_count), dictionary = (output[0] for output in outputs.values()), self.dictionary
        if class_count != len(dictionary) + 2:
            dictionary = fitted(dictionary, int(class_count))
        borders = np.flatnonzero(np.diff(best, prepend=-1, append=-1))
        starts, ends = (each[best[borders[:-1]] != _BLANK] for each in (borders[:-1], borders[1:]))
        places = ((starts + ends) / 2 / len(best) * placement.canvas[0] / placement.extent[0]).clip(max=1)
        texts = ((index <= len(dictionary) and dictionary[index - 1]) or " " for index in best[starts].tolist())
        places = piece.start + places * (piece.end - piece.start)
        return list(map(Character, texts, scores[starts].tolist(), places.tolist()))


@dataclass(frozen=True)
class _Piece(Part):
    start: float
    end: float
    """As fractions of its line's length."""

    @classmethod
    def of(cls, pixels: Array, strip: Strip, stretch: Stretch) -> Self:
        part = strip if stretch == (0, 1) else strip.part(*stretch)
        return cls(part.size, partial(part.cut, pixels), *stretch)


async def _each(request: Request, function: Callable[..., T], *arguments: Sequence[Any]) -> list[T]:
    return await in_pieces(request, "postprocess", lambda its: function(*its), [*zip(*arguments, strict=True)])


def _around(gap: Stretch, length: float) -> Stretch:
    middle, reach = sum(gap) / 2, max(length, gap[1] - gap[0]) / 2
    return max(0, middle - reach), min(1, middle + reach)


def fitted(dictionary: tuple[str, ...], classes: int) -> tuple[str, ...]:
    """A recogniser's classes are the blank, the dictionary, and in most models a space.

    So their number tells whether an empty line is a slip, or a space that an editor has trimmed. One line too many
    looks like the dictionary of a model without a space, and would make every later character wrong.
    """
    spare = classes - len(dictionary)
    empty = [at for at, each in enumerate(dictionary) if not each]
    if spare == 1 and empty:
        raise ModelError(f"line {empty[0] + 1} of the dictionary is empty, which is no character: remove it")
    if spare == 1 and dictionary[0] in ("blank", "<blank>"):
        raise ModelError(f"the dictionary starts with {dictionary[0]!r}, which is no character: leave the blank out")
    if spare in (1, 2):
        return dictionary
    if spare + len(empty) == 2:
        return tuple(np.delete(np.array(dictionary, object), empty))
    raise ModelError(
        f"the dictionary has {len(dictionary)} characters, but the model has {classes} classes: "
        f"it was trained with a dictionary of {classes - 2} or {classes - 1}"
        + (f", and line {empty[0] + 1} is empty" if empty else "")
    )
