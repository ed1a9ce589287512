"""Blocks as Markdown and as plain text. Whatever was read stays text."""

import re
from collections.abc import Callable, Collection, Iterable
from dataclasses import replace

from oarlock_service.documents.blocks import Block, Kind
from oarlock_service.documents.lines import SENTENCE_END, is_prose, is_wide
from oarlock_service.documents.paragraphs import BULLETS, joined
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
    parts = (figure(block) if block.kind is Kind.FIGURE else _markdown(block) for block in _run_on(kept))
    return "\n\n".join(filter(None, parts))


def as_text(blocks: Iterable[Block]) -> str:
    kept = (block for block in blocks if block.text.strip() and block.kind is not Kind.FURNITURE)
    return "\n\n".join(block.text for block in _run_on(kept))


def _run_on(blocks: Iterable[Block]) -> list[Block]:
    """With the parts of a paragraph joined, where it goes on in the next column."""
    whole: list[Block] = []
    for block in blocks:
        if whole and _goes_on(whole[-1], block):
            block = replace(block, text=joined([whole.pop().text, block.text]))
        whole.append(block)
    return whole


def _goes_on(before: Block, block: Block) -> bool:
    if not (before.kind is block.kind is Kind.TEXT and len(before.lines) > 1 and block.lines):
        return False
    last, first = before.lines[-1], block.lines[0]
    if first.box.y >= last.box.y or not is_prose(last) or SENTENCE_END.search(before.text):
        return False
    is_full = before.box.right - last.box.right < last.box.height and first.box.left - block.box.left < last.box.height
    return block.text[0].islower() or (is_full and is_wide(block.text[0]) and len(block.lines) > 1)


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
