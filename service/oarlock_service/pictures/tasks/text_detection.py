"""Text detection by differentiable binarisation (DB): from a map of probabilities to the outlines of lines."""

import math
import re
from dataclasses import dataclass, replace
from functools import partial
from typing import Annotated, Self, TypeVar

import numpy as np
import pyclipper  # type: ignore[import-untyped]
from pydantic import Field

from oarlock.model import Section, edits
from oarlock_service.core.jobs import Tensors
from oarlock_service.keys import NUMERIC, Key, Side, Threshold
from oarlock_service.pictures import steps
from oarlock_service.pictures.findings import Array, Finding, as_score, outlined, unexpected
from oarlock_service.pictures.opencv import cv2
from oarlock_service.pictures.outlines import reading_order, rectangle
from oarlock_service.pictures.preparing import Placement
from oarlock_service.pictures.recipe import Channels, without_slivers
from oarlock_service.pictures.sidecars import (
    LONGEST_SIDE,
    add_steps,
    follow_paddlex,
    read_pair,
    read_side,
    unnormalised,
)
from oarlock_service.pictures.steps import Geometry, Resize, exactly
from oarlock_service.pictures.tasks.task import Task

T = TypeVar("T", bound="TextDetection")

# In the map's pixels. The network marks only the core of a line, which is then widened.
_THINNEST_CORE = 3
_THINNEST_LINE = 5
_BYTES_PER_MAP_PIXEL = 4  # masks: as found, dilated, as OpenCV copies it, and of one line


@dataclass(frozen=True)
class Line:
    polygon: Array  # whole pixels of the picture; a rectangle runs clockwise from its top left corner
    score: float


@dataclass(frozen=True, kw_only=True)
class TextDetection(Task):
    name = "text-detection"
    last_steps = (edits.threshold_map,)

    channels: Channels = "bgr"
    min_side: Side = 0
    max_side: Side = 960
    threshold: Threshold = 0.6
    pixel_threshold: Threshold = 0.3
    unclip_ratio: Annotated[float, Field(ge=0, le=10), NUMERIC, Key("a number from 0 to 10", per_request=True)] = 1.5

    max_candidates: int = 1000
    dilate: bool = False
    score_by_outline: bool = False  # instead of by the rectangle around it
    curved: bool = False  # outlines of any number of corners, instead of rectangles

    @staticmethod
    def is_named_by(sidecar: Section) -> bool:
        return sidecar.section("PostProcess").text("name") == "DBPostProcess"

    def following(self, sidecar: Section, file_name: str) -> Self:
        post = sidecar.section("PostProcess")
        resize = partial(_text_resize, model_name=sidecar.section("Global").text("model_name"))
        return replace(
            follow_paddlex(unnormalised(self), sidecar, DetResizeForTest=resize),
            pixel_threshold=post.number("thresh", self.pixel_threshold, 0, 1),
            threshold=post.number("box_thresh", self.threshold, 0, 1),
            unclip_ratio=post.number("unclip_ratio", 2, 0, 10),
            max_candidates=post.integer("max_candidates", self.max_candidates),
            dilate=post.flag("use_dilation", False),
            score_by_outline=post.choice("score_mode", ("fast", "slow")) == "slow",
            curved=post.choice("box_type", ("quad", "poly")) == "poly",
        )

    def sized(self, width: int, height: int) -> Self | None:
        return (task := super().sized(width, height)) and replace(task, max_side=0)

    def geometry(self) -> Geometry:
        if self.max_side:
            return steps.text_page(self.min_side, self.max_side), self.final_steps
        return without_slivers(self.steps, self.final_steps)

    def settings_as_inputs(self, placement: Placement) -> Tensors:
        return {"threshold": np.array([self.pixel_threshold], np.float32)}

    def bytes_to_interpret(self, outputs: Tensors, placement: Placement) -> int:
        return _BYTES_PER_MAP_PIXEL * next(iter(outputs.values())).size

    def interpret(self, outputs: Tensors, placement: Placement) -> list[Finding]:
        lines = self.lines(outputs, placement)
        order = reading_order([line.polygon for line in lines])
        return [{"score": as_score(lines[index].score), **outlined(lines[index].polygon)} for index in order]

    def lines(self, outputs: Tensors, placement: Placement) -> list[Line]:
        if list(outputs) != ["levels"]:
            raise unexpected(outputs.values(), "a map of text probabilities")
        levels = outputs["levels"][0]
        placement = placement.onto(levels)
        is_text: Array = (levels > 0).view(np.uint8)
        if self.dilate:
            is_text = cv2.dilate(is_text, np.ones((2, 2), np.uint8))
        contours, _ = cv2.findContours(is_text, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
        # Specks go before candidates are counted, or the dust on a scan would crowd out its text.
        cores = [(contour, core) for contour in contours if (core := _core(contour, self)) is not None]

        lines = []
        for contour, core in cores[: self.max_candidates]:
            level = _mean_inside(levels, contour[:, 0] if self.score_by_outline and not self.curved else core)
            score = edits.probability_of(level, self.pixel_threshold)
            if score >= self.threshold and (outline := _widened(core, self)) is not None:
                polygon = placement.to_picture(outline).round().clip(0, placement.picture).astype(np.int32)
                if np.ptp(polygon, axis=0).all():
                    lines.append(Line(polygon, score))
        return lines


def _text_resize(task: T, fields: Section, model_name: str) -> T:
    if "image_shape" in fields:
        height, width = read_pair(fields, "image_shape")

        def proportional(old_width: int, old_height: int) -> tuple[int, int]:
            return math.ceil(min(old_width * height / old_height, LONGEST_SIDE) / 32) * 32, height

        rule = proportional if fields.flag("keep_ratio", False) else exactly(width, height)
        return replace(add_steps(task, Resize(rule)), max_side=0)
    if "limit_side_len" in fields:
        side, kind = (
            read_side(fields, "limit_side_len"),
            fields.choice("limit_type", ("min", "max", "resize_long"), "min"),
        )
    elif not model_name or re.fullmatch(r"PP-OCRv\d+_[a-z]+_det", model_name):
        side, kind = read_side(fields, "resize_long", 960), "max"  # PaddleX takes it as a limit, not as a target
    else:
        side, kind = read_side(fields, "resize_long", 736), "min"
    return replace(task, min_side=0 if kind == "max" else side, max_side=LONGEST_SIDE if kind == "min" else side)


def _core(contour: Array, task: TextDetection) -> Array | None:
    if task.curved:
        outline = cv2.approxPolyDP(contour, 0.002 * cv2.arcLength(contour, True), True)[:, 0]
        return outline if len(outline) >= 4 else None
    corners, thickness = rectangle(contour)
    return corners if thickness >= _THINNEST_CORE else None


def _mean_inside(levels: Array, polygon: Array) -> float:
    last = np.array(levels.shape[::-1]) - 1
    left, top = np.floor(polygon.min(axis=0)).clip(0, last).astype(int)
    right, bottom = np.ceil(polygon.max(axis=0)).clip(0, last).astype(int)
    window = levels[top : bottom + 1, left : right + 1]
    inside = np.zeros(window.shape, np.uint8)
    cv2.fillPoly(inside, [(polygon - (left, top)).astype(np.int32)], 1)
    return cv2.mean(window, inside)[0]


def _widened(core: Array, task: TextDetection) -> Array | None:
    offset = pyclipper.PyclipperOffset()
    offset.AddPath(core.astype(np.int32).tolist(), pyclipper.JT_ROUND, pyclipper.ET_CLOSEDPOLYGON)
    paths = offset.Execute(cv2.contourArea(core) * task.unclip_ratio / cv2.arcLength(core, True))
    if not paths:
        return None
    outline = np.array(paths[0], np.int32)
    corners, thickness = rectangle(outline)
    if thickness < _THINNEST_LINE:
        return None
    return outline if task.curved else corners
