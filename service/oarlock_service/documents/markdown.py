"""Blocks as Markdown and as plain text. Whatever was read stays text."""

import re
from collections.abc import Callable, Collection, Iterable

from oarlock_service.documents.blocks import Block, Kind
from oarlock_service.documents.paragraphs import BULLETS
from oarlock_service.pictures.cells import as_html

# Entities, since not every dialect takes a backslash before these.
_ENTITIES = {"&": "&amp;", "<": "&lt;", ">": "&gt;", "~": "&#126;", "$": "&#36;"}
_ESCAPES = str.maketrans(_ENTITIES | {character: "\\" + character for character in "\\`*_[]|#"})
_BLOCK_MARK = re.compile(r"^(?:\d{1,9}(?=[.)](?: |$))|(?=[-+=]))")


def escaped(text: str) -> str:
    """On one line."""
    return _BLOCK_MARK.sub(r"\g<0>\\", " ".join(text.split()).translate(_ESCAPES))


def as_markdown(
    blocks: Iterable[Block],
    ignored: Collection[str] | None = None,
    figure: Callable[[Block], str] = lambda _: "<!-- figure -->",
) -> str:
    """Without the labels that are `ignored`, by default those of running headers and footers."""
    kept = (
        block
        for block in blocks
        if (block.kind is not Kind.FURNITURE if ignored is None else block.label not in ignored)
    )
    parts = (figure(block) if block.kind is Kind.FIGURE else _markdown(block) for block in kept)
    return "\n\n".join(filter(None, parts))


def as_text(blocks: Iterable[Block]) -> str:
    return "\n\n".join(block.text for block in blocks if block.text.strip() and block.kind is not Kind.FURNITURE)


def _markdown(block: Block) -> str:
    if not block.text.strip():
        return ""
    if block.kind is Kind.TABLE:
        return as_html(block.cells)
    if block.kind is Kind.TITLE:
        mark = "#" if block.label == "doc_title" else "##"
        return f"{mark} {' '.join(block.text.split()).translate(_ESCAPES)}"
    if block.text[0] in BULLETS and block.text[1:].strip():
        return f"- {escaped(block.text[1:])}"
    return "  \n".join(map(escaped, block.text.split("\n")))
