"""The order in which a page's blocks are read."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

from oarlock_service.documents.blocks import Block, Kind
from oarlock_service.pictures.cells import Box

_SHORT = 10  # times its height, for a line that is a label and no prose
_OVERLAP = 0.25  # Boxes of neighbours may overlap by so much of a line's height.
_MANY = 300  # blocks, past which it costs too much to compare each with all
_NEAR = 3  # in heights of a line, from a heading or caption to its subject

Group = list[Block]


def in_reading_order(blocks: Sequence[Block], line_height: float) -> list[Block]:
    """Column by column from the left, where whatever spans the columns ends them."""
    ordered: Group = []
    boxes = (_with_subject(block, blocks, line_height) if len(blocks) <= _MANY else block.box for block in blocks)
    placed = {replace(block, box=box): block for block, box in zip(blocks, boxes, strict=True)}
    pending = [list(placed)] if blocks else []
    while pending:
        group = pending.pop()
        if len(parts := _parts(group, _OVERLAP * line_height)) > 1:
            pending += reversed(parts)
        else:
            ordered += sorted(group, key=lambda block: (block.box.top, block.box.left))
    return [placed[block] for block in ordered]


def in_the_models_order(blocks: Sequence[Block]) -> list[Block]:
    """A block that the model has not seen stays behind the one that it follows."""
    places, last = {}, float("-inf")
    for block in blocks:
        places[block] = last = last if block.order is None else block.order
    return sorted(blocks, key=places.__getitem__)


def _with_subject(block: Block, blocks: Sequence[Block], line_height: float) -> Box:
    """A short heading or caption spans the columns if what it belongs to does, unless something stands beside it."""
    box = block.box
    if block.kind is Kind.TITLE:
        subjects = [other.box for other in blocks if other.box.y > box.bottom]
    elif block.kind is Kind.CAPTION:
        subjects = [other.box for other in blocks if other.kind in (Kind.TABLE, Kind.FIGURE)]
    else:
        return box
    subject = max((each for each in subjects if box.shared_width(each) > 0), key=box.shared_height, default=box)
    if block.kind is Kind.TITLE and all(box.top <= other.box.top for other in blocks):  # It heads the page.
        subject = Box.around(other.box for other in blocks)
    wide = box._replace(left=min(box.left, subject.left), right=max(box.right, subject.right))
    others = (other.box for other in blocks if other is not block and other.box is not subject)
    is_hemmed = any(wide.shared_width(each) > 0 and wide.shared_height(each) > box.height / 3 for each in others)
    return box if is_hemmed or -box.shared_height(subject) > _NEAR * line_height else wide


def _parts(group: Group, slack: float) -> list[Group]:
    columns, bands = _cut(group, 0, slack), _cut(group, 1, slack)
    if len(columns) > 1:
        return columns if len(bands) == 1 or _are_columns(columns) else bands
    # Upwards first, since the text of columns shows their gutter better than the headings above it do.
    # Downwards then, for the end of a column that is longer than the others.
    return _sections(_sections(bands[::-1], slack)[::-1], slack)


def _cut(group: Group, axis: int, slack: float) -> list[Group]:
    """At every gap along the axis that no block bridges."""
    parts: list[Group] = []
    reach = float("-inf")
    for block in sorted(group, key=lambda block: block.box[axis]):
        start, end = block.box[axis], block.box[axis + 2]
        give = min(slack, (end - start) / 4)
        if start + give >= reach:
            parts.append([])
        parts[-1].append(block)
        reach = max(reach, end - give)
    return parts


def _are_columns(parts: list[Group]) -> bool:
    """Not so a date at the right above an address at the left, nor the labels of a form and their values."""
    boxes = [Box.around(block.box for block in part) for part in parts]
    if not any(one.shared_height(other) > 0 for one, other in pairwise(boxes)):
        return False
    return not (_are_labels(parts[0], parts[1]) or (len(parts) == 2 and _are_labels(parts[1], parts[0])))


def _are_labels(part: Group, beside: Group) -> bool:
    return all(
        len(block.lines) == 1
        and not block.text.endswith((".", "。"))
        and block.box.width < _SHORT * block.box.height
        and any(other.box.top < block.box.y < other.box.bottom for other in beside)
        for block in part
    )


def _sections(bands: list[Group], slack: float) -> list[Group]:
    """Joins the bands through which one gutter runs: a gap in both columns at one height does not end them."""
    sections: list[Group] = []
    outline: Group = []  # one block for each column of the last section
    for band in bands:
        if outline and len(columns := _cut(outline + band, 0, slack)) > 1:
            sections[-1] += band
        else:
            sections.append(list(band))
            columns = _cut(band, 0, slack)
        outline = [Block("", Box.around(block.box for block in part)) for part in columns]
    return sections
