"""The memory that requests hold outside the engine's scopes, and the process's allocator."""

import ctypes
import os
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from oarlock.errors import BusyError, TooLargeError
from oarlock.runtime.pool import POOL
from oarlock_service.sizes import MIB, format_size

_LIBC = ctypes.CDLL(None)
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8
_SECONDS_BETWEEN_TRIMS = 0.5


def available_memory(root: Path = Path("/")) -> int:
    """The bytes that this process may use: the least of its control groups' limits and the machine's memory."""
    return min([os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"), *_cgroup_limits(root)])


def _cgroup_limits(root: Path) -> Iterator[int]:
    with suppress(OSError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if controllers and "memory" not in controllers.split(","):
                continue
            mount, name = ("memory", "memory.limit_in_bytes") if controllers else ("", "memory.max")
            group = Path(path.lstrip("/"))
            for folder in (group, *group.parents):
                with suppress(OSError, ValueError):  # not mounted here, or "max"
                    yield int((root / "sys/fs/cgroup" / mount / folder / name).read_text())


def tune_allocator() -> None:
    """Left alone, glibc raises its mmap threshold to the largest block freed, and bodies then stay resident."""
    if hasattr(_LIBC, "mallopt"):
        _LIBC.mallopt(_M_MMAP_THRESHOLD, 4 * MIB)
        _LIBC.mallopt(_M_TRIM_THRESHOLD, 8 * MIB)
        _LIBC.mallopt(_M_ARENA_MAX, 1)


def return_free_memory() -> None:
    if hasattr(_LIBC, "malloc_trim"):
        _LIBC.malloc_trim(0)


class Budget:
    """Requests' share of `--memory-limit`. It changes on the event loop only."""

    def __init__(self, limit: int) -> None:
        self.limit = limit
        self.held = 0
        self._last_trim = time.monotonic()

    def give_back(self, nbytes: int) -> None:
        """Replies of changing sizes wander over the heap's gaps, and would in time make all of them resident."""
        self.held -= nbytes
        if nbytes and time.monotonic() - self._last_trim > _SECONDS_BETWEEN_TRIMS:
            return_free_memory()
            self._last_trim = time.monotonic()

    @property
    def room(self) -> int:
        """What one request could have on an idle server: all but the weights."""
        return self.limit - POOL.stats().lasting_host_bytes


class Claim:
    """The bytes that one request holds until it has been answered."""

    def __init__(self, budget: Budget) -> None:
        self._budget = budget
        self._reservations = ExitStack()
        self._held = 0
        self._working = 0

    def reserve(self, nbytes: int) -> None:
        """Take more, or raise TooLargeError or BusyError. Never waits."""
        room = self.require_room(nbytes)
        # Waiting requests leave half for scopes. Otherwise they could take it all, and none of them could run.
        if self._budget.held > self._held and self._budget.held + nbytes > room // 2:
            raise BusyError("the server has no memory for another request right now; try again shortly")
        self._reservations.enter_context(POOL.reserve(nbytes))
        self._held += nbytes
        self._budget.held += nbytes

    @contextmanager
    def hold(self, nbytes: int) -> Iterator[None]:
        """As `reserve`, but for the worker that has the request, and only while the block runs."""
        self.require_room(nbytes)
        self._working += nbytes
        try:
            with POOL.reserve(nbytes):
                yield
        finally:
            self._working -= nbytes

    def require_room(self, nbytes: int) -> int:
        """Refuse a request that would not fit even alone, once it takes `nbytes` more."""
        room, needed = self._budget.room, self._held + self._working + nbytes
        if needed > room:
            raise TooLargeError(
                f"this request needs {format_size(needed)} of memory, and the server has "
                f"{format_size(max(room, 0))} for requests; send a smaller input or raise --memory-limit"
            )
        return room

    def release(self) -> None:
        self._reservations.close()
        self._budget.give_back(self._held)
        self._held = 0
