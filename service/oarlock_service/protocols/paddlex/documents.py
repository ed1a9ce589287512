"""/layout-parsing and /table-recognition."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from PIL import Image
from pydantic import Field

from oarlock import InputError
from oarlock_service.core.request import Request
from oarlock_service.core.servable import Servable
from oarlock_service.documents.blocks import Block, Kind, Region
from oarlock_service.documents.lines import SENTENCE_END
from oarlock_service.documents.markdown import as_markdown
from oarlock_service.pictures.cells import Box, as_html
from oarlock_service.pictures.draw import draw
from oarlock_service.pictures.findings import Array, Finding, box_around
from oarlock_service.pipelines.document import Document, DocumentReader
from oarlock_service.pipelines.ocr import PageText
from oarlock_service.pipelines.page_lines import lines_of
from oarlock_service.pipelines.pipeline import ServedPipeline
from oarlock_service.protocols.paddlex.drawing import MAX_DOCUMENT_SIDE, fitted, jpeg, page_jpeg, resized
from oarlock_service.protocols.paddlex.pages import Sheet, read_pages
from oarlock_service.protocols.paddlex.route import Json, Route, Score
from oarlock_service.protocols.paddlex.text import TextFields, pruned_result, switched, turns_of

_IGNORED = ["number", "footnote", "header", "header_image", "footer", "footer_image", "aside_text"]
_NUMBERED = (Kind.TEXT, Kind.TITLE, Kind.FORMULA, Kind.LISTING)


class LayoutFields(TextFields):
    layout_threshold: Score | dict[str, Score] | None = None
    use_table_recognition: bool | None = None
    use_formula_recognition: bool | None = None
    use_seal_recognition: bool | None = None
    use_chart_recognition: bool | None = None
    markdown_ignore_labels: list[str] | None = Field(default=None, max_length=100)
    return_markdown_images: bool | None = None
    output_formats: list[str] | None = None


class TableFields(TextFields):
    layout_threshold: Score | dict[str, Score] | None = None
    use_layout_detection: bool | None = None


async def parse_layout(request: Request, servable: Servable, fields: LayoutFields, data: bytes) -> Json:
    """Each page's blocks in reading order, and its Markdown."""
    for name in ("use_formula_recognition", "use_seal_recognition", "use_chart_recognition", "output_formats"):
        if getattr(fields, name):
            raise InputError(f"Oarlock cannot do what {LayoutFields.model_fields[name].alias} asks for; leave it out")
    reader = _reader(request, servable, fields)
    reader = replace(reader, table=None) if fields.use_table_recognition is False else reader

    async def read(sheet: Sheet) -> Json:
        with request.part() as part:
            page = await _Parsed.of(part, reader, sheet)
            result = await part.work("postprocess", page.layout_result, fields)
        if fields.return_markdown_images is not False:
            result["markdown"]["images"] = await page.figures(request)
        return result | (await page.drawings(request) if fields.draws else {})

    results, info = await read_pages(request, fields, data, read)
    return {"layoutParsingResults": results, "dataInfo": info}


async def recognize_tables(request: Request, servable: Servable, fields: TableFields, data: bytes) -> Json:
    """Each page's tables, as HTML."""
    reader, is_one_table = _reader(request, servable, fields), fields.use_layout_detection is False
    reader = replace(reader, layout=None) if is_one_table else reader

    async def read(sheet: Sheet) -> Json:
        with request.part() as part:
            page = await _Parsed.of(part, reader, sheet, is_one_table)
            result = await part.work("postprocess", page.table_result)
        return result | (await page.drawings(request) if fields.draws else {})

    results, info = await read_pages(request, fields, data, read)
    return {"tableRecResults": results, "dataInfo": info}


def _reader(request: Request, servable: Servable, fields: LayoutFields | TableFields) -> DocumentReader:
    assert isinstance(servable, ServedPipeline)
    threshold = {} if fields.layout_threshold is None else {"layout_threshold": fields.layout_threshold}
    reader = DocumentReader.of(**servable.arguments(request.pin, fields.options() | threshold))
    return replace(reader, ocr=switched(reader.ocr, fields))


@dataclass(frozen=True)
class _Parsed:
    """One page, and its parts as PaddleX words them."""

    reader: DocumentReader
    sheet: Sheet
    text: PageText
    document: Document

    @classmethod
    async def of(cls, request: Request, reader: DocumentReader, sheet: Sheet, is_one_table: bool = False) -> "_Parsed":
        text = await reader.ocr.read(request, sheet.page.pixels)
        lines, frame = await request.work("postprocess", lines_of, reader.ocr, text)
        given = [Region("table", Box(0, 0, *frame.size), 1)] if is_one_table else []
        return cls(reader, sheet, text, await reader.arrange(request, sheet.page.pixels, lines, frame, given))

    def layout_result(self, fields: LayoutFields) -> Json:
        blocks, ignored = self.document.blocks, fields.markdown_ignore_labels
        if ignored is None:  # Older models have other names for their headers and footers.
            ignored = [*dict.fromkeys([*_IGNORED, *(each.label for each in blocks if each.kind is Kind.FURNITURE)])]
        settings = {
            "use_table_recognition": self.reader.table is not None,
            **{f"use_{each}_recognition": False for each in ("seal", "formula", "chart")},
            "use_region_detection": False,
            "format_block_content": False,
            "markdown_ignore_labels": ignored,
        }
        orders = {block: order for order, block in enumerate((it for it in blocks if it.kind in _NUMBERED), 1)}
        listed = [
            {
                "block_label": block.label,
                "block_content": _html(block) if block.kind is Kind.TABLE else block.text,
                "block_bbox": [*map(round, self._box(block.box))],
                "block_id": number,
                "block_order": orders.get(block),
            }
            for number, block in enumerate(blocks)
        ]
        width, height = self.sheet.size[:: -1 if self._turns % 2 else 1]
        pruned = {"page_count": self.sheet.count, "width": width, "height": height, "parsing_res_list": listed}
        body = [block for block in blocks if block.label not in ignored]
        markdown = {
            "text": as_markdown(blocks, ignored, lambda block: f'<img src="{self._name(block)}" alt="Image" />'),
            "isStart": not (body and body[0].kind is Kind.TEXT and body[0].text[0].islower()),
            "isEnd": not (body and body[-1].kind is Kind.TEXT and not SENTENCE_END.search(body[-1].text)),
        }
        pruned |= self._shared(settings)
        return {
            "prunedResult": {key: value for key, value in pruned.items() if value or key != "table_res_list"},
            "markdown": markdown,
        }

    def table_result(self) -> Json:
        return {"prunedResult": self._shared({"use_layout_detection": bool(self.reader.layout), "use_ocr_model": True})}

    async def figures(self, request: Request) -> Json:
        pictures = {}
        for block in self.document.blocks:
            left, top, right, bottom = map(round, self.document.frame.given_box(block.box))
            cut = np.rot90(self.sheet.page.pixels[top:bottom, left:right], self.text.turns)
            if block.kind is Kind.FIGURE and cut.size:
                pictures[self._name(block)] = await jpeg(
                    request, (right - left, bottom - top), partial(Image.fromarray, cut)
                )
        return pictures

    async def drawings(self, request: Request) -> Json:
        pixels, frame, blocks = self.sheet.page.pixels, self.document.frame, self.document.blocks
        size = fitted(self.sheet.size, MAX_DOCUMENT_SIDE)

        def paint(boxes: Sequence[tuple[str, Box]]) -> Image.Image:
            scale = size[0] / pixels.shape[1]
            shown: list[Finding] = [
                {"label": label, "box": [side * scale for side in frame.given_box(box)]} for label, box in boxes
            ]
            return draw(resized(pixels, size), shown).rotate(90 * self._turns, expand=True)

        layers = {
            "layout_det_res": [(each["label"], Box(*each["box"])) for each in self.document.detected],
            "layout_order_res": [(str(number), block.box) for number, block in enumerate(blocks, 1)],
            "overall_ocr_res": [("", line.box) for block in blocks for line in block.lines],
            "table_cell_img": [("", cell.box) for block in blocks for cell in block.cells],
        }
        drawn = {name: await jpeg(request, size, partial(paint, boxes)) for name, boxes in layers.items() if boxes}
        return {"outputImages": drawn, "inputImage": await page_jpeg(request, pixels, self.sheet.size)}

    def _shared(self, settings: dict[str, Any]) -> Json:
        lines = pruned_result(self.reader.ocr, self.text, self.sheet)
        turned = {key: lines.pop(key) for key in ["doc_preprocessor_res"] if key in lines}
        boxes = [
            {
                "cls_id": it["class_id"],
                "label": it["label"],
                "score": it["score"],
                "coordinate": self._box(Box(*it["box"])),
            }
            for it in self.document.detected
        ]
        return {
            "model_settings": {"use_doc_preprocessor": bool(turned), **settings},
            **turned,
            "layout_det_res": {"boxes": boxes},
            "overall_ocr_res": lines,
            "table_res_list": [self._table(block) for block in self.document.blocks if block.kind is Kind.TABLE],
        }

    def _table(self, block: Block) -> Json:
        polygons = [self._placed(line.corners).round().astype(int) for line in block.lines]
        lines = {
            "rec_polys": [polygon.tolist() for polygon in polygons],
            "rec_texts": [line.text for line in block.lines],
            "rec_scores": [line.score for line in block.lines],
            "rec_boxes": list(map(box_around, polygons)),
        }
        boxes = [self._box(cell.box) for cell in block.cells]
        return {"cell_box_list": boxes, "pred_html": _html(block), "table_ocr_pred": lines}

    @property
    def _turns(self) -> int:
        return turns_of(self.reader.ocr, self.text)

    def _placed(self, points: Array) -> Array:
        return np.asarray((self.text.upright(points) if self._turns else points) * self.sheet.scale)

    def _box(self, box: Box) -> list[float]:
        return box_around(self._placed(np.reshape(self.document.frame.given_box(box), (2, 2))).round(1))

    def _name(self, block: Block) -> str:
        """A figure's label is one of a few known words, and so is safe in a name."""
        return f"imgs/img_in_{block.label}_box_{'_'.join(str(round(side)) for side in self._box(block.box))}.jpg"


def _html(table: Block) -> str:
    return f"<html><body>{as_html(table.cells)}</body></html>"


LAYOUT_PARSING = Route("layout-parsing", "document", LayoutFields, parse_layout)
TABLE_RECOGNITION = Route("table-recognition", "document", TableFields, recognize_tables)
