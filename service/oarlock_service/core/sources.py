"""From the PATHs of the command line to model folders."""

import math
import os
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import oarlock_service
from oarlock import ModelError
from oarlock.model import CONFIG_FILE, holds_program, is_model_folder
from oarlock_service.core.hub import Address, download
from oarlock_service.logs import log

_BUILT_IN = Path(__file__).parent / "built_in"
_DOWNLOAD_AGAIN_SECONDS = 60

Versions = dict[int, Path]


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

    @property
    def home(self) -> Path:
        """The folder in which a pipeline's models may lie beside it."""
        if self.folder.parent == _BUILT_IN:
            return Path.cwd()
        return (self.folder.parent if self.folder.name.isdecimal() else self.folder).parent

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
    """A PATH's name and folder. A local folder wins over a built-in pipeline, and over an official model."""
    # Links are left as they are: the name is the one that the user typed, and a link may be pointed elsewhere later.
    folder = Path(os.path.normpath(Path(os.path.expanduser(path)).absolute()))  # noqa: PTH111 (it never raises)
    built_in = [each.name for each in _subfolders(_BUILT_IN)]
    # These are everyday words, so a folder of that name may well hold something else.
    if path in built_in and not (folder.is_dir() and any(_models(path, folder))):
        return path, _BUILT_IN / path
    if folder.is_dir():
        return folder.name, folder
    if address := Address.parse(path):
        return address.name, download([address])[address]
    if folder.exists():
        raise ModelError(f"{path} is a file; give its folder")
    others = f". It is no built-in pipeline ({', '.join(built_in)}) or official model either" * ("/" not in path)
    raise ModelError(f"{path}: no such folder{others}")


def local_folder(address: Address, pipeline: Source) -> Path | None:
    """The folder that wins over a pipeline's model on the hub."""
    return next(filter(Path.is_dir, (place / address.name for place in (pipeline.home, Path.cwd()))), None)


def sources_in(name: str, folder: Path) -> list[Source]:
    """One model's versions, newest first."""
    return _sources(name, _versions(folder))


class Catalog:
    """The models under the given PATHs, and those on the hub that their pipelines name. Nothing else can be loaded."""

    def __init__(
        self,
        paths: Sequence[str],
        model_name: str | None = None,
        hub_members: Callable[[Source], Sequence[Address]] = lambda _: (),
    ) -> None:
        paths = paths or [str(demo_folder())]
        self._roots = [locate(path) for path in paths]
        self._hub_members = hub_members
        self._downloads = {
            address: folder
            for path, (_, folder) in zip(paths, self._roots, strict=True)
            if (address := Address.parse(path)) and not Path(path).is_dir()
        }
        self._failed_at: dict[Source, float] = {}
        self._has_scanned = False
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
        found: dict[str, Versions] = {}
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
        models = {(own := self._model_name or name): _sources(own, versions) for name, versions in found.items()}
        for source in [source for versions in models.values() for source in versions]:
            self._add_members(source, models)
        self._has_scanned = True
        return models

    def _add_members(self, pipeline: Source, models: dict[str, list[Source]]) -> None:
        from_hub = []
        for address in self._hub_members(pipeline):
            if served := models.get(address.name):
                if any(map(served[0].folder.is_relative_to, self._downloads.values())) and not address.is_official_name:
                    from_hub.append(address)  # to see that it is the same one
            elif not (folder := local_folder(address, pipeline)):
                from_hub.append(address)
            elif sources := sources_in(address.name, folder):
                models[address.name] = sources
        self._download([address for address in from_hub if address not in self._downloads], pipeline)
        for address in filter(self._downloads.__contains__, from_hub):
            sources = sources_in(address.name, self._downloads[address])
            if sources and models.setdefault(address.name, sources)[0].folder != sources[0].folder:
                raise ModelError(f"two models from the hub are named {address.name!r}; one is {address.written}")

    def _download(self, addresses: list[Address], pipeline: Source) -> None:
        """A failure stops the start only if the pipeline is itself a PATH. Among other models it waits, not ready."""
        if not addresses or time.monotonic() < self._failed_at.get(pipeline, -math.inf) + _DOWNLOAD_AGAIN_SECONDS:
            return
        try:
            self._downloads |= download(addresses, pipeline.home)
        except ModelError as error:
            if not self._has_scanned and any(pipeline.folder in _versions(root).values() for _, root in self._roots):
                raise
            self._failed_at[pipeline] = time.monotonic()
            log.error("%s: %s", pipeline.name, error)

    def lost(self, source: Source, found: dict[str, list[Source]]) -> bool:
        """Whether a model that the scan did not find was removed. An empty folder may be a volume that is away."""

        def has_models(root: Path) -> bool:
            return any(newest.folder.is_relative_to(root) for newest, *_ in found.values())

        root = next((root for _, root in self._roots if source.folder.is_relative_to(root)), None)
        if root is None:  # It came with a pipeline.
            return all(has_models(root) for _, root in self._roots)
        own_folder = root.joinpath(*source.folder.relative_to(root).parts[:1])
        return not own_folder.exists() and has_models(root)

    def _warn_of_deep_models(self, found: dict[str, Versions]) -> None:
        served = {folder for versions in found.values() for folder in versions.values()}
        tops = [top for _, root in self._roots if root not in served for top in _subfolders(root) if top not in served]
        below = [folder for top in tops for folder in _subfolders(top) if folder not in served]
        deeper = [inner for folder in below if folder.name.isdecimal() for inner in _subfolders(folder)]
        for folder in {*below, *deeper} - self._too_deep:
            if _versions(folder):
                self._too_deep.add(folder)
                log.warning("%s holds a model that is not served: it lies one folder too deep", folder)


def _sources(name: str, versions: Versions) -> list[Source]:
    return [Source.at(name, number, versions[number]) for number in sorted(versions, reverse=True)]


def _models(name: str, root: Path) -> Iterator[tuple[str, Versions]]:
    root.stat()  # a volume that has gone is an error, and no reason to unload its models
    # Short of a program, a stray file does not turn a folder of models into one model.
    named = {} if _numbered(root) or holds_program(root) else _named(root)
    if named:
        yield from named.items()
    elif versions := _versions(root):
        yield name, versions


def _named(root: Path) -> dict[str, Versions]:
    numbered = _numbered(root).values()
    return {sub.name: versions for sub in _subfolders(root) if sub not in numbered and (versions := _versions(sub))}


def _versions(folder: Path) -> Versions:
    return _numbered(folder) or ({1: folder} if _has_model_files(folder) else {})


def _numbered(folder: Path) -> Versions:
    return {int(sub.name): sub for sub in _subfolders(folder) if sub.name.isdecimal() and _has_model_files(sub)}


def _subfolders(folder: Path) -> list[Path]:
    return sorted(path for path in folder.glob("[!.]*") if path.is_dir() and path.name != "__MACOSX")


def _has_model_files(folder: Path) -> bool:
    """Part of a model counts, so that it is reported as broken and not passed over."""
    if not os.access(folder, os.R_OK | os.X_OK):
        return folder.name != "lost+found"
    partial = any(folder.glob("*.pd[imp]*"))  # .pdiparams, .pdmodel and .pdparams, but not .pdf
    return (folder / CONFIG_FILE).exists() or partial or is_model_folder(folder)
