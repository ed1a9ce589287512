"""A searchable PDF: each page's picture, with its words in invisible type where they stand."""

import io
import math
import re
import zlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from types import SimpleNamespace

import numpy as np
import pydyf
import simplejpeg
from pydyf import Array, Dictionary, Stream

from oarlock_service.documents.lines import Line, is_from_the_right
from oarlock_service.pictures.files import Pixels

_DEFAULT_DPI, _MAX_POINTS = 150, 14_400  # Viewers refuse a larger page.
_QUALITY = 80
_EM, _ADVANCE, _DESCENT = 1000, 500, 200  # of the one, empty glyph
_TYPE_SIZE = 0.85  # of a line's height, so that neighbours do not overlap
_MAX_CODE = 0xFFFF
_WORD = re.compile(r"\S+")


@dataclass(frozen=True)
class PdfPage:
    """Compressed, and ready to be bound."""

    size: tuple[int, int]
    scale: float
    """From pixels to points."""
    turns: int
    jpeg: bytes
    content: bytes
    unicode_map: bytes

    def __len__(self) -> int:
        return len(self.jpeg) + len(self.content) + len(self.unicode_map)


def pdf_page(pixels: Pixels, dpi: float | None, lines: Iterable[Line], turns: int) -> PdfPage:
    height, width, _ = pixels.shape
    scale = min(72 / (dpi or _DEFAULT_DPI), _MAX_POINTS / max(width, height))
    content, codes = Stream(), dict[str, int]()
    content.push_state()
    content.set_matrix(width * scale, 0, 0, height * scale, 0, 0)
    content.draw_x_object("Scan")
    content.pop_state()
    content.begin_text()
    content.set_text_rendering(3)
    content.set_font_size("Text", 1)
    for word, space, corners in (each for line in lines for each in _words(line)):
        top_left, _, bottom_right, bottom_left = (corners - (0, height)) * (scale, -scale)
        along, up = (bottom_right - bottom_left) * _EM / (_ADVANCE * len(word)), top_left - bottom_left
        origin = bottom_left + up * (0.5 - _TYPE_SIZE * (0.5 - _DESCENT / _EM))
        content.set_text_matrix(*np.concatenate([along, up * _TYPE_SIZE, origin]).round(3).tolist())
        # As numbers, so that no text can become a command.
        numbers = (min(codes.setdefault(each, len(codes) + 1), _MAX_CODE) for each in word + space)
        content.show_text(f"<{''.join(f'{number:04x}' for number in numbers)}>")
    content.end_text()
    commands = b"\n".join(each if isinstance(each, bytes) else each.encode() for each in content.stream)
    jpeg = simplejpeg.encode_jpeg(np.ascontiguousarray(pixels), _QUALITY, colorsubsampling="420")
    return PdfPage((width, height), scale, turns, jpeg, zlib.compress(commands), zlib.compress(_unicode_map([*codes])))


def bound(pages: Sequence[PdfPage]) -> list[bytes]:
    """The file, in parts."""
    pdf = pydyf.PDF()

    def added(item: pydyf.Object) -> bytes:
        pdf.add_object(item)
        return bytes(item.reference)

    def packed(data: bytes, **entries: object) -> bytes:
        return added(Stream([data], {"Filter": "/FlateDecode", **entries}))

    name = {"Type": "/Font", "BaseFont": "/Invisible"}
    measures = {
        "Ascent": _EM - _DESCENT,
        "Descent": -_DESCENT,
        "CapHeight": _EM - _DESCENT,
        "ItalicAngle": 0,
        "StemV": 80,
    }
    descriptor = {"Type": "/FontDescriptor", "FontName": "/Invisible", "Flags": 5, **measures}
    descriptor["FontBBox"] = Array([0, -_DESCENT, _ADVANCE, _EM - _DESCENT])
    descriptor["FontFile2"] = packed(zlib.compress(_empty_font()), Length1=len(_empty_font()))
    glyphs = name | {
        "Subtype": "/CIDFontType2",
        "CIDSystemInfo": Dictionary({"Registry": "(Adobe)", "Ordering": "(Identity)", "Supplement": 0}),
        "FontDescriptor": added(Dictionary(descriptor)),
        "CIDToGIDMap": packed(zlib.compress(b"\0\1" * (_MAX_CODE + 1))),
        "DW": _ADVANCE,
    }
    font = name | {
        "Subtype": "/Type0",
        "Encoding": "/Identity-H",
        "DescendantFonts": Array([added(Dictionary(glyphs))]),
    }
    for page in pages:
        width, height = page.size
        picture = {"Type": "/XObject", "Subtype": "/Image", "Width": width, "Height": height, "Filter": "/DCTDecode"}
        scan = added(Stream([page.jpeg], picture | {"ColorSpace": "/DeviceRGB", "BitsPerComponent": 8}))
        text = added(Dictionary(font | {"ToUnicode": packed(page.unicode_map)}))
        entries = {
            "Type": "/Page",
            "Parent": pdf.pages.reference,
            "MediaBox": Array([0, 0, width * page.scale, height * page.scale]),
            "Rotate": -90 * page.turns % 360,
            "Contents": packed(page.content),
            "Resources": Dictionary({"XObject": Dictionary({"Scan": scan}), "Font": Dictionary({"Text": text})}),
        }
        pdf.add_page(Dictionary(entries))
    parts: list[bytes] = []
    pdf.write(SimpleNamespace(write=parts.append))
    return parts


def _words(line: Line) -> Iterator[tuple[str, str, np.ndarray]]:
    """Each with the space at its right, if any. A PDF lists letters from the left, whichever way they are read."""
    places, words = line.places(), list(_WORD.finditer(line.text))
    for word in words:
        own = places[word.start() : word.end()]
        start, end = min(start for start, _ in own), max(end for _, end in own)
        corners, is_last = line.stretch(start, end), word is words[0 if places[0] > places[-1] else -1]
        if math.dist(corners[0], corners[1]) > 0.1:
            yield word[0][::-1] if is_from_the_right(word[0]) else word[0], "" if is_last else " ", corners


def _unicode_map(characters: list[str]) -> bytes:
    """Codes count from 1. The last one stands for all characters that have got none of their own."""
    characters = characters if len(characters) < _MAX_CODE else [*characters[: _MAX_CODE - 1], "\ufffd"]
    pairs = [f"<{code:04x}> <{each.encode('utf-16-be', 'replace').hex()}>" for code, each in enumerate(characters, 1)]
    groups = (pairs[start : start + 100] for start in range(0, len(pairs), 100))  # the most that a group may hold
    return "\n".join(
        [
            "/CIDInit /ProcSet findresource begin 12 dict begin begincmap",
            "/CIDSystemInfo << /Registry (Adobe) /Ordering (UCS) /Supplement 0 >> def",
            "/CMapName /Adobe-Identity-UCS def /CMapType 2 def",
            "1 begincodespacerange <0000> <ffff> endcodespacerange",
            *(f"{len(group)} beginbfchar {' '.join(group)} endbfchar" for group in groups),
            "endcmap CMapName currentdict /CMap defineresource pop end end",
        ]
    ).encode()


@cache
def _empty_font() -> bytes:
    """One blank glyph serves every script."""
    from fontTools.fontBuilder import FontBuilder  # It takes a while to load, and few servers need it.
    from fontTools.pens.ttGlyphPen import TTGlyphPen

    names, builder, file = [".notdef", "blank"], FontBuilder(_EM, isTTF=True), io.BytesIO()
    builder.updateHead(created=0, modified=0)
    builder.setupGlyphOrder(names)
    builder.setupCharacterMap({ord(" "): "blank"})
    builder.setupGlyf({name: TTGlyphPen(None).glyph() for name in names})
    builder.setupHorizontalMetrics(dict.fromkeys(names, (_ADVANCE, 0)))
    builder.setupHorizontalHeader(ascent=_EM - _DESCENT, descent=-_DESCENT)
    builder.setupNameTable({"familyName": "Invisible", "styleName": "Regular"})
    builder.setupPost()
    builder.save(file)
    return file.getvalue()
