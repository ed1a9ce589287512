"""Text detection: the outlines of a picture's lines, at a scale at which its smallest print is legible."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Annotated, Self, TypeVar

import numpy as np
from pydantic import Field

from oarlock import TooLargeError
from oarlock.model import Section, edits
from oarlock_service.core.jobs import Tensors
from oarlock_service.core.request import Request
from oarlock_service.keys import NUMERIC, Key, Side, TargetSide, Threshold
from oarlock_service.pictures import steps
from oarlock_service.pictures.findings import Array, Finding, as_score, outlined, unexpected
from oarlock_service.pictures.opencv import cv2
from oarlock_service.pictures.preparing import Placement
from oarlock_service.pictures.recipe import Channels, without_slivers
from oarlock_service.pictures.sidecars import add_steps, follow_paddlex, read_pair, read_side, unnormalised
from oarlock_service.pictures.steps import LONGEST_SIDE, Geometry, Resize, exactly
from oarlock_service.pictures.tasks.task import Part, Task, in_pieces
from oarlock_service.pictures.text import legibility
from oarlock_service.pictures.text.order import reading_order
from oarlock_service.pictures.text.regions import Binarisation, Region, with_large_print
from oarlock_service.pictures.text.tiles import Tile, cut_tile, sheet_for, tiles_of

T = TypeVar("T", bound="TextDetection")

MAX_LINES = 10_000
_MAX_CONTOURS = 20 * MAX_LINES  # specks included
_BYTES_PER_MAP_PIXEL = 5  # the levels, and masks: as found, dilated, as OpenCV copies it, and of one line
_OVERVIEW_SCALE = 1 / 4
_LARGE_PRINT = 32  # a line's height in the overview


@dataclass(frozen=True, kw_only=True)
class TextDetection(Task):
    name = "text-detection"
    last_steps = (edits.threshold_map,)

    channels: Channels = "bgr"
    min_side: TargetSide = 0
    max_side: Side = 0
    """With one, the detector sees the picture once, at that size at most."""
    threshold: Threshold = 0.6
    pixel_threshold: Threshold = 0.3
    unclip_ratio: Annotated[float, Field(ge=0, le=10), NUMERIC, Key("a number from 0 to 10", per_request=True)] = 1.5

    dilate: bool = False
    score_by_outline: bool = False
    curved: bool = False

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
            dilate=post.flag("use_dilation", False),
            score_by_outline=post.choice("score_mode", ("fast", "slow")) == "slow",
            curved=post.choice("box_type", ("quad", "poly")) == "poly",
        )

    def sized(self, width: int, height: int) -> Self | None:
        return (task := super().sized(width, height)) and replace(task, max_side=0)

    @property
    def suits_the_print(self) -> bool:
        """Whether the scale is ours to choose, since no setting gives a size."""
        return not (self.max_side or self.steps or self.final_steps)

    def geometry(self) -> Geometry:
        if self.max_side:
            return steps.text_page(self.min_side, self.max_side), self.final_steps
        return without_slivers(self.steps, self.final_steps)

    def settings_as_inputs(self, placement: Placement) -> Tensors:
        return {"threshold": np.array([self.pixel_threshold], np.float32)}

    async def read(self, request: Request, pixels: Array) -> list[Finding]:
        return await request.work("postprocess", _findings, await self.find(request, pixels))

    async def find(self, request: Request, pixels: Array) -> list[Region]:
        if not self.suits_the_print:
            levels, placement = await self.run(request, pixels, lambda outputs, placement: (_map(outputs), placement))
            with request.hold(_BYTES_PER_MAP_PIXEL * levels.size):
                return await self._regions(request, levels, placement.onto(levels), has_margin=False)

        size = pixels.shape[1], pixels.shape[0]
        scale = legibility.scale_for(size, await _print_size(request, pixels), self.min_side)
        sheets = sheet_for(size, scale), sheet_for(size, scale * _OVERVIEW_SCALE)
        with request.hold(_BYTES_PER_MAP_PIXEL * sum(math.prod(sheet.canvas) for sheet in sheets)):
            detail, overview = await self._maps(request, pixels, sheets)
            regions = await self._regions(request, detail, sheets[0])
            from_afar = await self._regions(request, overview, sheets[1])
            large = [each for each in from_afar if min(each.strip.size) * scale * _OVERVIEW_SCALE >= _LARGE_PRINT]
            return await request.work("postprocess", with_large_print, regions, large, sheets[1])

    async def _maps(self, request: Request, pixels: Array, sheets: Sequence[Placement]) -> list[Array]:
        maps, ground = [np.empty(sheet.canvas[::-1], np.int8) for sheet in sheets], legibility.ground_colour(pixels)
        tiles = [(number, tile) for number, sheet in enumerate(sheets) for tile in tiles_of(*sheet.canvas)]

        def paste(index: int, outputs: Tensors, _: Placement) -> None:
            number, tile = tiles[index]
            levels = cv2.resize(_map(outputs), tile.size, interpolation=cv2.INTER_NEAREST)
            maps[number][tile.y.kept, tile.x.kept] = levels[tile.y.kept_within, tile.x.kept_within]

        parts = [Part(tile.size, partial(cut_tile, pixels, sheets[number], tile, ground)) for number, tile in tiles]
        await self.run_all(request, parts, paste)
        return maps

    async def _regions(
        self, request: Request, levels: Array, placement: Placement, has_margin: bool = True
    ) -> list[Region]:
        rules = Binarisation(**{name: getattr(self, name) for name in Binarisation.__annotations__})
        contours = await request.work("postprocess", rules.contours, levels)
        if len(contours) <= _MAX_CONTOURS:
            found = await in_pieces(
                request, "postprocess", partial(rules.region, levels, placement, has_margin), contours
            )
            if len(regions := [region for region in found if region]) <= MAX_LINES:
                return regions
        raise TooLargeError(f"the picture has more than the limit of {MAX_LINES:,} lines of text; send it in parts")


async def _print_size(request: Request, pixels: Array) -> float:
    async def measure(tile: Tile) -> float:
        with request.hold(legibility.BYTES_PER_PIXEL * math.prod(tile.size)):
            return await request.work("preprocess", legibility.print_size, pixels, tile)

    return min(await request.each(measure, tiles_of(pixels.shape[1], pixels.shape[0])))


def _map(outputs: Tensors) -> Array:
    if list(outputs) != ["levels"]:
        raise unexpected(outputs.values(), "a map of text probabilities")
    return np.asarray(outputs["levels"][0])


def _findings(regions: list[Region]) -> list[Finding]:
    order = reading_order([region.outline for region in regions])
    return [{"score": as_score(regions[at].score), **outlined(regions[at].polygon)} for at in order]


def _text_resize(task: T, fields: Section, model_name: str) -> T:
    if "image_shape" in fields:
        height, width = read_pair(fields, "image_shape")

        def proportional(old_width: int, old_height: int) -> tuple[int, int]:
            return math.ceil(min(old_width * height / old_height, LONGEST_SIDE) / 32) * 32, height

        rule = proportional if fields.flag("keep_ratio", False) else exactly(width, height)
        return replace(add_steps(task, Resize(rule)), max_side=0)
    if "limit_side_len" in fields:
        side = read_side(fields, "limit_side_len")
        kind = fields.choice("limit_type", ("min", "max", "resize_long"), "min")
        return replace(task, min_side=0 if kind == "max" else side, max_side=0 if kind == "min" else side)
    if not model_name or re.fullmatch(r"PP-OCRv\d+_[a-z]+_det", model_name):
        return task  # Every export says `resize_long: 960`, which suited its test set and loses a page's small print.
    return replace(task, min_side=read_side(fields, "resize_long", 736))
