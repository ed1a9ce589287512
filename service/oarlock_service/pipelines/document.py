"""The document pipeline: read a page's lines, find its regions and its tables' cells, and compose blocks of them."""

import math
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

from oarlock_service.core.request import Request
from oarlock_service.documents.blocks import Block, Kind, Region
from oarlock_service.documents.composing import compose
from oarlock_service.documents.frame import Frame
from oarlock_service.documents.lines import Line
from oarlock_service.documents.regions import settle
from oarlock_service.pictures.cells import Box, Cell, as_html
from oarlock_service.pictures.files import Page
from oarlock_service.pictures.findings import Array, Finding
from oarlock_service.pictures.tasks.detection import Detection
from oarlock_service.pictures.tasks.table import TableStructure
from oarlock_service.pipelines.ocr import OCR, Ocr
from oarlock_service.pipelines.page_lines import page_lines
from oarlock_service.pipelines.pipeline import Pipeline, Role

_BYTES_PER_LINE = 4096  # in all its forms, as Python's objects


@dataclass(frozen=True)
class Document:
    """One page of it. Boxes are on the level page, from which `frame` leads back."""

    blocks: list[Block]
    frame: Frame
    detected: list[Finding]
    """What the layout model has said."""

    def findings(self) -> list[Finding]:
        return list(map(self._finding, self.blocks))

    def _finding(self, block: Block) -> Finding:
        box, lines = list(self.frame.given_box(block.box)), [line.as_finding() for line in block.lines]
        finding: Finding = {"label": block.label, "score": block.score, "box": box, "text": block.text, "lines": lines}
        if block.kind is Kind.TABLE:
            finding["html"] = as_html(block.cells)
            finding["cells"] = [replace(cell, box=self.frame.given_box(cell.box)).as_json() for cell in block.cells]
        return finding


@dataclass(frozen=True)
class DocumentReader:
    ocr: Ocr
    layout: Detection | None = None
    table: TableStructure | None = None

    @classmethod
    def of(cls, layout: Detection | None = None, table: TableStructure | None = None, **others: Any) -> Self:
        return cls(Ocr.of(**others), layout, table)

    async def read(self, request: Request, page: Page) -> Document:
        return await self.arrange(request, page.pixels, *await page_lines(request, self.ocr, page))

    async def arrange(
        self, request: Request, pixels: Array, lines: list[Line], frame: Frame, given: Sequence[Region] = ()
    ) -> Document:
        """`given` are regions that are known without the layout model."""
        request.keep_output(_BYTES_PER_LINE * len(lines))
        page = Box(0, 0, *frame.size)
        with ExitStack() as held:
            if frame.is_turned and (self.layout or self.table):
                held.enter_context(request.hold(pixels.nbytes))
                pixels = await request.work("preprocess", frame.level_pixels, pixels)
            detected = await self.layout.read(request, pixels) if self.layout else []
            found = [*given, *(Region(it["label"], Box(*it["box"]), it["score"], it.get("order")) for it in detected)]
            regions, owners = await request.work("postprocess", settle, found, lines, page, bool(self.layout))
            tables = [region for region in regions if region.kind is Kind.TABLE]
            cells = dict(zip(tables, await request.each(partial(self._cells, request, pixels), tables), strict=True))
        return Document(await request.work("postprocess", compose, regions, owners, cells, page), frame, detected)

    async def _cells(self, request: Request, pixels: Array, table: Region) -> list[Cell]:
        """None of them if the model cannot tell. The text's own rows and columns then make the table."""
        left, top, right, bottom = (max(0, math.floor(side)) for side in table.box)
        cut = pixels[top:bottom, left:right]
        if not (self.table and cut.size):
            return []
        structure = await self.table.run(request, cut, self.table.structure)
        return [replace(cell, box=cell.box.moved(left, top)) for cell in structure.cells if structure.is_whole]


async def read_document(request: Request, pixels: Array, **arguments: Any) -> list[Finding]:
    document = await DocumentReader.of(**arguments).read(request, Page(pixels))
    return await request.work("postprocess", document.findings)


DOCUMENT = Pipeline(
    "document",
    read_document,
    {
        **OCR.roles,
        "layout": Role(Detection, {"layout_threshold": "threshold"}, required=False),
        "table": Role(TableStructure, required=False),
    },
    OCR.own_keys,
)
