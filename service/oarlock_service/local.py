"""Running without a server: one model or pipeline, whose members are beside its folder or on the hub."""

from oarlock import ModelError
from oarlock.model import available_cores, read_config
from oarlock_service.core.budget import Budget
from oarlock_service.core.hub import download
from oarlock_service.core.process import available_memory
from oarlock_service.core.request import Core
from oarlock_service.core.servable import Servable
from oarlock_service.core.sources import Catalog, Source, local_folder, sources_in
from oarlock_service.errors import NotFoundError, quote
from oarlock_service.opening import hub_members, open_servable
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
        self._home = source.home
        local = {address: local_folder(address, source) for address in hub_members(source)}
        downloaded = download([address for address, folder in local.items() if not folder], source.home)
        self._folders = {address.name: folder or downloaded[address] for address, folder in local.items()}
        self.main = open_servable(source, settings)
        self._opened = {source.name: self.main}
        try:
            self.main.check_members(self.get)
        except BaseException:
            self.close()
            raise

    def knows(self, name: str) -> bool:
        return name in self._opened

    def get(self, name: str, version: str | None = None) -> Servable:
        if name not in self._opened:
            folder = self._folders.get(name, self._home / name)
            if not (versions := sources_in(name, folder) if folder.is_dir() else None):
                raise NotFoundError(f"{folder.parent} holds no model named {quote(name)}")
            self._opened[name] = open_servable(versions[0], self.settings)
        return self._opened[name]

    def close(self) -> None:
        for servable in self._opened.values():
            servable.close()


def local_core(neighbours: Neighbours) -> Core:
    return Core(neighbours, neighbours.settings, Budget(available_memory()), available_cores())
