"""PDFs, drawn by PDFium.

A PDF is a program: a few bytes can ask for any amount of time or memory, and PDFium can be neither interrupted nor used
from two threads. A process can be limited and killed, and gives all its memory back.
"""

import ctypes
import io
import math
import re
from contextlib import ExitStack, closing
from typing import Any

import pypdfium2 as pdfium
from pypdfium2 import raw

from .confinement import allocations_checked
from .limits import MAX_PDF_PAGES, OverLimitError, Size, UnreadableError, check_size
from .link import SeekableFile
from .pdf_content import Content
from .pdf_fonts import LookAlikes, check_fonts
from .pdf_scale import choose_scale
from .pdf_text import read_text_layer
from .reader import Drawing, Need

_END = re.compile(b"trailer|startxref|%%EOF")
_MAX_PADDING = 128 << 10
_MAX_CACHED_BYTES = 4 << 20
_MAX_GUESS_FOR_PICTURES = 128 << 20
_ANNOTATIONS_WITH_TEXT = (raw.FPDF_ANNOT_WIDGET, raw.FPDF_ANNOT_FREETEXT, raw.FPDF_ANNOT_STAMP)


class _MeteredFile(io.BufferedReader):
    """PDFium reads its syntax 512 bytes at a time, and a stream in one piece."""

    stream_bytes = 0

    def readinto(self, buffer: Any) -> int:
        count = super().readinto(buffer)
        self.stream_bytes += count if count > 512 else 0
        return count


class PdfReader:
    def __init__(self, file: SeekableFile, max_pixels: int, need: Need) -> None:
        self._file, self._max_pixels, self._need = _MeteredFile(file, 32 << 10), max_pixels, need
        LookAlikes().setup()
        self._document = self._open()
        self.pages: int | None = len(self._document)
        if len(self._document) > MAX_PDF_PAGES:
            raise OverLimitError(f"the PDF has {self.pages:,} pages; the limit is {MAX_PDF_PAGES:,}")
        if self._document.get_formtype() == raw.FORMTYPE_XFA_FULL:
            raise UnreadableError(
                "the PDF is a dynamic XFA form, which has no pages of its own: print it to a PDF first"
            )

    def draw(self, number: int, text_layer: bool) -> Drawing:
        # PDFium keeps every stream that it has read for as long as the document is open.
        if self._file.stream_bytes > _MAX_CACHED_BYTES:
            self._document.close()
            self._document = self._open()
        with ExitStack() as opened:
            page = self._load_page(number, opened)
            content = Content(page)
            check_fonts(content, number)
            check_size(content.largest_picture, self._max_pixels, f"a picture on page {number}")
            scale = choose_scale(content, self._max_pixels)
            width, height = (max(1, math.ceil(side * scale - 0.01)) for side in content.size)
            check_size((width, height), self._max_pixels, f"page {number}")
            pictures = sum(4 * math.prod(picture.size) for picture in content.pictures)
            # A picture is scaled in a buffer of its own, up to the page's size.
            self._need(3 * width * height + (pictures and min(pictures, _MAX_GUESS_FOR_PICTURES) + 4 * width * height))
            pixels = _render(page, (width, height))
            text = read_text_layer(content, pixels, (width, height)) if text_layer else None
        return Drawing((width, height), [memoryview(pixels)], 72 * scale, text, content.size)

    def _open(self) -> pdfium.PdfDocument:
        try:
            with allocations_checked():
                document = pdfium.PdfDocument(self._file)
        except pdfium.PdfiumError as error:
            if error.err_code in (raw.FPDF_ERR_PASSWORD, raw.FPDF_ERR_SECURITY):
                raise UnreadableError("the PDF is encrypted, and needs a password or a key") from error
            raise UnreadableError("the PDF is damaged, or has no pages") from error
        # PDFium makes do with the objects that it finds, and would draw the pages without the others.
        if not raw.FPDF_DocumentHasValidCrossReferenceTable(document) and not _END.search(self._tail()):
            raise UnreadableError("the PDF is damaged: its end is missing")
        self._file.stream_bytes = 0
        return document

    def _tail(self) -> bytes:
        """What precedes any padding, such as a database adds to fill a block."""
        self._file.seek(-_MAX_PADDING, io.SEEK_END)
        return self._file.read().rstrip(b"\0 \r\n")[-4096:]

    def _load_page(self, number: int, opened: ExitStack) -> pdfium.PdfPage:
        with allocations_checked():
            page = opened.enter_context(closing(self._document[number - 1]))
        if not _has_annotations_with_text(page):
            return page
        # Flattening makes form values a part of the page, also those that belong to no form. It works on a copy because
        # it loses the size and the fonts that a page inherits.
        with allocations_checked():
            _give_fields_an_appearance(self._document, page)
            copy = opened.enter_context(closing(pdfium.PdfDocument.new()))
            copy.import_pages(self._document, [number - 1])
            page.close()
            with closing(copy[0]) as unflattened:
                raw.FPDFPage_Flatten(unflattened, raw.FLAT_NORMALDISPLAY)
            return opened.enter_context(closing(copy[0]))


def _has_annotations_with_text(page: pdfium.PdfPage) -> bool:
    for index in range(raw.FPDFPage_GetAnnotCount(page)):
        annotation = raw.FPDFPage_GetAnnot(page, index)
        subtype = raw.FPDFAnnot_GetSubtype(annotation)
        raw.FPDFPage_CloseAnnot(annotation)
        if subtype in _ANNOTATIONS_WITH_TEXT:
            return True
    return False


def _give_fields_an_appearance(document: pdfium.PdfDocument, page: pdfium.PdfPage) -> None:
    """A field may hold only its value. pypdfium2's `init_forms` would skip a file that has no AcroForm."""
    settings = raw.FPDF_FORMFILLINFO(version=2)
    forms = raw.FPDFDOC_InitFormFillEnvironment(document, settings)
    raw.FORM_OnAfterLoadPage(page, forms)
    raw.FORM_OnBeforeClosePage(page, forms)
    raw.FPDFDOC_ExitFormFillEnvironment(forms)


def _render(page: pdfium.PdfPage, size: Size) -> bytearray:
    width, height = size
    pixels = bytearray(b"\xff") * (3 * width * height)
    address = (ctypes.c_ubyte * len(pixels)).from_buffer(pixels)
    flags = raw.FPDF_ANNOT | raw.FPDF_REVERSE_BYTE_ORDER | raw.FPDF_RENDER_LIMITEDIMAGECACHE
    bitmap = raw.FPDFBitmap_CreateEx(width, height, raw.FPDFBitmap_BGR, address, 3 * width)
    with allocations_checked():
        raw.FPDF_RenderPageBitmap(bitmap, page, 0, 0, width, height, 0, flags)
    raw.FPDFBitmap_Destroy(bitmap)
    return pixels
