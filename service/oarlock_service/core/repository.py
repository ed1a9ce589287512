"""Keeps the loaded servables in step with the folders. All state changes on the event loop; loading has one thread."""

import asyncio
import gc
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, TypeVar

from oarlock import BusyError, ModelError, OarlockError, TooLargeError
from oarlock.model import POOL, return_free_memory
from oarlock_service.core.servable import Servable
from oarlock_service.core.sources import Catalog, Source
from oarlock_service.errors import NotFoundError, UnavailableError, quote
from oarlock_service.logs import fields, log

T = TypeVar("T")
State = Literal["READY", "LOADING", "UNAVAILABLE"]
POLL_SECONDS = 0.5
_RETRY_SECONDS = 2


class IndexRow(NamedTuple):
    name: str
    version: str
    state: State
    reason: str
    failed: bool


@dataclass
class _Entry:
    sources: list[Source] = field(default_factory=list)
    """The versions on disk, newest first."""
    loaded: dict[int, Servable] = field(default_factory=dict)
    failures: dict[Source, str] = field(default_factory=dict)
    loading: bool = True
    unloaded: bool = False
    """By a client, whom `watch` does not overrule."""
    holds_readiness: bool = False
    """It was given at start-up, and has not yet loaded without a fault."""
    retry_at: dict[Source, float] = field(default_factory=dict)
    """For failures that were not the files' fault."""
    complaint: tuple[Source, str] | None = None
    """The last failure in the log."""

    def state(self, source: Source) -> tuple[State, str]:
        failure = self.failures.get(source)
        if source.version in self.loaded:
            return "READY", f"serving the earlier files, since the new ones failed: {failure}" if failure else ""
        if self.loading and not failure and source.version > max(self.loaded, default=-1):
            return "LOADING", ""
        return "UNAVAILABLE", failure or ("unloaded" if self.unloaded else "a newer version is served")


class Repository:
    def __init__(self, catalog: Catalog, open_servable: Callable[[Source], Servable], keep_versions: int = 1) -> None:
        self._catalog = catalog
        self._open_servable = open_servable
        self._keep_versions = keep_versions
        self._entries = {name: _Entry(sources, holds_readiness=True) for name, sources in catalog.scan().items()}
        self._changing = asyncio.Lock()
        self._thread = ThreadPoolExecutor(1, "load")
        self._retiring: set[asyncio.Task[None]] = set()

    @property
    def ready(self) -> bool:
        return not any(entry.holds_readiness for entry in self._entries.values())

    def knows(self, name: str) -> bool:
        return name in self._entries

    def servables(self, name: str | None = None) -> list[Servable]:
        """Every version that can answer, of one name or of all, the newest first."""
        loaded = (entry.loaded[n] for entry in self._entries.values() for n in sorted(entry.loaded, reverse=True))
        return [servable for servable in loaded if name in (None, servable.name) and not self._missing_member(servable)]

    def get(self, name: str, version: str | None = None) -> Servable:
        """A loaded model, by default in its newest version. Whoever keeps it across an `await` must pin it."""
        entry = self._entry(name)
        if version is None and entry.loaded:
            return entry.loaded[max(entry.loaded)]
        for model in entry.loaded.values():
            if model.version == version:
                return model
        for source in entry.sources:
            if version in (None, str(source.version)):
                state, reason = entry.state(source)
                if state == "LOADING" or source in entry.failures or not entry.loaded:
                    raise UnavailableError(f"model {quote(name)} is not ready: {reason or 'it is loading'}")
        served = ", ".join(map(str, sorted(entry.loaded))) or "none"
        raise NotFoundError(f"version {quote(version)} of model {quote(name)} is not served; served: {served}")

    def index(self) -> Iterator[IndexRow]:
        for name, entry in sorted(self._entries.items()):
            sources = {number: model.source for number, model in entry.loaded.items()}
            sources |= {source.version: source for source in entry.sources}
            for number, source in sorted(sources.items()):
                if number in entry.loaded and (reason := self._missing_member(entry.loaded[number])):
                    yield IndexRow(name, str(number), "UNAVAILABLE", reason, entry.holds_readiness)
                else:
                    yield IndexRow(name, str(number), *entry.state(source), source in entry.failures)

    async def start(self) -> None:
        """Load the models that were there at start-up. Raises ModelError if none of them loads."""
        async with self._changing:
            for entry in self._entries.values():
                await self._reconcile(entry)
        for entry in self._entries.values():
            for servable in entry.loaded.values():
                if reason := self._missing_member(servable):
                    log.error("model cannot be served yet", extra=fields(model=servable.name, reason=reason))
        if not self._entries:
            raise ModelError(f"no Paddle model in {self._catalog}; expected files such as model.pdmodel or model.json")
        if not self.servables():
            reasons = "; ".join(f"{row.name}: {row.reason}" for row in self.index())
            raise ModelError(f"no model could be loaded. {reasons}")

    async def load(self, name: str) -> None:
        """Load a model as its folder is now, or load it again. Raises ModelError if a version that is due fails."""
        await asyncio.shield(self._load(name))  # A client that leaves must not stop it halfway.

    async def _load(self, name: str) -> None:
        async with self._changing:
            if sources := (await self._off_loop(self._catalog.scan)).get(name):
                self._entries.setdefault(name, _Entry())
            entry = self._entry(name)
            if not sources:
                raise ModelError(f"the files of model {quote(name)} are gone")
            entry.sources, entry.failures, entry.unloaded = sources, {}, False
            await self._reconcile(entry, afresh=True)
            if entry.failures:
                raise ModelError(f"model {quote(name)} failed to load: {next(iter(entry.failures.values()))}")

    async def unload(self, name: str) -> None:
        """Return once its requests have been answered and its memory is free."""
        async with self._changing:
            entry = self._entry(name)
            entry.unloaded, entry.holds_readiness, entry.failures = True, False, {}
            retiring = [self._retire(entry.loaded.pop(number)) for number in list(entry.loaded)]
        await asyncio.shield(asyncio.gather(*retiring))
        await self._off_loop(POOL.trim)  # idle scopes may have grown for this model alone

    async def maintain(self, watch: bool) -> None:
        """For ever, try again what failed for a passing reason; and if asked, follow the folders.

        Polling also works on network volumes, which send no events.
        """
        previous: dict[str, list[Source]] = {}
        complaint = ""
        while True:
            await asyncio.sleep(POLL_SECONDS)
            async with self._changing:
                await self._retry()
                try:
                    previous, complaint = await self._follow(previous) if watch else {}, ""
                except (ModelError, OSError) as error:
                    if str(error) != complaint:
                        log.error("cannot follow the model folders: %s", complaint := str(error))

    async def _retry(self) -> None:
        for entry in self._entries.values():
            due = [source for source, moment in entry.retry_at.items() if moment <= time.monotonic()]
            for source in due:
                del entry.retry_at[source]
            if [source for source in due if entry.failures.pop(source, None)]:
                await self._reconcile(entry)

    async def _follow(self, previous: dict[str, list[Source]]) -> dict[str, list[Source]]:
        found = await self._off_loop(self._catalog.scan)
        for name in sorted(found.keys() | self._entries.keys()):
            if found.get(name) != previous.get(name):  # The files are still being written.
                continue
            entry, sources = self._entries.setdefault(name, _Entry()), found.get(name, [])
            if not sources and entry.loaded and not await self._off_loop(self._catalog.lost, entry.sources[0], found):
                continue
            if entry.sources != sources:
                entry.sources = sources
                entry.failures = {source: why for source, why in entry.failures.items() if source in sources}
                if not entry.unloaded:
                    await self._reconcile(entry)
            if not sources:
                del self._entries[name]
        return found

    async def _reconcile(self, entry: _Entry, afresh: bool = False) -> None:
        """Serve the newest versions that load. What was served goes only once its replacement is warm."""
        entry.loading, kept = True, set[int]()
        for source in entry.sources:
            if len(kept) == self._keep_versions:
                break
            old = entry.loaded.get(source.version)
            due = source not in entry.failures and (afresh or old is None or old.source != source)
            if due and (new := await self._try_to_open(source, entry)):
                entry.loaded[source.version] = new
                if old:
                    self._retire(old)
            if source.version in entry.loaded:
                kept.add(source.version)
        if kept or not entry.sources:
            for number in entry.loaded.keys() - kept:
                self._retire(entry.loaded.pop(number))
        entry.loading = False
        for each in self._entries.values():  # This may be the model that a pipeline was waiting for.
            each.holds_readiness &= each.loading or self._is_faulty(each)

    def _is_faulty(self, entry: _Entry) -> bool:
        failed = any(source.version >= min(entry.loaded, default=0) for source in entry.failures)
        return failed or any(map(self._missing_member, entry.loaded.values()))

    def _missing_member(self, servable: Servable) -> str:
        try:
            servable.check_members(self.get)
        except UnavailableError as error:
            return str(error)
        return ""

    async def _try_to_open(self, source: Source, entry: _Entry) -> Servable | None:
        where = {"model": source.name, "version": source.version}
        started = time.monotonic()
        try:
            model = await self._off_loop(self._open_unchanged, source)
        except Exception as error:  # whatever is wrong with one model must not stop the others
            foreseen = isinstance(error, OarlockError | OSError)
            reason = str(error) if foreseen else f"{type(error).__name__}: {error}"
            entry.failures[source] = reason = reason.encode(errors="backslashreplace").decode()
            if _may_pass(error):  # Trying takes at most a tenth of the time.
                entry.retry_at[source] = time.monotonic() + max(_RETRY_SECONDS, 9 * (time.monotonic() - started))
            if entry.complaint != (source, reason):
                log.error("model failed to load", extra=fields(**where, reason=reason), exc_info=not foreseen)
            entry.complaint = source, reason
            return None
        model.load_seconds = time.monotonic() - started
        log.info("model loaded", extra=fields(**where, seconds=round(model.load_seconds, 3)))
        return model

    def _open_unchanged(self, source: Source) -> Servable:
        try:
            model = self._open_servable(source)
        finally:
            _collect_garbage()
        if source.has_changed():
            model.close()
            raise ModelError("its files changed while they were read")
        return model

    def _retire(self, model: Servable) -> asyncio.Task[None]:
        async def close_once_unused() -> None:
            await model.drain()
            await self._off_loop(model.close)
            await self._off_loop(_collect_garbage)
            log.info("model unloaded", extra=fields(model=model.name, version=model.source.version))

        task = asyncio.create_task(close_once_unused())
        self._retiring.add(task)
        task.add_done_callback(self._retiring.discard)
        return task

    def _entry(self, name: str) -> _Entry:
        if name not in self._entries:
            raise NotFoundError(f"no model is named {quote(name)}; the models are {quote(sorted(self._entries))}")
        return self._entries[name]

    async def _off_loop(self, work: Callable[..., T], *arguments: object) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._thread, work, *arguments)


def _may_pass(error: BaseException | None) -> bool:
    """Whether the machine was at fault: short of memory or descriptors, or with a volume in trouble."""
    while error and not isinstance(error, BusyError | TooLargeError | MemoryError | OSError):
        error = error.__context__
    return error is not None and not isinstance(error, FileNotFoundError | IsADirectoryError)


def _collect_garbage() -> None:
    """A program is full of cycles, and its weights wait for the collector."""
    gc.collect()
    return_free_memory()
