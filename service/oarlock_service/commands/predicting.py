"""The work behind `oarlock predict`."""

import asyncio
import sys
from collections.abc import Mapping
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
from oarlock_service.pictures.files import open_file
from oarlock_service.pictures.findings import Array, Finding
from oarlock_service.pictures.libraries import configure_picture_libraries
from oarlock_service.protocols import picture
from oarlock_service.settings import Settings


def report(path: str, files: list[Path], device: str, options: Mapping[str, object], drawings: Path | None) -> bool:
    """One file's failure does not stop the others. False if there was any."""
    configure_picture_libraries()
    neighbours = Neighbours(only_source(path), Settings(device=device))
    return asyncio.run(_report(local_core(neighbours), neighbours.main, files, options, drawings))


async def _report(
    core: Core, servable: Servable, files: list[Path], options: Mapping[str, object], drawings: Path | None
) -> bool:
    with Request(core) as request:
        picture.read_options(request, servable, options)
    console, succeeded = Console(stderr=True), True
    taken = {file.resolve() for file in files}
    quiet = len(files) < 2 or not console.is_terminal
    with Progress(console=console, transient=True, disable=quiet, redirect_stdout=False) as progress:
        for file in progress.track(files, description="Pictures"):
            name = str(file).encode(errors="backslashreplace").decode()
            try:
                with Request(core) as request:
                    reply = await picture.answer(request, servable, data := _read(file), options)
                    if drawings:
                        async with open_file(request, data) as opened, opened.page(reply.get("page", 1)) as page:
                            _save(page.pixels, reply["results"], _free_name(drawings, file, taken))
            except InputError as error:
                console.out(printable(f"oarlock: {name}: {error}"), highlight=False)
                succeeded = False
                continue
            _print({"file": name, **reply}, console if not quiet and sys.stdout.isatty() else None)
    return succeeded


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


def _free_name(folder: Path, file: Path, taken: set[Path]) -> Path:
    """Never one of the pictures, nor another picture's drawing."""
    names = (folder / (f"{file.stem}-{number}.png" if number > 1 else f"{file.stem}.png") for number in count(1))
    name = next(name for name in names if name.resolve() not in taken)
    taken.add(name.resolve())
    return name


def _save(pixels: Array, results: list[Finding], path: Path) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        draw(pixels, results).save(path)
    except OSError as error:
        raise OarlockError(f"cannot write {path}: {error.strerror or error}") from error
