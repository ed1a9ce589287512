"""Renders one page of a PDF. Run as a script, in a process of its own.

A PDF is a program: a few bytes can ask for any amount of time or memory, and PDFium can be neither interrupted nor
used from two threads. A process can be limited and killed, and gives all its memory back.

Arguments: the document's length and the page number. Standard input: the document. Standard output: one line of JSON;
then, once the parent has found memory and sent one more byte, the RGB pixels.
"""

import json
import math
import resource
import signal
import sys

DOTS_PER_POINT = 200 / 72
LONG_SIDE = 4000  # A large page gets fewer dots, down to one a point.
MAX_SECONDS = 30
MAX_BYTES = 1 << 30


def render(length: int, number: int) -> None:
    import pypdfium2 as pdfium  # type: ignore[import-untyped]

    try:
        document = pdfium.PdfDocument(sys.stdin.buffer.read(length))
        document.init_forms()
        if number > len(document):
            return _say(pages=len(document))
        page = document[number - 1]
        pictures = page.get_objects(filter=[pdfium.raw.FPDF_PAGEOBJ_IMAGE])
        largest = max((picture.get_px_size() for picture in pictures), key=math.prod, default=(0, 0))
    except pdfium.PdfiumError as error:
        locked = error.err_code == pdfium.raw.FPDF_ERR_PASSWORD
        return _say(error="needs a password" if locked else "is damaged")
    scale = max(1, min(DOTS_PER_POINT, LONG_SIDE / max(page.get_size())))
    _say(pages=len(document), size=[math.ceil(side * scale) for side in page.get_size()], largest=largest)
    if sys.stdin.buffer.read(1):
        bitmap = page.render(scale, rev_byteorder=True, force_bitmap_format=pdfium.raw.FPDFBitmap_BGR)
        sys.stdout.buffer.write(bitmap.buffer)
    return None


def _say(**facts: object) -> None:
    print(json.dumps(facts), flush=True)


if __name__ == "__main__":
    signal.alarm(MAX_SECONDS)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    resource.setrlimit(resource.RLIMIT_DATA, (MAX_BYTES, MAX_BYTES))
    render(*map(int, sys.argv[1:]))
