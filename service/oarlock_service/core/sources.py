"""From the PATHs of the command line to model folders."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import oarlock_service
from oarlock import ModelError
from oarlock.model import CONFIG_FILE, holds_program, is_model_folder
from oarlock_service.logs import log

HUB_PREFIX = "hf://"


@dataclass(frozen=True)
class Source:
    """One version of a model on disk. Two are equal only while none of its files has changed."""

    name: str
    version: int
    folder: Path = field(compare=False)
    files: frozenset[tuple[str, int, int, int]] = field(repr=False)

    @classmethod
    def at(cls, name: str, version: int, folder: Path) -> "Source":
        return cls(name, version, folder, frozenset(_fingerprints(folder)))

    def has_changed(self) -> bool:
        return self != Source.at(self.name, self.version, self.folder)


def _fingerprints(folder: Path) -> Iterator[tuple[str, int, int, int]]:
    for path in folder.glob("[!.]*"):
        try:
            status = path.stat()
        except OSError:  # removed meanwhile, or a dangling link
            continue
        if path.is_file():
            yield path.name, status.st_ino, status.st_size, status.st_mtime_ns


def demo_folder() -> Path:
    # An editable install has the package in two places: the sources, and what the build installed.
    for place in oarlock_service.__path__:
        if (folder := Path(place) / "demo" / "shapes").is_dir():
            return folder
    raise ModelError("this installation has no demo model; give the PATH of a model folder")


def locate(path: str) -> tuple[str, Path]:
    """A PATH's name and folder. One on the hub is downloaded, unless it is in the hub's cache."""
    if path.startswith(HUB_PREFIX):
        return _download(path)
    # Links are left as they are: the name is the one that the user typed, and a link may be pointed elsewhere later.
    folder = Path(os.path.normpath(Path(os.path.expanduser(path)).absolute()))  # noqa: PTH111 (it never raises)
    if not folder.is_dir():
        raise ModelError(f"{path} is a file; give its folder" if folder.exists() else f"{path}: no such folder")
    return folder.name, folder


def _download(path: str) -> tuple[str, Path]:
    from huggingface_hub import snapshot_download

    repository, _, revision = path.removeprefix(HUB_PREFIX).replace(":", "@", 1).partition("@")
    repository = repository.strip("/")
    try:
        folder = snapshot_download(repository, revision=revision or None)
    except Exception as error:  # the hub's errors, its HTTP library's and the disk's have no common base
        raise ModelError(f"cannot download {path}: {' '.join(str(error).split())}") from error
    return repository.rpartition("/")[2], Path(folder)


class Catalog:
    """The models under the given PATHs. Nothing else can be loaded."""

    def __init__(self, paths: Sequence[str], model_name: str | None = None) -> None:
        self._roots = [locate(path) for path in paths or [str(demo_folder())]]
        self._model_name = model_name
        if model_name is not None and (not model_name or "/" in model_name or not model_name.isprintable()):
            raise ModelError(f"--model-name {model_name!r} cannot be part of a URL")
        self._too_deep: set[Path] = set()
        for _, root in self._roots:
            if _numbered(root) and (others := _named(root)):
                log.warning(
                    "%s has numbered folders, so it is taken as one model with versions, and these are left out: %s",
                    root,
                    ", ".join(others),
                )

    def __str__(self) -> str:
        return ", ".join(str(folder) for _, folder in self._roots)

    def scan(self) -> dict[str, list[Source]]:
        """Each model's versions as they are now, newest first."""
        found: dict[str, dict[int, Path]] = {}
        try:
            for name, versions in (model for root in self._roots for model in _models(*root)):
                name = os.fsencode(name).decode(errors="backslashreplace")  # Metrics and JSON take only Unicode.
                if found.setdefault(name, versions) != versions:
                    first, second = (next(iter(folders.values())) for folders in (found[name], versions))
                    raise ModelError(f"two models are named {name!r}, in {first} and {second}; rename one folder")
            self._warn_of_deep_models(found)
        except OSError as error:
            raise ModelError(f"cannot read {error.filename}: {error.strerror}") from error
        if self._model_name and len(found) > 1:
            raise ModelError(f"--model-name needs exactly one model, but there are {len(found)}: {', '.join(found)}")
        return {
            self._model_name or name: [
                Source.at(self._model_name or name, number, versions[number]) for number in sorted(versions)[::-1]
            ]
            for name, versions in found.items()
        }

    def lost(self, source: Source, found: dict[str, list[Source]]) -> bool:
        """Whether a model that the scan did not find was removed. An empty folder may be a volume that is away."""
        root = next(root for _, root in self._roots if source.folder.is_relative_to(root))
        own_folder = root.joinpath(*source.folder.relative_to(root).parts[:1])
        return not own_folder.exists() and any(newest.folder.is_relative_to(root) for newest, *_ in found.values())

    def _warn_of_deep_models(self, found: dict[str, dict[int, Path]]) -> None:
        served = {folder for versions in found.values() for folder in versions.values()}
        tops = [top for _, root in self._roots if root not in served for top in _subfolders(root) if top not in served]
        below = [folder for top in tops for folder in _subfolders(top) if folder not in served]
        deeper = [inner for folder in below if folder.name.isdecimal() for inner in _subfolders(folder)]
        for folder in {*below, *deeper} - self._too_deep:
            if _versions(folder):
                self._too_deep.add(folder)
                log.warning("%s holds a model that is not served: it lies one folder too deep", folder)


def _models(name: str, root: Path) -> Iterator[tuple[str, dict[int, Path]]]:
    root.stat()  # a volume that has gone is an error, and no reason to unload its models
    # Short of a program, a stray file does not turn a folder of models into one model.
    named = {} if _numbered(root) or holds_program(root) else _named(root)
    if named:
        yield from named.items()
    elif versions := _versions(root):
        yield name, versions


def _named(root: Path) -> dict[str, dict[int, Path]]:
    numbered = _numbered(root).values()
    return {sub.name: versions for sub in _subfolders(root) if sub not in numbered and (versions := _versions(sub))}


def _versions(folder: Path) -> dict[int, Path]:
    return _numbered(folder) or ({1: folder} if _has_model_files(folder) else {})


def _numbered(folder: Path) -> dict[int, Path]:
    return {int(sub.name): sub for sub in _subfolders(folder) if sub.name.isdecimal() and _has_model_files(sub)}


def _subfolders(folder: Path) -> list[Path]:
    return sorted(path for path in folder.glob("[!.]*") if path.is_dir() and path.name != "__MACOSX")


def _has_model_files(folder: Path) -> bool:
    """Part of a model counts, so that it is reported as broken and not passed over."""
    if not os.access(folder, os.R_OK | os.X_OK):
        return folder.name != "lost+found"
    partial = any(folder.glob("*.pd[imp]*"))  # .pdiparams, .pdmodel and .pdparams, but not .pdf
    return (folder / CONFIG_FILE).exists() or partial or is_model_folder(folder)
