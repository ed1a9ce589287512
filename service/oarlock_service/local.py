"""Running without a server: one model or pipeline, whose members are looked for beside its folder."""

from oarlock import ModelError
from oarlock.model import available_cores, read_config
from oarlock_service.core.budget import Budget
from oarlock_service.core.process import available_memory
from oarlock_service.core.request import Core
from oarlock_service.core.servable import Servable
from oarlock_service.core.sources import Catalog, Source
from oarlock_service.errors import NotFoundError, quote
from oarlock_service.opening import open_servable
from oarlock_service.pipelines import PIPELINES
from oarlock_service.settings import Settings


def only_source(path: str) -> Source:
    """`path` may also be a folder of models with one pipeline among them."""
    newest = [versions[0] for versions in Catalog([path]).scan().values()]
    if not newest:
        raise ModelError(f"no Paddle model in {path}")
    chosen = newest if len(newest) == 1 else list(filter(_is_pipeline, newest))
    if len(chosen) != 1:
        raise ModelError(f"{path} holds several models, {quote([source.name for source in newest])}; give one's folder")
    return chosen[0]


def _is_pipeline(source: Source) -> bool:
    return str(read_config(source.folder).others.get("task")).lower() in PIPELINES


class Neighbours:
    """It stands in for the repository."""

    def __init__(self, source: Source, settings: Settings) -> None:
        self.settings = settings
        self.main = open_servable(source, settings)
        self._opened = {source.name: self.main}
        # Above the version, if there is one.
        self._root = (source.folder if source.folder.name == source.name else source.folder.parent).parent
        self.main.check_members(self.get)

    def knows(self, name: str) -> bool:
        return name in self._opened

    def get(self, name: str, version: str | None = None) -> Servable:
        if name not in self._opened:
            folder = self._root / name
            if not (versions := Catalog([str(folder)]).scan().get(name) if folder.is_dir() else None):
                raise NotFoundError(f"{self._root} holds no model named {quote(name)}")
            self._opened[name] = open_servable(versions[0], self.settings)
        return self._opened[name]

    def close(self) -> None:
        for servable in self._opened.values():
            servable.close()


def local_core(neighbours: Neighbours) -> Core:
    return Core(neighbours, neighbours.settings, Budget(available_memory()), available_cores())
