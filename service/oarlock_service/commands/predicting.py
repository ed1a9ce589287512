"""The work behind `oarlock predict`."""

import asyncio
import os
import re
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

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
from oarlock_service.settings import Settings

_SUFFIX = re.compile(r"\.(a?png|avif|bmp|gif|hei[cf]|j2k|jfif|jp[2egx]|jpeg|p[bgnp]m|pdf|tiff?|webp)$", re.IGNORECASE)


def report(
    path: str, places: list[Path], pages: Pages, device: str, options: Mapping[str, object], drawings: Path | None
) -> bool:
    """One file's or page's failure does not stop the others. False if there was any."""
    configure_picture_libraries()
    neighbours = Neighbours(only_source(path), Settings(device=device))
    return asyncio.run(_Report(local_core(neighbours), neighbours.main, pages, options, drawings).of(places))


@dataclass
class _Report:
    core: Core
    servable: Servable
    pages: Pages
    options: Mapping[str, object]
    drawings: Path | None
    console: Console = field(default_factory=partial(Console, stderr=True))
    succeeded: bool = True
    taken: set[Path] = field(default_factory=set)

    async def of(self, places: list[Path]) -> bool:
        with Request(self.core) as request:
            reader_for(request, self.servable, self.options)
        files = [file for place in places for file in (self._files_in(place) if place.is_dir() else [place])]
        self.taken = {file.resolve() for file in files}
        quiet = not self.console.is_terminal
        with Progress(console=self.console, transient=True, disable=quiet, redirect_stdout=False) as progress:
            bar = progress.add_task("Pictures", total=len(files))
            for file in files:
                with self._reporting(file), Request(self.core) as request:
                    async with open_file(request, _read(file)) as opened:
                        for number in (numbers := self.pages.of(opened.pages)):
                            with self._reporting(f"{file}, page {number}" if opened.pages else file):
                                await self._page(file, opened, number)
                            progress.advance(bar, 1 / len(numbers))
        return self.succeeded

    async def _page(self, file: Path, opened: File, number: int) -> None:
        with Request(self.core) as request:  # One for each page, so that a long file's results do not add up.
            async with opened.page(number) as page:
                results = await reader_for(request, self.servable, self.options)(request, page.pixels)
                if self.drawings:
                    stem = f"{file.stem}-page-{number}" if opened.pages else file.stem
                    _save(page.pixels, results, _free_name(self.drawings, stem, self.taken))
        names = {"file": _name(file), "model_name": self.servable.name, "model_version": self.servable.version}
        is_under_bar = self.console.is_terminal and sys.stdout.isatty()
        _print(names | page_reply(opened, number, page, results), self.console if is_under_bar else None)

    def _files_in(self, folder: Path) -> list[Path]:
        """At any depth, told by their suffixes. Hidden files and earlier drawings are passed over."""
        files, drawings = list[Path](), self.drawings and self.drawings.resolve()
        for parent, folders, names in os.walk(folder, onerror=lambda error: self._fail(error.filename, error.strerror)):
            folders[:] = [name for name in folders if name[0] != "." and Path(parent, name).resolve() != drawings]
            files += [Path(parent, name) for name in names if name[0] != "." and _SUFFIX.search(name)]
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


def _print(reply: dict[str, Any], above: Console | None) -> None:
    if above:  # the progress bar, not through it
        return above.out(orjson.dumps(reply).decode(), highlight=False)
    try:
        with open(sys.stdout.fileno(), "wb", closefd=False) as stream:
            stream.write(orjson.dumps(reply) + b"\n")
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


def _free_name(folder: Path, stem: str, taken: set[Path]) -> Path:
    """Never one of the pictures, nor another picture's drawing."""
    names = (folder / (f"{stem}-{number}.png" if number > 1 else f"{stem}.png") for number in count(1))
    name = next(name for name in names if name.resolve() not in taken)
    taken.add(name.resolve())
    return name


def _save(pixels: Array, results: list[Finding], path: Path) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        draw(pixels, results).save(path)
    except OSError as error:
        raise OarlockError(f"cannot write {path}: {error.strerror or error}") from error
