"""What the routes that read text share: their fields, and OCR's `prunedResult`."""

import re
from dataclasses import replace
from typing import Literal

import numpy as np
from pydantic import Field

from oarlock import InputError
from oarlock_service.pictures.findings import Array, box_around
from oarlock_service.pipelines.ocr import Ocr, PageText, TextLine
from oarlock_service.protocols.paddlex.pages import FileFields, Sheet
from oarlock_service.protocols.paddlex.route import Json, Score

_HAN = "\u4e00-\u9fff"
_LETTER = rf"[^\W_{_HAN}]"
_WORD = re.compile(rf"[{_HAN}]|{_LETTER}(?:{_LETTER}|-|\.(?=\d))*|[\W_]+")


class TextFields(FileFields):
    use_doc_orientation_classify: bool | None = None
    use_doc_unwarping: bool | None = None
    use_textline_orientation: bool | None = None
    text_det_limit_side_len: int | None = Field(default=None, ge=1)
    text_det_limit_type: Literal["min", "max", "resize_long"] | None = None
    text_det_thresh: Score | None = None
    text_det_box_thresh: Score | None = None
    text_det_unclip_ratio: float | None = Field(default=None, ge=0, le=10)
    text_rec_score_thresh: Score | None = None

    def options(self) -> dict[str, object]:
        """As the pipeline names them."""
        options = {
            "min_side" if self.text_det_limit_type in (None, "min") else "max_side": self.text_det_limit_side_len,
            "pixel_threshold": self.text_det_thresh,
            "box_threshold": self.text_det_box_thresh,
            "unclip_ratio": self.text_det_unclip_ratio,
            "threshold": self.text_rec_score_thresh,
        }
        return {name: value for name, value in options.items() if value is not None}


def switched(ocr: Ocr, fields: TextFields) -> Ocr:
    """Without the steps that the request switches off. One that it switches on must have its model."""
    if fields.use_doc_unwarping:
        raise InputError("useDocUnwarping is true, but Oarlock does not unwarp pages; send false, or leave it out")
    for is_asked, model, name, labels in [
        (fields.use_doc_orientation_classify, ocr.page_orientation, "useDocOrientationClassify", "four"),
        (fields.use_textline_orientation, ocr.line_orientation, "useTextlineOrientation", "two"),
    ]:
        if is_asked and model is None:
            raise InputError(
                f"{name} is true, but its model is not loaded; send false, or name a classifier with {labels} labels "
                "under `orientation` in the pipeline's oarlock.yaml"
            )
    # In PaddleX either field switches both steps off, unless the other is true.
    if not fields.use_doc_orientation_classify and False in (
        fields.use_doc_orientation_classify,
        fields.use_doc_unwarping,
    ):
        ocr = replace(ocr, page_orientation=None)
    return replace(ocr, line_orientation=None) if fields.use_textline_orientation is False else ocr


def turns_of(ocr: Ocr, page: PageText) -> int:
    """Coordinates are those of the turned page only if the reply says that it was turned."""
    return page.turns if ocr.page_orientation else 0


def pruned_result(ocr: Ocr, page: PageText, sheet: Sheet, word_boxes: bool = False) -> Json:
    detector, turns = ocr.detector, turns_of(ocr, page)

    def placed(points: Array) -> Array:
        return np.asarray(((page.upright(points) if turns else points) * sheet.scale).round(), int)

    polygons = [placed(line.polygon) for line in page.lines]
    kept = [pair for pair in zip(page.lines, polygons, strict=True) if pair[0].score >= ocr.recognizer.threshold]
    result: Json = {
        "model_settings": {
            "use_doc_preprocessor": ocr.page_orientation is not None,
            "use_textline_orientation": ocr.line_orientation is not None,
        }
    }
    if ocr.page_orientation:
        settings = {"use_doc_orientation_classify": True, "use_doc_unwarping": False}
        result["doc_preprocessor_res"] = {"model_settings": settings, "angle": 90 * turns}
    result |= {
        "dt_polys": [polygon.tolist() for polygon in polygons],
        "text_det_params": {
            "limit_side_len": detector.max_side or detector.min_side,
            "limit_type": "max" if detector.max_side else "min",
            "thresh": float(detector.pixel_threshold),
            "max_side_limit": detector.max_side or max(sheet.size),
            "box_thresh": float(detector.threshold),
            "unclip_ratio": float(detector.unclip_ratio),
        },
        "text_type": "general",
    }
    if page.lines:
        result["textline_orientation_angles"] = [
            int(each.flipped) if ocr.line_orientation else -1 for each in page.lines
        ]
    result |= {
        "text_rec_score_thresh": float(ocr.recognizer.threshold),
        "return_word_box": word_boxes,
        "rec_texts": [line.text for line, _ in kept],
        "rec_scores": [float(line.score) for line, _ in kept],
        "rec_polys": [polygon.tolist() for _, polygon in kept],
        "rec_boxes": [box_around(polygon) for _, polygon in kept],
    }
    if word_boxes:
        words = [_words(line) for line, _ in kept]
        result["text_word_boxes"] = [[box_around(placed(corners)) for _, corners in line] for line in words]
        result["text_word"] = [[word for word, _ in line] for line in words]
    return result


def _words(line: TextLine) -> list[tuple[str, Array]]:
    """Each Chinese character is a word, and so is each stretch of spaces and punctuation."""
    return [
        (word[0], line.part(line.spans[word.start()][0], line.spans[word.end() - 1][1]))
        for word in _WORD.finditer(line.text)
    ]
