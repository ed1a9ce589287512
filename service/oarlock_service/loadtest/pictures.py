"""The pictures of a workload: the pages of the user's files, or pictures drawn here."""

import io
import math
import random
from collections.abc import Iterator
from pathlib import Path

import pi_heif
import pypdfium2 as pdfium
from PIL import Image, ImageDraw, ImageFont, ImageSequence

from oarlock_service.loadtest.errors import LoadTestError
from oarlock_service.loadtest.queries import Query, QueryPicture
from oarlock_service.pictures.suffixes import names_a_picture

PDF_DOTS_PER_POINT = 200 / 72  # as the server draws an ordinary page
DRAWN_COUNT, DRAWN_SIDES, DRAWN_LINES = 24, range(320, 961, 16), 4
_WORDS = ("Invoice", "total", "due", "order", "paid", "May", "June", "2041", "17.50", "368")


def pages_under(place: Path) -> list[Query]:
    """One query for each picture, and for each page of a PDF or TIFF."""
    visible = (path for path in place.rglob("*") if not any(part[0] == "." for part in path.relative_to(place).parts))
    paths = [place] if place.is_file() else [p for p in visible if names_a_picture(p.name) and p.is_file()]
    if not paths:
        raise LoadTestError(f"{place} holds no pictures or PDFs")
    pi_heif.register_heif_opener()
    return [query for path in sorted(paths) for query in _pages(path)]


def _pages(path: Path) -> Iterator[Query]:
    try:
        with path.open("rb") as file:
            is_pdf = b"%PDF-" in file.read(1024)
        sizes = _pdf_sizes(path) if is_pdf else _picture_sizes(path)
    except (OSError, ValueError, Image.DecompressionBombError, pdfium.PdfiumError) as error:
        raise LoadTestError(f"{path} cannot be read as a picture: {error}") from None
    for page, size in enumerate(sizes, 1):
        yield _query(size, QueryPicture(path, path.stat().st_size, page, is_pdf))


def _pdf_sizes(path: Path) -> list[tuple[int, int]]:
    with pdfium.PdfDocument(path) as document:
        points = map(document.get_page_size, range(len(document)))
        return [
            (math.ceil(across * PDF_DOTS_PER_POINT), math.ceil(down * PDF_DOTS_PER_POINT)) for across, down in points
        ]


def _picture_sizes(path: Path) -> list[tuple[int, int]]:
    with Image.open(path) as picture:
        return [page.size for page in ImageSequence.Iterator(picture)] if picture.format == "TIFF" else [picture.size]


def drawn(rng: random.Random) -> list[Query]:
    """Pictures with a few lines of text and a few shapes, so that every stage of a pipeline has work."""
    font, queries = ImageFont.load_default(24), []
    for _ in range(DRAWN_COUNT):
        width, height = size = rng.choice(DRAWN_SIDES), rng.choice(DRAWN_SIDES)
        picture = Image.new("RGB", size, "white")
        pen = ImageDraw.Draw(picture)
        for line in range(DRAWN_LINES):
            pen.text((16, 16 + 44 * line), " ".join(rng.sample(_WORDS, 3)), "black", font)
        for column, shape in enumerate((pen.ellipse, pen.rectangle)):
            left, top, side = column * width // 2 + 16, rng.randrange(200, height - 100), rng.randrange(32, 96)
            shape((left, top, left + side, top + side), rng.choice(("red", "green", "blue")))
        picture.save(file := io.BytesIO(), "JPEG")
        queries.append(_query(size, QueryPicture(file.getvalue(), file.tell())))
    return queries


def _query(size: tuple[int, int], picture: QueryPicture) -> Query:
    width, height = size
    return Query(((height, width),), width * height, picture=picture)
