"""The memory that requests hold outside the engine's scopes. Nothing here waits, so nothing can deadlock."""

import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from oarlock import BusyError, TooLargeError
from oarlock.model import POOL, return_free_memory
from oarlock_service.sizes import format_size

# Bodies and replies stay as long as their clients like, so they get only shares of the room, and runs keep the rest.
INPUT_SHARE = 1 / 2
OUTPUT_SHARE = 3 / 4  # more, so that the requests that wait cannot keep those that run from finishing
_SMALL_SHARE = 1 / 8  # for small requests alone, which large ones then cannot crowd out
_SMALL = 1 / 64
_SECONDS_BETWEEN_TRIMS = 0.5


class Budget:
    """`--memory-limit`, as requests see it."""

    def __init__(self, limit: int) -> None:
        self.limit = limit
        self.lock = threading.RLock()
        self.kept: Counter[bool] = Counter()
        """The bytes of bodies and replies, by whether their request is large."""
        self.last_refusal = 0.0
        """When a request last found its share full."""
        self._last_trim = time.monotonic()

    @property
    def room(self) -> int:
        """What one request could have on an idle server: all but the weights."""
        return self.limit - POOL.stats().lasting_host_bytes

    def trim_heap(self) -> None:
        """Replies of changing sizes wander over the heap's gaps, and would in time make all of them resident."""
        if time.monotonic() - self._last_trim > _SECONDS_BETWEEN_TRIMS:
            return_free_memory()
            self._last_trim = time.monotonic()


class Claim:
    """One request's memory. Each way to take more raises TooLargeError if it could never fit, or else BusyError."""

    def __init__(self, budget: Budget) -> None:
        self._budget = budget
        self._reservation = POOL.reserve(0)
        self._kept = self._held = 0
        self._is_large = False

    def keep(self, nbytes: int, share: float = INPUT_SHARE) -> None:
        """Until the request ends."""
        with self._budget.lock:
            is_large = self.check(nbytes, share)
            self._reservation.grow(nbytes)
            self._budget.kept[self._is_large] -= self._kept
            self._kept, self._is_large = self._kept + nbytes, is_large
            self._budget.kept[is_large] += self._kept

    @contextmanager
    def hold(self, nbytes: int) -> Iterator[None]:
        """While the block runs. For the server's own work, which ends whatever the client does."""
        with self._budget.lock:
            self.require_room(nbytes)
            reservation = POOL.reserve(nbytes)
            self._held += nbytes
        try:
            yield
        finally:
            with self._budget.lock:
                reservation.release()
                self._held -= nbytes

    def check(self, nbytes: int, share: float = INPUT_SHARE) -> bool:
        """Refuse what `keep` would refuse now. True if the request would count as large."""
        room, kept, total = self.require_room(nbytes), self._budget.kept, self._kept + nbytes
        if not self._is_large and total <= room * _SMALL and kept[False] + nbytes <= room * _SMALL_SHARE:
            return False
        others = kept[True] - self._kept * self._is_large
        if others and others + total > room * share:
            self._budget.last_refusal = time.monotonic()
            raise BusyError("the server has no memory for another request right now; try again shortly")
        return True

    def require_room(self, nbytes: int) -> int:
        """Refuse a request that would not fit even alone, once it takes `nbytes` more."""
        room, needed = self._budget.room, self._kept + self._held + nbytes
        if needed > room:
            raise TooLargeError(
                f"this request needs {format_size(needed)} of memory, and the server has "
                f"{format_size(max(room, 0))} for requests; send a smaller input or raise --memory-limit"
            )
        return room

    def release(self) -> None:
        with self._budget.lock:
            self._reservation.release()
            self._budget.kept[self._is_large] -= self._kept
            kept, self._kept = self._kept, 0
        if kept:
            self._budget.trim_heap()
