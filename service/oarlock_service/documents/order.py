"""The order in which a page's blocks are read."""

from collections.abc import Sequence
from itertools import pairwise

from oarlock_service.documents.blocks import Block, Kind
from oarlock_service.pictures.cells import Box

_SHORT = 10  # times its height, for a line that is a label and no prose
_OVERLAP = 0.25  # Boxes of neighbours may overlap by so much of a line's height.

Group = list[Block]


def in_reading_order(blocks: Sequence[Block], line_height: float) -> list[Block]:
    """Column by column from the left, where whatever spans the columns ends them."""
    ordered: Group = []
    pending = [list(blocks)] if blocks else []
    while pending:
        group = pending.pop()
        if len(parts := _parts(group, _OVERLAP * line_height)) > 1:
            pending += reversed(parts)
        else:
            ordered += sorted(group, key=lambda block: (block.box.top, block.box.left))
    return ordered


def in_the_models_order(blocks: Sequence[Block]) -> list[Block]:
    """A block that the model has not seen stays behind the one that it follows."""
    places, last = {}, float("-inf")
    for block in blocks:
        places[block] = last = last if block.order is None else block.order
    return sorted(blocks, key=places.__getitem__)


def _parts(group: Group, slack: float) -> list[Group]:
    columns, bands = _cut(group, 0, slack), _cut(group, 1, slack)
    if len(columns) > 1:
        return columns if len(bands) == 1 or _are_columns(columns) else bands
    return _sections(bands, slack)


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
        and block.box.width < _SHORT * block.box.height
        and any(other.box.top < block.box.y < other.box.bottom for other in beside)
        for block in part
    )


def _sections(bands: list[Group], slack: float) -> list[Group]:
    """Joins the bands through which one gutter runs: a gap in both columns at one height does not end them.

    From the bottom, since the text of columns shows their gutter better than the headings above it do.
    """
    sections: list[Group] = []
    outline: Group = []  # one block for each column of the last section
    for band, below in zip(reversed(bands), [[], *reversed(bands)], strict=False):
        if len(_cut(outline + band, 0, slack)) > 1 and outline:
            sections[-1] += band
            outline += band
        else:
            sections.append(list(band))
            outline = [] if _leads(band, below) else list(band)
        outline = [Block("", Box.around(block.box for block in part)) for part in _cut(outline, 0, slack)]
    return sections[::-1]


def _leads(band: Group, below: Group) -> bool:
    """A short heading or caption under the columns belongs to what follows them."""
    above_table = any(block.kind is Kind.TABLE for block in below)
    return len(band) == 1 and (band[0].kind is Kind.TITLE or (band[0].kind is Kind.CAPTION and above_table))
