"""Two replies side by side: equal keys and types, and values within bounds."""

import base64
import io
from collections.abc import Callable
from typing import Any

import numpy as np
from PIL import Image


def _furthest(theirs: Any, ours: Any) -> float:
    return float(np.abs(np.subtract(theirs, ours)).max(initial=0))


def _share_unequal(theirs: Any, ours: Any) -> float:
    return float(np.not_equal(theirs, ours).mean())


def _decoded(mask: dict[str, Any]) -> np.ndarray:
    """COCO's compressed run lengths, read a character at a time."""
    runs, number, shift = list[int](), 0, 0
    for code in (ord(character) - 48 for character in mask["rleResult"]):
        number, shift = number | (code & 31) << shift, shift + 5
        if not code & 32:
            runs.append(number - bool(code & 16) * 2**shift + (runs[-2] if len(runs) > 2 else 0))
            number = shift = 0
    return np.repeat(np.arange(len(runs)) % 2, runs).reshape(mask["size"], order="F")


def _masks_apart(theirs: Any, ours: Any) -> float:
    """An edge that lies near half a pixel may round either way, so the crops are also tried from their far corners."""
    first, second = _decoded(theirs), _decoded(ours)
    height, width = np.minimum(first.shape, second.shape)
    if _furthest(first.shape, second.shape) > 1 or not height * width:
        return float(first.shape != second.shape)
    corners = [(slice(None, None, down), slice(None, None, across)) for down in (1, -1) for across in (1, -1)]
    return min(_share_unequal(first[at][:height, :width], second[at][:height, :width]) for at in corners)


def _sizes_apart(theirs: str, ours: str) -> float:
    first, second = (Image.open(io.BytesIO(base64.b64decode(text))) for text in (theirs, ours))
    return _furthest(first.size, second.size) if first.format == second.format else np.inf


BOUNDS: dict[str, tuple[tuple[str, ...], Callable[[Any, Any], float], float]] = {
    "object box, px": (("bbox",), _furthest, 0.2),
    "line box, px": (("dt_polys", "rec_polys", "rec_boxes"), _furthest, 12),
    "word box, px": (("text_word_boxes",), lambda *both: max(map(_furthest, *both), default=0), 16),
    "score": (("score",), _furthest, 0.001),
    "text score": (("rec_scores",), _furthest, 0.06),
    "labels, share": (("labelMap",), _share_unequal, 0.001),
    "mask, share": (("mask",), _masks_apart, 0.005),
    "drawing's size, px": (("image", "inputImage", "ocrImage"), _sizes_apart, 0),
}
"""What is measured: its keys, how, and the largest difference allowed. All other values must be equal."""

_AT_ONE_SCALE = {"line box, px": 1}
"""Oarlock's text detector chooses its own scale, which moves a line's margins, unless the request sets one."""

_TYPE_ONLY = {"logId", "errorMsg", "limit_side_len", "max_side_limit", "docPreprocessingImage"}
_UNORDERED = {"detectedObjects", "instances"}


class Comparison:
    def __init__(self, theirs: Any, ours: Any, request: dict[str, Any]) -> None:
        self._tighter = _AT_ONE_SCALE if request.get("textDetLimitType") == "max" else {}
        self.faults: list[str] = []
        self._largest: dict[str, float] = {}
        self._compare(theirs, ours, "", "")

    def __str__(self) -> str:
        measured = [f"{name} {value:.2g}" for name, value in self._largest.items()]
        return "; ".join([*(f"FAULT: {fault}" for fault in self.faults[:5]), *measured]) or "equal"

    def _compare(self, theirs: Any, ours: Any, key: str, path: str) -> None:
        bound = next(((name, *rest) for name, (keys, *rest) in BOUNDS.items() if key in keys), None)
        if (bound or key in _TYPE_ONLY) and _form(theirs) == _form(ours):
            if bound:
                name, measure, most = bound
                difference, most = measure(theirs, ours), self._tighter.get(name, most)
                self._largest[name] = max(difference, self._largest.get(name, 0))
                if not difference <= most:
                    self.faults.append(f"{path} differs by {difference:.3g}, over {most}")
        elif isinstance(theirs, dict) and isinstance(ours, dict) and theirs.keys() == ours.keys():
            for name in theirs:
                self._compare(theirs[name], ours[name], name, f"{path}.{name}")
        elif not bound and isinstance(theirs, list) and isinstance(ours, list) and len(theirs) == len(ours):
            partners = _nearest(theirs, ours) if key in _UNORDERED else ours
            for index, (first, second) in enumerate(zip(theirs, partners, strict=True)):
                self._compare(first, second, "", f"{path}[{index}]")
        elif type(theirs) is not type(ours) or theirs != ours:
            self.faults.append(f"{path} is {_brief(ours)}, and in PaddleX {_brief(theirs)}")


def _form(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _form(item) for name, item in value.items()}
    return [_form(item) for item in value] if isinstance(value, list) else type(value)


def _nearest(theirs: list[Any], ours: list[Any]) -> list[Any]:
    left, partners = list(ours), []
    for each in theirs:
        distances = [
            (other["categoryId"] != each["categoryId"], _furthest(each["bbox"], other["bbox"])) for other in left
        ]
        partners.append(left.pop(distances.index(min(distances))))
    return partners


def _brief(value: Any) -> str:
    length = f"{len(value)} long: " if isinstance(value, list) else ""
    return length + str(list(value) if isinstance(value, dict) else value)[:160]
