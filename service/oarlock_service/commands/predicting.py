"""The work behind `oarlock predict`."""

import asyncio
import os
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import aclosing, contextmanager
from dataclasses import dataclass, field
from functools import partial
from itertools import count
from pathlib import Path

import orjson
from rich.console import Console
from rich.progress import Progress

from oarlock import InputError, OarlockError
from oarlock_service.core.request import Core, Request
from oarlock_service.core.servable import Servable
from oarlock_service.local import Neighbours, local_core, only_source
from oarlock_service.logs import printable
from oarlock_service.pictures.draw import draw
from oarlock_service.pictures.files import File, open_file
from oarlock_service.pictures.findings import Array, Finding
from oarlock_service.pictures.libraries import configure_picture_libraries
from oarlock_service.pictures.pages import Pages
from oarlock_service.pictures.reading import page_reply, reader_for
from oarlock_service.pictures.suffixes import names_a_picture
from oarlock_service.protocols.document import Conversion
from oarlock_service.settings import Settings

_DOCUMENT_SUFFIXES = {"json": "json", "ndjson": "ndjson", "text": "txt", "markdown": "md", "pdf": "pdf"}


def report(
    path: str, places: list[Path], pages: Pages, device: str, options: Mapping[str, object], folder: Path | None
) -> bool:
    """One file's or page's failure does not stop the others. False if there was any."""
    configure_picture_libraries()
    neighbours = Neighbours(only_source(path), Settings(device=device))
    return asyncio.run(_Report(local_core(neighbours), neighbours.main, pages, options, folder).of(places))


@dataclass
class _Report:
    core: Core
    servable: Servable
    pages: Pages
    options: Mapping[str, object]
    folder: Path | None
    """For drawings or, if the options name a format, for documents."""
    console: Console = field(default_factory=partial(Console, stderr=True))
    succeeded: bool = True
    taken: set[Path] = field(default_factory=set)

    async def of(self, places: list[Path]) -> bool:
        with Request(self.core) as request:
            if "format" in self.options:
                kind = Conversion(request, self.servable, self.options).order.format
            else:
                kind, _ = None, reader_for(request, self.servable, self.options)
        files = [file for place in places for file in (self._files_in(place) if place.is_dir() else [place])]
        if kind == "pdf" and not self.folder and (len(files) > 1 or sys.stdout.isatty()):
            raise InputError("say where the PDFs go, with --output DIR")
        self.taken = {file.resolve() for file in files}
        quiet = not self.console.is_terminal
        with Progress(console=self.console, transient=True, disable=quiet, redirect_stdout=False) as progress:
            bar = progress.add_task("Pictures", total=len(files))
            for file in files:
                with self._reporting(file), Request(self.core) as request:
                    if kind:
                        await self._document(request, file, partial(progress.advance, bar))
                        continue
                    async with open_file(request, _read(file)) as opened:
                        for number in (numbers := self.pages.of(opened.pages)):
                            with self._reporting(f"{file}, page {number}" if opened.pages else file):
                                await self._page(file, opened, number)
                            progress.advance(bar, 1 / len(numbers))
        return self.succeeded

    async def _document(self, request: Request, file: Path, advance: Callable[[float], None]) -> None:
        def on_page(count: int, error: OarlockError | None) -> None:
            advance(1 / count)
            if error:
                self._fail(file, error)

        conversion = Conversion(request, self.servable, {**self.options, "pages": self.pages})
        kind, data = conversion.order.format, _read(file)
        above = self.console if self.console.is_terminal and sys.stdout.isatty() else None
        if self.folder:
            parts, path = (
                await conversion.whole(data, on_page),
                _free_name(self.folder, file.stem, self.taken, _DOCUMENT_SUFFIXES[kind]),
            )
            with _writing(path), path.open("wb") as stream:
                stream.writelines(parts)
        elif kind == "ndjson":
            async with aclosing(conversion.lines(data, on_page)) as lines:
                async for line in lines:
                    _print([line], above)
        else:
            _print([*await conversion.whole(data, on_page), b"" if kind in ("pdf", "text") else b"\n"], above)

    async def _page(self, file: Path, opened: File, number: int) -> None:
        with Request(self.core) as request:  # One for each page, so that a long file's results do not add up.
            async with opened.page(number) as page:
                results = await reader_for(request, self.servable, self.options)(request, page.pixels)
                if self.folder:
                    stem = f"{file.stem}-page-{number}" if opened.pages else file.stem
                    _save(page.pixels, results, _free_name(self.folder, stem, self.taken))
        names = {"file": _name(file), "model_name": self.servable.name, "model_version": self.servable.version}
        is_under_bar = self.console.is_terminal and sys.stdout.isatty()
        _print(
            [orjson.dumps(names | page_reply(opened, number, page, results)), b"\n"],
            self.console if is_under_bar else None,
        )

    def _files_in(self, folder: Path) -> list[Path]:
        """At any depth, told by their suffixes. Hidden files and earlier results are passed over."""
        files, own = list[Path](), self.folder and self.folder.resolve()
        for parent, folders, names in os.walk(folder, onerror=lambda error: self._fail(error.filename, error.strerror)):
            folders[:] = [name for name in folders if name[0] != "." and Path(parent, name).resolve() != own]
            files += [Path(parent, name) for name in names if names_a_picture(name)]
        if not files:
            self._fail(folder, "the folder holds no pictures or PDFs")
        return sorted(files)

    @contextmanager
    def _reporting(self, what: object) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            self._fail(what, error)

    def _fail(self, what: object, cause: object) -> None:
        self.console.out(printable(f"oarlock: {_name(what)}: {cause}"), highlight=False)
        self.succeeded = False


def _name(what: object) -> str:
    return str(what).encode(errors="backslashreplace").decode()


def _print(parts: list[bytes], above: Console | None) -> None:
    if above:  # the progress bar, not through it
        return above.out(*map(printable, b"".join(parts).decode().expandtabs().splitlines()), sep="\n", highlight=False)
    try:
        with open(sys.stdout.fileno(), "wb", closefd=False) as stream:
            stream.writelines(parts)
    except OSError as error:
        raise OarlockError(f"cannot write the results: {error.strerror}") from None
    return None


def _read(file: Path) -> bytes:
    try:
        with file.open("rb") as stream:
            data = stream.read(Settings.max_body_size + 1)
    except OSError as error:
        raise InputError(error.strerror) from error
    if len(data) > Settings.max_body_size:
        raise InputError(f"larger than the limit of {Settings.max_body_size >> 20} MiB")
    return data


def _free_name(folder: Path, stem: str, taken: set[Path], suffix: str = "png") -> Path:
    """Never one of the pictures, nor another one's result."""
    names = (folder / (f"{stem}-{number}.{suffix}" if number > 1 else f"{stem}.{suffix}") for number in count(1))
    name = next(name for name in names if name.resolve() not in taken)
    taken.add(name.resolve())
    return name


def _save(pixels: Array, results: list[Finding], path: Path) -> None:
    with _writing(path):
        draw(pixels, results).save(path)


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield
    except OSError as error:
        raise OarlockError(f"cannot write {path}: {error.strerror or error}") from error
