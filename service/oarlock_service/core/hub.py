"""Models on the Hugging Face Hub: their addresses, and downloading them into its cache."""

import glob
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from oarlock import ModelError
from oarlock.model import CONFIG_FILE, holds_program, is_model_folder, read_config
from oarlock_service.logs import fields, log

_PREFIX = "hf://"
# The families that PaddleX itself takes from the hub. Any other word is a folder, and is never sent anywhere.
_OFFICIAL = re.compile(
    r"(\w*PP-OCRv\d|PP-DocLayout|PP-DocBlockLayout|PP-FormulaNet|SLANet|SLANeXt|UVDoc|UniMERNet|LaTeX_OCR_rec|ch_\w+SVTR"
    r"|ch_SVTR|PP-LCNet_\w+_(ori|cls)|(PicoDet|RT-DETR)[\w-]*_(layout|table_cell_det))[\w-]*",
    re.ASCII,
)
_USUAL_FILES = ["*.pdmodel", "*.pdiparams", "*inference.json", "*model.json", "*__model__", "*.yml", "*.yaml"]


@dataclass(frozen=True)
class Address:
    repository: str
    revision: str | None
    written: str = field(compare=False)

    @classmethod
    def parse(cls, text: str) -> Self | None:
        """Of hf://owner/name[@revision], or of the name of one of Paddle's official models."""
        if _OFFICIAL.fullmatch(text):
            return cls(f"PaddlePaddle/{text}", None, text)
        if not text.startswith(_PREFIX):
            return None
        repository, _, revision = text.removeprefix(_PREFIX).replace(":", "@", 1).partition("@")
        return cls(repository.strip("/"), revision or None, text)

    @property
    def name(self) -> str:
        """What it is served as."""
        return self.repository.rpartition("/")[2]

    @property
    def is_official_name(self) -> bool:
        return not self.written.startswith(_PREFIX)


def download(addresses: Iterable[Address], place: Path | None = None) -> dict[Address, Path]:
    """Each one's folder in the cache. If any fails, the error asks for the folders that would do instead, in `place`.

    An official name that is in the cache never asks the hub again. An hf:// address follows its branch.
    """
    folders = {address: _cached(address) for address in addresses}
    for address in [each for each, folder in folders.items() if not (folder and each.is_official_name)]:
        log.info("downloading", extra=fields(model=address.repository))
        try:
            folders[address] = _snapshot(address)
        except Exception as error:  # the hub's errors, its HTTP library's and the disk's have no common base
            missing = [each for each, folder in folders.items() if not folder or each == address]
            advice = _advice(missing, place or Path.cwd()) if place or address.is_official_name else ""
            raise ModelError(f"cannot download {address.written}: {_reason(error)}.{advice}") from error
    return {address: folder for address, folder in folders.items() if folder}


def _cached(address: Address) -> Path | None:
    with suppress(OSError, ValueError):  # not there or not whole; not a repository's name
        return _snapshot(address, local_files_only=True)
    return None


def _snapshot(address: Address, local_files_only: bool = False) -> Path:
    """Repositories also hold checkpoints, other formats and pictures, which are often far larger than the model."""
    from huggingface_hub import snapshot_download
    from huggingface_hub.utils.tqdm import tqdm

    class Bar(tqdm):
        """The library's count of files names no model, and would be drawn into a log too."""

        def __init__(self, **given: Any) -> None:
            own = {} if "disable" in given else {"disable": None, "desc": address.name}
            super().__init__(**given | own)  # type: ignore[no-untyped-call]

    def fetch(revision: str | None, patterns: list[str]) -> Path:
        folder = snapshot_download(
            address.repository,
            revision=revision,
            allow_patterns=patterns,
            local_files_only=local_files_only,
            tqdm_class=Bar,
        )
        return Path(folder)

    folder = fetch(address.revision, _USUAL_FILES)
    if further := list(_further_files(folder)):
        fetch(folder.name, _USUAL_FILES + further)  # A snapshot's folder is named after its commit.
    return folder


def _further_files(snapshot: Path) -> Iterator[str]:
    """Patterns for what the usual files turn out to need."""
    folders = {path.parent for path in snapshot.rglob("*") if path.is_file()}
    if not folders:
        yield "*"
    for folder in folders:
        prefix = glob.escape("".join(f"{part}/" for part in folder.relative_to(snapshot).parts))
        weights = list(folder.glob("*.pdiparams"))
        if weights and not holds_program(folder):
            yield f"{prefix}*.json"
        elif is_model_folder(folder) and not weights:  # Older exports may have a file for each parameter.
            yield f"{prefix}*"
        if (folder / CONFIG_FILE).exists():
            with suppress(ModelError):  # Loading reports it.
                texts = (value for value in read_config(folder).others.values() if isinstance(value, str))
                yield from (prefix + glob.escape(text.removeprefix("./")) for text in texts)


def _reason(error: BaseException) -> str:
    from huggingface_hub.errors import LocalEntryNotFoundError, RepositoryNotFoundError

    if isinstance(error, RepositoryNotFoundError):
        return "the hub has no such model, or it is private and needs HF_TOKEN"
    if isinstance(error, LocalEntryNotFoundError) and error.__cause__:
        first_line = str(error.__cause__).strip().partition("\n")[0]
        return f"the hub cannot be reached ({first_line.rstrip('.')})"
    return " ".join(str(error).split()).rstrip(".")


def _advice(missing: list[Address], place: Path) -> str:
    folders = ", ".join(f"{place / each.name} (from huggingface.co/{each.repository})" for each in missing)
    return f" To do without the hub, supply {'these folders' if len(missing) > 1 else 'this folder'}: {folders}"
