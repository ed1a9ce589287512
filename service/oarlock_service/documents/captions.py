"""Captions, told by their first words, and what they show about the figures and tables beside them."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace

from oarlock_service.documents.blocks import Kind, Owners, Region
from oarlock_service.documents.lines import SENTENCE_END, Line, box_of, is_prose
from oarlock_service.pictures.cells import Box

# Not "Table 1 shows" or "图1所示", with which a sentence starts.
_CAPTION = re.compile(
    r"(?:(Table|TABLE)|Figure|FIGURE|Fig\.) ?\d+(?:[.-]\d+)*+(?:[.:]|$| [A-Z])"
    r"|(?:(表)|图) ?\d+(?:[.-]\d+)*+(?!\d|所示|显示|表明|给出|列出|中|是|为|和)"
)
_MOST = 30  # A page with more is a list of them, and each costs a pass over its lines.
_FIGURE = 4  # its least height, in heights of a line


def caption_label(text: str) -> str | None:
    found = _CAPTION.match(text)
    return found and ("table_title" if found.lastindex else "figure_title")


def captions_in(lines: Sequence[Line]) -> list[Region]:
    firsts, captions = {line: label for line in lines if (label := caption_label(line.text))}, []
    for first, label in firsts.items() if len(firsts) <= _MOST else ():
        under = first.box.moved(0, 0.8 * first.box.height)
        rest = [line for line in lines if line is not first and line.box.share_in(under) > 0.4]
        captions.append(Region(label, box_of([first, *rest]) if len(rest) == 1 and is_prose(first) else first.box))
    return captions


def apart_from(captions: Sequence[Region], region: Region) -> list[Region]:
    """The region's parts above and below its captions, which a figure would lose and a table would take for cells."""
    inside = sorted((each.box for each in captions if each.box.share_in(region.box) > 0.3), key=lambda box: box.top)
    if not inside or region.kind not in (Kind.FIGURE, Kind.TABLE, Kind.CAPTION):
        return [region]
    if region.kind is Kind.CAPTION:  # The model may have taken in the text above it.
        return [replace(region, box=region.box._replace(top=inside[0].top))]
    tops, bottoms = [region.box.top, *(box.bottom for box in inside)], [*(box.top for box in inside), region.box.bottom]
    parts = (region.box._replace(top=top, bottom=bottom) for top, bottom in zip(tops, bottoms, strict=True))
    return [replace(region, box=box) for box in parts if box.height > 2 * min(each.height for each in inside)]


def has_caption(table: Box, captions: Iterable[Region], line_height: float) -> bool:
    near = table.grown(3 * line_height)
    return any(each.label == "table_title" and each.box.share_in(near) > 0.3 for each in captions)


def missed_figures(captions: Sequence[Region], regions: Iterable[Region], owners: Owners) -> list[Region]:
    """Loose numbers and labels between a figure's caption and whatever stands above it."""
    scraps = {line for line, region in owners.items() if not region and _is_scrap(line)}
    walls = [line.box for line in owners if line not in scraps]
    walls += [region.box for region in regions if region.kind in (Kind.FIGURE, Kind.TABLE)]
    figures, boxes = [], [each.box for each in captions if each.label == "figure_title"]
    for caption in boxes:
        above = [wall for wall in walls if wall.y < caption.top and wall.shared_width(caption) > 0]
        room = Box(caption.left, max((wall.bottom for wall in above), default=0), caption.right, caption.top)
        beside = [wall for wall in walls if wall.y > room.top + caption.height and wall.top < caption.bottom]
        for other in boxes:  # Figures side by side meet halfway between their captions.
            if other.shared_width(caption) < 0 and abs(other.y - caption.y) < room.height:
                middle = (min(other.right, caption.right) + max(other.left, caption.left)) / 2
                beside.append(other._replace(left=middle, right=middle))
        left = max((wall.right for wall in beside if wall.right < room.left), default=float("-inf"))
        right = min((wall.left for wall in beside if wall.left > room.right), default=float("inf"))
        inside = [line for line in scraps if left < line.box.x < right and room.top < line.box.y < room.bottom]
        if len(inside) > 2 and room.height > _FIGURE * caption.height:
            box = box_of(inside)
            figures.append(Region("image", Box.around([box, room._replace(top=box.top)])))
    return figures


def _is_scrap(line: Line) -> bool:
    return not (is_prose(line) or SENTENCE_END.search(line.text) or caption_label(line.text))
