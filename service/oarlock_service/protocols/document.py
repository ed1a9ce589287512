"""Oarlock's own protocol for documents: a file and options in, all its pages out, in one of five formats."""

from collections.abc import AsyncGenerator, AsyncIterator, Callable, Mapping
from contextlib import aclosing, asynccontextmanager
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

import numpy as np
import orjson
from pydantic import BeforeValidator, Field

from oarlock import InputError, OarlockError
from oarlock_service.core.request import Request
from oarlock_service.core.servable import Servable
from oarlock_service.documents.lines import Line
from oarlock_service.documents.markdown import as_markdown, as_text
from oarlock_service.documents.pdf import PdfPage, bound, pdf_page
from oarlock_service.errors import quote, status_of
from oarlock_service.keys import LOWER_CASE, NUMERIC, Key, keys_of, validated
from oarlock_service.pictures.files import Bytes, File, Page, open_file
from oarlock_service.pictures.findings import Finding
from oarlock_service.pictures.pages import PageRanges, Pages
from oarlock_service.pictures.reading import reader_for
from oarlock_service.pictures.text.order import reading_order
from oarlock_service.pipelines.document import DocumentReader
from oarlock_service.pipelines.page_lines import page_lines
from oarlock_service.pipelines.pipeline import ServedPipeline
from oarlock_service.protocols.page_stream import PageStream
from oarlock_service.protocols.picture import task_of

Format = Literal["json", "ndjson", "text", "markdown", "pdf"]
MEDIA_TYPES: dict[Format, str] = {
    "json": "application/json",
    "ndjson": "application/x-ndjson",
    "text": "text/plain; charset=utf-8",
    "markdown": "text/markdown; charset=utf-8",
    "pdf": "application/pdf",
}
_AUTO = BeforeValidator(lambda value: value == "auto" or value)

OnPage = Callable[[int, OarlockError | None], object]
"""Is told after each page how many there are to read, and why this one has failed, if it has."""


@dataclass(frozen=True)
class Order:
    """The options that are not the task's."""

    pages: PageRanges = field(default_factory=Pages)
    format: Annotated[Format, LOWER_CASE, Key(f"one of {', '.join(MEDIA_TYPES)}")] = "json"
    text_layer: Annotated[bool, _AUTO, Key("auto or off")] = True
    timeout: Annotated[int, Field(ge=0, lt=2**63), NUMERIC, Key("a whole number of microseconds")] = 0


class Conversion:
    """One request's options, checked, with its models pinned."""

    def __init__(self, request: Request, servable: Servable, options: Mapping[str, object]) -> None:
        self.order = order = Order(**validated(keys_of(Order), options, InputError))
        self._request, self._servable = request, servable
        self._find = reader_for(request, servable, options, besides=keys_of(Order))
        self._text: DocumentReader | None = None
        if isinstance(servable, ServedPipeline) and task_of(servable) in ("ocr", "document"):
            self._text = DocumentReader.of(**servable.arguments(request.pin, options))
        elif order.format not in ("json", "ndjson"):
            raise InputError(
                f"format {order.format} needs a pipeline that reads text, and {quote(servable.name)} does "
                f"{task_of(servable)}; ask for json or ndjson"
            )
        self.start_clock()

    def start_clock(self) -> None:
        if self.order.timeout:
            self._request.set_timeout(self.order.timeout / 1e6)

    async def lines(self, data: Bytes, on_page: OnPage = lambda *_: None) -> AsyncGenerator[bytes]:
        """A line of JSON for each page, when it is ready. Close the generator."""
        async with self._pages(data) as (file, numbers, outcomes):
            async for number, outcome in outcomes:
                yield self._entry(file, number, outcome, len(numbers)) + b"\n"
                on_page(len(numbers), _naming(file, number, outcome) if isinstance(outcome, OarlockError) else None)

    async def whole(self, data: Bytes, on_page: OnPage = lambda *_: None) -> list[bytes]:
        """The reply, in parts."""
        kind, made, failed = self.order.format, list[Any](), list[tuple[int, OarlockError]]()
        async with self._pages(data) as (file, numbers, outcomes):
            async for number, outcome in outcomes:
                if isinstance(outcome, OarlockError):
                    # Only JSON has a place for a page's error, and an overload is no property of a page.
                    if kind not in ("json", "ndjson") or not isinstance(outcome, InputError):
                        raise _naming(file, number, outcome)
                    failed.append((number, outcome))
                made.append(self._entry(file, number, outcome, len(numbers)) if kind in ("json", "ndjson") else outcome)
                self._request.keep_output(len(made[-1]) * (2 if kind == "pdf" else 1))
                on_page(len(numbers), _naming(file, number, outcome) if isinstance(outcome, OarlockError) else None)
        if len(failed) == len(made):
            raise _naming(file, *failed[0])
        if kind == "pdf":
            return await self._request.work("encode", bound, made)
        if kind == "ndjson":
            return [part for page in made for part in (page, b"\n")]
        if kind == "json":
            names = {"model_name": self._servable.name, "model_version": self._servable.version}
            head = names | {"page_count": file.pages or 1, "failed_pages": [number for number, _ in failed]}
            return [orjson.dumps(head)[:-1], b',"pages":[', *_between(b",", made), b"]}"]
        return (
            [*_between(b"\n\f", made), b"\n"] if kind == "text" else [*_between(b"\n\n", [*filter(None, made)]), b"\n"]
        )

    @asynccontextmanager
    async def _pages(self, data: Bytes) -> AsyncIterator[tuple[File, list[int], AsyncIterator[tuple[int, Any]]]]:
        async with open_file(self._request, data) as file:
            numbers = self.order.pages.of(file.pages)
            stream = PageStream(self._request, file, self._read, self.order.text_layer and self._text is not None)
            async with aclosing(stream.of(numbers)) as outcomes:
                yield file, numbers, outcomes

    def _entry(self, file: File, number: int, outcome: bytes | OarlockError, count: int) -> bytes:
        if not isinstance(outcome, OarlockError):
            return outcome
        if count == 1:
            raise _naming(file, number, outcome)
        return orjson.dumps({"page": number, "error": str(outcome), "status": status_of(outcome)})

    async def _read(self, request: Request, number: int, page: Page) -> bytes | PdfPage:
        kind, reader = self.order.format, self._text
        if kind in ("json", "ndjson"):
            height, width, _ = page.pixels.shape
            entry = {"page": number, "width": width, "height": height, "results": await self._results(request, page)}
            return await request.work("encode", orjson.dumps, entry)
        assert reader
        document = await reader.read(request, page)
        if kind == "pdf":
            lines = (line for block in document.blocks for line in block.lines)
            with request.hold(2 * page.pixels.nbytes):  # room for the worst JPEG
                return await request.work("encode", pdf_page, page.pixels, page.dpi, lines, document.frame.turns)
        return (await request.work("encode", as_text if kind == "text" else as_markdown, document.blocks)).encode()

    async def _results(self, request: Request, page: Page) -> list[Finding]:
        if not (self._text and page.text):
            return await self._find(request, page.pixels)
        if task_of(self._servable) == "document":
            return await request.work("postprocess", (await self._text.read(request, page)).findings)
        lines, _ = await page_lines(request, self._text.ocr, page)
        return await request.work("postprocess", _by_rows, lines)


async def answer(
    request: Request, servable: Servable, data: Bytes, options: Mapping[str, object]
) -> tuple[str, list[bytes]]:
    """The reply's media type, and its parts."""
    conversion = Conversion(request, servable, options)
    return MEDIA_TYPES[conversion.order.format], await conversion.whole(data)


def _by_rows(lines: list[Line]) -> list[Finding]:
    """In the order of the OCR pipeline."""
    outlines = [np.array([(x, y) for x in line.box[::2] for y in line.box[1::2]]) for line in lines]
    return [lines[at].as_finding() for at in reading_order(outlines, [line.text for line in lines])]


def _naming(file: File, number: int, error: OarlockError) -> OarlockError:
    if file.pages and f"page {number}" not in str(error):
        error.args = (f"page {number}: {error}",)
    return error


def _between(separator: bytes, parts: list[bytes]) -> list[bytes]:
    return [each for part in parts for each in (separator, part)][1:]
