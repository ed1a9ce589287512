"""Text recognition by connectionist temporal classification (CTC): one line's pixels to its text."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Self

import numpy as np

from oarlock import ModelError
from oarlock.model import CONFIG_FILE, Section, edits
from oarlock_service.core.jobs import Tensors
from oarlock_service.keys import Key, Side, Threshold
from oarlock_service.pictures import steps
from oarlock_service.pictures.findings import Finding, as_score, unexpected
from oarlock_service.pictures.preparing import Placement
from oarlock_service.pictures.recipe import Channels, Mean, Std, picture_input, picture_shape
from oarlock_service.pictures.sidecars import (
    follow_paddlex,
    read_pair,
)
from oarlock_service.pictures.steps import Geometry, Pad, exactly
from oarlock_service.pictures.tasks.task import Task

_MAX_LINE_WIDTH = 3200
_BLANK = 0
_LEFT_TO_RIGHT_RUN_OR_CHARACTER = re.compile(r"[A-Za-z\d](?:[A-Za-z\d :*.,/%+-]*[A-Za-z\d])?|.")


@dataclass(frozen=True, kw_only=True)
class TextRecognition(Task):
    name = "text-recognition"
    last_steps = (edits.read_characters,)

    width: Side = 320
    """The least that a line is padded to."""
    height: Side = 48
    channels: Channels = "bgr"
    mean: Mean = (0.5,)
    std: Std = (0.5,)
    dictionary: Annotated[tuple[str, ...], Key("a list of characters, or a file's name", from_lines=list)] = ()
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

    def check(self) -> None:
        if not self.dictionary:
            raise ModelError(f"{self.model.source.folder / CONFIG_FILE}: text recognition needs `dictionary: <file>`")
        if (shape := self.model.outputs[0].shape) and shape[-1] > 0:
            check_dictionary(self.dictionary, shape[-1])

    def geometry(self) -> Geometry:
        is_fixed = picture_shape(picture_input(self.inputs))[2] == self.width
        line = steps.text_line(self.height, self.width, self.width if is_fixed else _MAX_LINE_WIDTH)
        return [line], [Pad(exactly(self.width, self.height))]

    def interpret(self, outputs: Tensors, placement: Placement) -> list[Finding]:
        if list(outputs) != ["classes", "scores", "class_count"]:
            raise unexpected(outputs.values(), "character scores for each step along the line")
        (best, scores, class_count), dictionary = (output[0] for output in outputs.values()), self.dictionary
        check_dictionary(dictionary, int(class_count))
        places = np.flatnonzero((best != _BLANK) & (np.diff(best, prepend=_BLANK) != 0))
        text = "".join(
            dictionary[index - 1] if index <= len(dictionary) else " " for index in best[places].tolist()
        ).strip()
        if not text:
            return []
        score = scores[places].mean()
        return [{"text": _logical_order(text), "score": as_score(score)}] if score >= self.threshold else []


def check_dictionary(dictionary: Sequence[str], classes: int) -> None:
    """A recogniser's classes are the blank, the dictionary, and in most models a space."""
    if classes - len(dictionary) not in (1, 2):
        raise ModelError(
            f"the dictionary has {len(dictionary)} characters, but the model has {classes} classes: "
            f"it was trained with a dictionary of {classes - 2} or {classes - 1}"
        )
    # With one line too many, a dictionary looks like that of a model without a space, and every character is wrong.
    if classes - len(dictionary) == 1 and dictionary[0] in ("", "blank", "<blank>"):
        raise ModelError(f"the dictionary starts with {dictionary[0]!r}, which is no character: leave the blank out")


def _logical_order(text: str) -> str:
    """The model reads from the left, also in Arabic. Numbers and Latin words within such a line keep their order."""
    directions = [unicodedata.bidirectional(character) for character in text]
    if directions.count("AL") + directions.count("R") <= directions.count("L"):
        return text
    return "".join(reversed(_LEFT_TO_RIGHT_RUN_OR_CHARACTER.findall(text)))
