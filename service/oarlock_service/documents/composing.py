"""A page's blocks, in reading order."""

import math
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from statistics import median

from oarlock_service.documents.blocks import Block, Kind, Owners, Region
from oarlock_service.documents.captions import caption_label
from oarlock_service.documents.lines import SENTENCE_END, Line, box_of, height_of, is_from_the_right, is_wide, rows_of
from oarlock_service.documents.order import in_reading_order, in_the_models_order
from oarlock_service.documents.paragraphs import compounds_in, joined, paragraphs_of
from oarlock_service.documents.tables import filled
from oarlock_service.pictures.cells import Box, Cell, by_rows

_WHOLE = (Kind.TABLE, Kind.FIGURE, Kind.FORMULA, Kind.LISTING)
_HEADING = 1.2  # times the size of the usual type


def compose(
    regions: Sequence[Region], owners: Owners, cells: Mapping[Region, Sequence[Cell]], page: Box
) -> list[Block]:
    """Every line ends in exactly one block. `cells` are what a table model has made of the tables."""
    inside = defaultdict(list)
    for line, region in owners.items():
        inside[region].append(line)
    whole = [region for region in regions if region.kind in _WHOLE]
    blocks = [_whole_block(region, inside[region], cells.get(region, ())) for region in whole]

    flowing = {line: region for line, region in owners.items() if not region or region.kind not in _WHOLE}
    view = _view_of(list(flowing))
    seen = {replace(line, box=view(line.box)): line for line in flowing}
    height, compounds = height_of(seen) if seen else 0, compounds_in(flowing)
    for paragraph, region in paragraphs_of({line: flowing[original] for line, original in seen.items()}):
        lines = [seen[line] for line in paragraph]
        region, text = region or Region("text", page), joined((line.text for line in lines), compounds)
        blocks.append(Block(region.label, box_of(lines), region.score, region.order, lines, text))
    size = _type_size(list(flowing)) if flowing else 0
    return _with_main_title(_ordered([_relabelled(block, size, height) for block in blocks], view, page, height))


def _relabelled(block: Block, size: float, height: float) -> Block:
    """Captions and headings that were taken for text. `size` and `height` are those of the usual line."""
    if block.kind not in (Kind.TEXT, Kind.TITLE) or len(block.lines) > 2:
        return block
    if label := caption_label(block.text):
        return replace(block, label=label, score=0)
    is_heading = block.kind is Kind.TEXT and sum(map(str.isalpha, block.text)) > 1
    is_large = _type_size(block.lines) > _HEADING * size and height_of(block.lines) > 1.1 * height
    if is_heading and is_large and not SENTENCE_END.search(block.text):
        return replace(block, label="paragraph_title", score=0)
    return block


def _whole_block(region: Region, lines: list[Line], cells: Sequence[Cell]) -> Block:
    rows = rows_of(lines)
    if region.kind is Kind.TABLE:
        cells = filled(cells, lines)
        text = "\n".join("\t".join(cell.text for cell in row) for row in by_rows(cells))
    else:
        text = "\n".join(" ".join(line.text for line in row) for row in rows)
    lines = [line for row in rows for line in row]
    return Block(region.label, region.box, region.score, region.order, lines, text, cells)


def _view_of(lines: list[Line]) -> Callable[[Box], Box]:
    """Shows the page so that its lines run from the left, and follow each other downwards."""
    down = sum(len(line.text) for line in lines if line.box.height > 2 * line.box.width and len(line.text) > 1)
    if 2 * down > sum(len(line.text) for line in lines):
        return lambda box: Box(box.top, -box.right, box.bottom, -box.left)
    if is_from_the_right("".join(line.text for line in lines)):
        return lambda box: Box(-box.right, box.top, -box.left, box.bottom)
    return lambda box: box


def _ordered(blocks: list[Block], view: Callable[[Box], Box], page: Box, height: float) -> list[Block]:
    parts: list[dict[Block, Block]] = [{}, {}, {}, {}]
    for block in blocks:
        part = (0 if block.box.y < page.y else 3) if block.kind is Kind.FURNITURE else 1 + (block.kind is Kind.NOTE)
        parts[part][replace(block, box=view(_core(block)))] = block
    return [part[block] for part in parts for block in in_the_models_order(in_reading_order(list(part), height))]


def _core(block: Block) -> Box:
    """A model's box is rough, and may reach over a gutter or into a neighbour."""
    if block.kind is not Kind.FIGURE:
        return box_of(block.lines) if block.lines else block.box
    return block.box.grown(-0.08 * min(block.box.width, block.box.height))


def _with_main_title(blocks: list[Block]) -> list[Block]:
    """Older models have one label for all titles. The document's own opens the page, in the largest type."""
    first = next((block for block in blocks if block.kind is not Kind.FURNITURE), None)
    if not first or first.kind is not Kind.TITLE or any(block.label == "doc_title" for block in blocks):
        return blocks
    others = [_type_size(each.lines) for each in blocks if each.kind in (Kind.TITLE, Kind.TEXT) and each is not first]
    if _type_size(first.lines) < max(1.25 * median(others or [0]), 1.1 * max(others, default=0)):
        return blocks
    return [replace(block, label="doc_title") if block is first else block for block in blocks]


def _type_size(lines: Sequence[Line]) -> float:
    """By the room that a letter takes, which varies less than the height of a detected line."""
    letters = sum(1 + is_wide(each) for line in lines for each in line.text)
    return math.sqrt(sum(line.box.area for line in lines) / letters)
