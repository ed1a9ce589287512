"""Fonts that a PDF names without holding them. PDFium draws nothing for a character that it has no glyph for."""

import ctypes
import re
from typing import Any

import pypdfium2 as pdfium
from pypdfium2 import raw

from .limits import UnreadableError
from .pdf_content import Character, Content

_SYMBOL_FONTS = re.compile("dings|dingbats|symbol", re.IGNORECASE)
_LIBERATION_LETTERS = re.compile("[\0-\u05ff\u1d00-\u21ff\ufb00-\ufb4f]")  # Latin, Greek, Cyrillic and Hebrew


class LookAlikes(pdfium.PdfSysfontBase):  # type: ignore[misc]
    """Offers the Liberation fonts. PDFium's built-in stand-ins have only the letters of western Europe."""

    def MapFont(self, _: Any, weight: int, italic: int, charset: int, family: int, face: Any, exact: Any) -> Any:
        found = self.default.MapFont(self.default, weight, italic, charset, family, face, exact)
        name = ctypes.string_at(face).decode("latin-1")
        if found or charset != raw.FXFONT_ANSI_CHARSET or _SYMBOL_FONTS.search(name):
            return found
        is_mono = family & raw.FXFONT_FF_FIXEDPITCH or "Courier" in name
        is_serif = family & raw.FXFONT_FF_ROMAN or "Times" in name
        bold = " Bold" if weight > raw.FXFONT_FW_NORMAL or "Bold" in name else ""
        slanted = " Italic" if italic or "Italic" in name or "Oblique" in name else ""
        look_alike = f"Liberation {'Mono' if is_mono else 'Serif' if is_serif else 'Sans'}{bold}{slanted}"
        return self.default.GetFont(self.default, look_alike.encode())


def check_fonts(content: Content, number: int) -> None:
    for character in content.characters:
        run = character.run
        if run.is_painted and not run.is_embedded and _is_lost(character):
            name = _name(raw.FPDFFont_GetBaseFontName, run.font)
            if not _SYMBOL_FONTS.search(name):
                raise UnreadableError(
                    f"page {number} uses the font {name!r}, which the PDF does not embed, and no font on the server "
                    "can stand in for it: embed the font, or install it on the server"
                )


def _is_lost(character: Character) -> bool:
    """Without Unicode, the numbers of the missing font's glyphs would pick other letters from its stand-in."""
    left, top, right, bottom = character.box
    has_ink = min(right - left, bottom - top) > character.run.height / 100 or character.run.height < 1
    if not character.is_mapped:
        return has_ink and character.text > " "
    if not character.text.isalnum():
        return False
    if has_ink and not _LIBERATION_LETTERS.match(character.text):  # Liberation draws a box for what it lacks.
        return _name(raw.FPDFFont_GetFamilyName, character.run.font).startswith("Liberation")
    return not has_ink


def _name(get: Any, font: Any) -> str:
    name = ctypes.create_string_buffer(128)
    get(font, name, len(name))
    return name.value.decode(errors="backslashreplace")
