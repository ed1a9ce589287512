"""What a layout model finds, and what a page is made of."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto

from oarlock_service.documents.lines import Line
from oarlock_service.pictures.cells import Box, Cell


class Kind(Enum):
    TEXT = auto()
    TITLE = auto()
    CAPTION = auto()
    TABLE = auto()
    FIGURE = auto()
    FORMULA = auto()
    LISTING = auto()
    """Text whose line breaks matter."""
    NOTE = auto()
    """Read after the page's body."""
    FURNITURE = auto()
    """Running headers, footers and page numbers."""


# The labels of PP-DocLayout in its versions, and of the models trained on CDLA, PubLayNet and DocLayNet.
_LABELS = {
    Kind.TITLE: "doc_title paragraph_title title section_header",
    Kind.CAPTION: "figure_title table_title chart_title figure_table_chart_title figure_caption table_caption caption",
    Kind.TABLE: "table",
    Kind.FIGURE: "image figure picture chart seal",
    Kind.FORMULA: "formula equation display_formula",
    Kind.LISTING: "algorithm content code",
    Kind.NOTE: "footnote aside_text",
    Kind.FURNITURE: "header footer number page_number page_header page_footer header_image footer_image",
}
_KINDS = {label: kind for kind, labels in _LABELS.items() for label in labels.split()}


def kind_of(label: str) -> Kind:
    """An unknown label is taken for text, so that nothing is lost."""
    return _KINDS.get(label.lower().replace(" ", "_").replace("-", "_"), Kind.TEXT)


@dataclass(frozen=True, eq=False)
class Region:
    label: str
    box: Box
    score: float = 0
    """0 for one that no model has found."""
    order: float | None = None
    """Its place in reading order, from a model that gives one."""

    @property
    def kind(self) -> Kind:
        return kind_of(self.label)


Owners = dict[Line, Region | None]
"""The region that each line lies in."""


@dataclass(frozen=True, eq=False)
class Block(Region):
    lines: Sequence[Line] = ()
    text: str = ""
    cells: Sequence[Cell] = ()
