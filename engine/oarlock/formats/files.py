"""Finds a model's files in its folder, and tells what is wrong with those that cannot be read."""

import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from oarlock.errors import ModelError

# The limit of protobuf, and so of Paddle, is 2 GiB. The largest real programs take a few tens of MiB.
MAX_PROGRAM_BYTES = 256 * 2**20
EXPORT_ADVICE = "export the model for inference, with paddle.jit.save or its toolkit's tools/export_model.py"

_OLD_PROGRAM_NAMES = ("__model__", "model")
_OLD_PARAMETER_NAMES = ("__params__", "params")
_PIR_OPENING = re.compile(r'\s*\{\s*"(base_code"\s*:|program"\s*:\s*\{\s*"regions")')
_LFS_OPENING = b"version https://git-lfs"


class DamagedError(ModelError):
    def __init__(self, path: Path, cause: str) -> None:
        super().__init__(f"{path} is damaged: {cause}. Download or export the model again")


@contextmanager
def open_model_file(path: Path) -> Iterator[BinaryIO]:
    """Refuses what a failed download leaves behind, such as an empty file or a web page."""
    try:
        if path.is_symlink() and not path.exists():
            raise ModelError(f"{path} is a link to {path.readlink()}, which is missing. Copy the file itself (cp -L)")
        if not path.is_file():
            raise ModelError(f"{path} is not a file. Copy the model's whole folder")
        with path.open("rb") as file:
            opening = file.read(len(_LFS_OPENING))
            if opening == _LFS_OPENING:
                raise ModelError(f"{path} is a Git LFS pointer, not the file itself. Run `git lfs pull` to fetch it")
            if opening.lower().startswith((b"<!doctype html", b"<html")):
                raise DamagedError(path, "it is a web page")
            if not opening:
                raise DamagedError(path, "it is empty")
            file.seek(0)
            yield file
    except OSError as error:
        raise ModelError(f"{path} cannot be read: {error.strerror}") from None


def read_program_file(path: Path) -> bytes:
    with open_model_file(path) as file:
        if (size := path.stat().st_size) > MAX_PROGRAM_BYTES:
            raise ModelError(f"{path} has {size:,} bytes, and a program may have at most {MAX_PROGRAM_BYTES:,}")
        return file.read()


def is_model_folder(path: Path | str) -> bool:
    """Whether it holds a model or part of one, so that reading it gives either a program or the reason why not."""
    try:
        files = _files_in(Path(path))
    except ModelError:
        return False
    return any(_is_program(file) or _is_parameters(file) for file in files)


def holds_program(folder: Path) -> bool:
    try:
        return any(map(_is_program, _files_in(folder)))
    except ModelError:
        return False


def find_program(folder: Path) -> Path:
    files = _files_in(folder)
    programs = [file for file in files if _is_program(file)]
    # One model saved in both formats shares its parameter file. PIR is what the later export wrote.
    programs = [file for file in programs if file.suffix == ".json" or file.with_suffix(".json") not in programs]
    # Training leaves checkpoints beside the export, which is the one with a .pdiparams file.
    programs = [file for file in programs if file.with_suffix(".pdiparams") in files] or programs
    if len(programs) > 1:
        raise ModelError(f"{folder} holds several programs ({_names(programs)}). Give each a folder of its own")
    if programs:
        return programs[0]
    if checkpoints := [file for file in files if file.suffix == ".pdparams"]:
        raise ModelError(f"{checkpoints[0]} is a checkpoint, which has weights but no program. First {EXPORT_ADVICE}")
    expected = "a .pdmodel file, a .json file from Paddle 3, or __model__"
    raise ModelError(
        f"{folder} holds no Paddle program ({expected}). Copy the model's whole folder, or {EXPORT_ADVICE}"
    )


def find_parameters(program: Path) -> Path | None:
    """The one file that holds all the parameters, or None if each may have a file of its own."""
    files = [file for file in _files_in(program.parent) if _is_parameters(file)]
    for name in (f"{program.stem}.pdiparams", f"{program.stem}.pdparams", *_OLD_PARAMETER_NAMES):
        if program.with_name(name) in files:
            return program.with_name(name)
    files = [file for file in files if file.suffix == ".pdiparams"] or files
    if len(files) > 1:
        remedy = f"Name the right one {program.stem}{files[0].suffix}"
        raise ModelError(f"{program.parent} holds several parameter files ({_names(files)}). {remedy}")
    return files[0] if files else None


def check_parameter_file(program: Path) -> None:
    """Raise ModelError for those faults of the parameter file that show without reading the program."""
    if path := find_parameters(program):
        with open_model_file(path):
            pass


def _files_in(folder: Path) -> list[Path]:
    """Hidden files are left out: macOS writes `._model.pdmodel` beside `model.pdmodel` in archives."""
    try:
        with os.scandir(folder) as entries:
            return sorted(Path(entry) for entry in entries if not entry.is_dir() and not entry.name.startswith("."))
    except NotADirectoryError:
        raise ModelError(f"{folder} is a file. Give the model's folder instead, after unpacking any archive") from None
    except OSError as error:
        raise ModelError(f"{folder} cannot be read: {error.strerror}") from None


def _is_program(file: Path) -> bool:
    if file.suffix != ".json":
        return file.suffix == ".pdmodel" or file.name in _OLD_PROGRAM_NAMES
    # Folders hold other JSON too, such as config.json. A program too damaged to recognise still has its namesake.
    try:
        if file.is_file():
            with file.open("rb") as opened:
                opening = opened.read(256)
            if _PIR_OPENING.match(opening.decode(json.detect_encoding(opening), errors="replace")):
                return True
        has_weights = any(file.with_suffix(suffix).exists() for suffix in (".pdiparams", ".pdparams"))
        return has_weights and not file.with_suffix(".pdmodel").exists()
    except OSError:
        return False


def _is_parameters(file: Path) -> bool:
    return file.suffix in (".pdiparams", ".pdparams") or file.name in _OLD_PARAMETER_NAMES


def _names(files: list[Path]) -> str:
    return ", ".join(file.name for file in files)
