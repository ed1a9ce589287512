"""Pictures from files instead of requests: the work behind `oarlock predict`."""

import sys
from collections.abc import Mapping
from contextlib import nullcontext
from itertools import count
from pathlib import Path

import orjson
from rich.console import Console
from rich.progress import Progress

from oarlock.backends import select_backend
from oarlock.errors import InputError, ModelError, OarlockError
from oarlock.formats.config import read_config
from oarlock_service.errors import quote
from oarlock_service.images.analysis import Analysis
from oarlock_service.images.decode import Pixels
from oarlock_service.images.draw import draw
from oarlock_service.images.members import members_on_disk
from oarlock_service.images.network import Array
from oarlock_service.images.tasks.results import Result
from oarlock_service.logs import printable
from oarlock_service.repository.model import Model, open_model
from oarlock_service.repository.sources import Catalog
from oarlock_service.settings import Settings
from oarlock_service.trace import Trace


def open_analysis(path: str, device: str, threshold: float | None, page: int) -> Analysis:
    """`path` may also be a folder of models with one pipeline among them."""
    backend = select_backend(device)
    newest = [versions[0] for versions in Catalog([path]).scan().values()]
    if not newest:
        raise ModelError(f"no Paddle model in {path}")
    chosen = newest if len(newest) == 1 else [source for source in newest if read_config(source.folder).task == "ocr"]
    if len(chosen) != 1:
        raise ModelError(f"{path} holds several models, {quote([source.name for source in newest])}; give one's folder")
    model = open_model(chosen[0], backend)
    return Analysis(model, members_on_disk(model, backend), threshold, page, Settings.max_pixels)


def report(analysis: Analysis, files: list[Path], drawings: Path | None) -> bool:
    """One file's failure does not stop the others. False if there was any."""
    console, succeeded = Console(stderr=True), True
    taken = {file.resolve() for file in files}
    quiet = len(files) < 2 or not console.is_terminal
    with Progress(console=console, transient=True, disable=quiet, redirect_stdout=False) as progress:
        for file in progress.track(files, description="Pictures"):
            name = str(file).encode(errors="backslashreplace").decode()
            try:
                reply, picture = analysis(_read(file), _run, nullcontext, Trace())
                if drawings:
                    _save(picture.pixels, reply["results"], _free_name(drawings, file, taken))
            except InputError as error:
                console.out(printable(f"oarlock: {name}: {error}"), highlight=False)
                succeeded = False
                continue
            line = orjson.dumps({"file": name, **reply})
            if not quiet and sys.stdout.isatty():  # above the bar, not through it
                console.out(line.decode(), highlight=False)
            else:
                sys.stdout.buffer.write(line + b"\n")
                sys.stdout.buffer.flush()
    return succeeded


def _run(model: Model, inputs: dict[str, Array]) -> Mapping[str, Array]:
    return model.executor.execute(model.executor.prepare(inputs)).outputs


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


def _save(pixels: Pixels, results: list[Result], path: Path) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        draw(pixels, results).save(path)
    except OSError as error:
        raise OarlockError(f"cannot write {path}: {error.strerror or error}") from error
