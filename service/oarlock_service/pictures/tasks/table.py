"""Table structure, as SLANet and SLANeXt spell it out: HTML tags, with a box for each cell."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Annotated, Self

import numpy as np

from oarlock import InputError, ModelError
from oarlock.model import Section
from oarlock_service.core.jobs import Tensors
from oarlock_service.errors import quote
from oarlock_service.keys import Key
from oarlock_service.pictures.cells import Box, Cell, as_html
from oarlock_service.pictures.findings import Array, Finding, as_score, box_around, unexpected
from oarlock_service.pictures.preparing import Placement
from oarlock_service.pictures.recipe import Channels
from oarlock_service.pictures.sidecars import add_steps, follow_paddlex, read_pair, read_side, unnormalised
from oarlock_service.pictures.steps import Pad, Resize, exactly, scaled, whole
from oarlock_service.pictures.tasks.task import Task

_CELL_TAGS = ("<td>", "<td", "<td></td>")
_SPAN = re.compile(r' ?(row|col)span="([1-9]\d?)"')


@dataclass(frozen=True)
class Structure:
    cells: list[Cell]
    score: float
    is_whole: bool
    """False if the model ran out of steps before the table's end."""


@dataclass(frozen=True, kw_only=True)
class TableStructure(Task):
    name = "table"

    channels: Channels = "bgr"
    dictionary: Annotated[tuple[str, ...], Key("a list of tags, or a file's name", from_lines=list)] = ()
    merges_tags: bool = True
    """Whether the model has one tag for a plain cell, which the dictionary lists as two."""
    boxes_span_canvas: bool = True
    """Boxes are fractions of the padded input. The first SLANet's are fractions of the picture."""

    @staticmethod
    def is_named_by(sidecar: Section) -> bool:
        return sidecar.section("PostProcess").text("name") == "TableLabelDecode"

    def following(self, sidecar: Section, file_name: str) -> Self:
        def resize(task: Self, fields: Section) -> Self:
            side = read_side(fields, "max_len", 488)
            return add_steps(task, Resize(whole(scaled(lambda _, long: side / long))))

        post = sidecar.section("PostProcess")
        task = follow_paddlex(
            unnormalised(self),
            sidecar,
            ResizeTableImage=resize,
            PaddingTableImage=lambda task, fields: add_steps(task, Pad(exactly(*read_pair(fields, "size")[::-1]))),
            TableLabelEncode=lambda task, _: task,
            TableBoxEncode=lambda task, _: task,
        )
        return replace(
            task,
            dictionary=post.texts("character_dict"),
            merges_tags=post.flag("merge_no_span_structure", True),
            boxes_span_canvas=sidecar.section("Global").text("model_name") != "SLANet",
        )

    def checked(self) -> Self:
        if "<tr>" not in self.dictionary or not self.steps:
            raise ModelError(f"{quote(self.model.name)} needs the inference.yml that was exported with the table model")
        return self

    def interpret(self, outputs: Tensors, placement: Placement) -> list[Finding]:
        table = self.structure(outputs, placement)
        if not table.is_whole:
            raise InputError("the table has more cells than the model can describe; send it in parts")
        if not table.cells:
            return []
        cells = [{key: value for key, value in cell.as_json().items() if key != "text"} for cell in table.cells]
        box = box_around(np.reshape([cell.box for cell in table.cells], (-1, 2)))
        return [{"label": "table", "score": table.score, "box": box, "html": as_html(table.cells), "cells": cells}]

    def structure(self, outputs: Tensors, placement: Placement) -> Structure:
        tags = self._tags()
        steps = [output[0] for output in outputs.values() if output.ndim == 3]
        chances = next((each for each in steps if each.shape[1] == len(tags)), None)
        if chances is None:
            raise unexpected(outputs.values(), f"scores for the dictionary's {len(tags)} tags at each step")
        corners = next((each for each in steps if each.shape[1] in (4, 8)), np.zeros((len(chances), 4)))
        best = chances.argmax(axis=1)
        ends = np.flatnonzero(best[1:] == len(tags) - 1) + 1
        best = best[: ends[0]] if ends.size else best
        cells = cells_of(zip((tags[index] for index in best), self._boxes(corners, placement), strict=False))
        return Structure(cells, as_score(chances[: len(best)].max(axis=1).mean()), bool(ends.size))

    def _tags(self) -> list[str]:
        """The first and the last mark the table's start and end."""
        tags = list(self.dictionary)
        if self.merges_tags:
            tags = [tag for tag in dict.fromkeys([*tags, "<td></td>"]) if tag != "<td>"]
        return ["", *tags, ""]

    def _boxes(self, corners: Array, placement: Placement) -> list[Box]:
        points = corners.reshape(len(corners), -1, 2).astype(np.float64)
        points = (
            placement.to_picture(points * placement.canvas) if self.boxes_span_canvas else points * placement.picture
        )
        points = np.nan_to_num(points).clip(0, placement.picture).round(1)
        return [Box(*row) for row in np.hstack([points.min(axis=1), points.max(axis=1)]).tolist()]


def cells_of(tags: Iterable[tuple[str, Box]]) -> list[Cell]:
    """Places each cell as a browser would, whatever tags the model has left out."""
    rows: list[list[Cell]] = []
    in_head = False
    for tag, box in tags:
        if tag in ("<thead>", "</thead>", "<tbody>"):
            in_head = tag == "<thead>"
        if tag == "<tr>" or (tag in _CELL_TAGS and not rows):
            rows.append([])
        if tag in _CELL_TAGS:
            rows[-1].append(Cell(0, 0, box=box, header=in_head))
        elif (span := _SPAN.fullmatch(tag)) and rows and rows[-1]:
            cell, count = rows[-1].pop(), int(span[2])
            rows[-1].append(replace(cell, rows=count) if span[1] == "row" else replace(cell, columns=count))

    cells, covered = [], set[tuple[int, int]]()
    for row, in_row in enumerate(rows):
        column = 0
        for cell in in_row:
            while (row, column) in covered:
                column += 1
            cells.append(replace(cell, row=row, column=column, rows=min(cell.rows, len(rows) - row)))
            covered.update(cells[-1].places())
    return cells
