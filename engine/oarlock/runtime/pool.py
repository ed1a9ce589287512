"""The process's one pool of scopes, and the memory budgets that it keeps."""

from __future__ import annotations

import math
import os
import threading
import time
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from oarlock.errors import BusyError, OverDeviceLimitError, OverHostLimitError
from oarlock.runtime.control import Control
from oarlock.runtime.memory import Allocator, Chunk, Space, describe_bytes
from oarlock.runtime.scope import Scope, chunk_size

IDLE_SECONDS = 60.0


@dataclass(frozen=True)
class PoolStats:
    """The first three sizes are the scopes' arenas. Reserved bytes are weights, and whatever else was `reserve`d."""

    leased: int
    idle: int
    step_scopes: int
    allocations: int
    host_bytes: int
    pinned_bytes: int
    device_bytes: int
    reserved_host_bytes: int
    reserved_device_bytes: int
    lasting_host_bytes: int


class Reservation:
    """Budget set aside for memory that the pool does not allocate."""

    def __init__(self, pool: ScopePool, space: Space, nbytes: int, lasting: bool) -> None:
        self._pool, self.space, self.nbytes, self.lasting = pool, space, nbytes, lasting

    def grow(self, nbytes: int) -> None:
        self.nbytes += self._pool.reserve(nbytes, self.space, lasting=self.lasting).nbytes

    def release(self) -> None:
        self._pool.unreserve(self)

    def __enter__(self) -> Reservation:
        return self

    def __exit__(self, *exception: object) -> None:
        self.release()


class ScopePool:
    """Scopes belong here and never to a thread, so threads can come and go without leaving anything behind.

    Its lock guards only the accounts. Allocating and freeing can take milliseconds, above all on a GPU, so both happen
    outside it, on scopes that one thread has taken for itself.
    """

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._growing = threading.Lock()
        self._limits = {Space.HOST: _physical_memory(), Space.DEVICE: math.inf}
        self._max_scopes = max(os.cpu_count() or 1, 4)
        self._arena_bytes: Counter[Space] = Counter()
        self._reserved: Counter[Space] = Counter()
        self._lasting: Counter[Space] = Counter()
        self._idle: list[Scope] = []
        self._leased: set[Scope] = set()
        self._evicted: set[Scope] = set()
        self._allocations = 0
        self._returns = 0
        """Counts the times that room was given back, so that a lease tries again only when it may succeed."""
        self._trimmer: threading.Timer | None = None

    def set_limits(self, host: int | None = None, device: int | None = None, scopes: int | None = None) -> None:
        """Without a limit, the host's budget is the machine's memory and the device's is whatever it can give."""
        with self._changed:
            self._limits = {Space.HOST: host or _physical_memory(), Space.DEVICE: device or math.inf}
            self._max_scopes = scopes or self._max_scopes
            self._announce_room()

    def reserve(self, nbytes: int, space: Space = Space.HOST, *, lasting: bool = False) -> Reservation:
        """Never waits for a run. What is `lasting`, as weights are, lowers the most that any request can be given."""
        with self._room_for(space, nbytes):
            self._reserved[space] += nbytes
            self._lasting[space] += nbytes * lasting
        return Reservation(self, space, nbytes, lasting)

    def unreserve(self, reservation: Reservation) -> None:
        with self._changed:
            self._reserved[reservation.space] -= reservation.nbytes
            self._lasting[reservation.space] -= reservation.nbytes * reservation.lasting
            reservation.nbytes = 0
            self._announce_room()

    @contextmanager
    def lease(self, needs: Mapping[Allocator, int], control: Control | None = None) -> Iterator[Scope]:
        """A scope with this much room in its arenas. Waits only while other runs hold what it lacks."""
        while True:
            returns = self._returns
            if scope := self._try_lease(needs):
                break
            self._wait_for_room(returns, control or Control())
        try:
            yield scope
        except BusyError:
            demand = scope.demand()
            scope.free()  # Its arenas may be larger than this run needs, and so have used up the budget.
            self.check_fits(demand)
            raise
        finally:
            try:
                scope.reset()
            finally:
                self._release(scope)

    def allocate(self, allocator: Allocator, size: int) -> Chunk:
        with self._room_for(allocator.space, size):
            self._arena_bytes[allocator.space] += size
            self._allocations += 1
        try:
            with suppress(BusyError):
                return allocator.allocate(size)
            self.trim()  # The device has less than the budget says. What idle scopes hold may be enough.
            return allocator.allocate(size)
        except BaseException:
            with self._changed:
                self._arena_bytes[allocator.space] -= size
            raise

    def free(self, allocator: Allocator, chunk: Chunk) -> None:
        try:
            allocator.free(chunk)
        finally:
            with self._changed:
                self._arena_bytes[allocator.space] -= chunk.size

    def trim(self, idle_for: float = 0.0) -> None:
        """Give back the memory of the scopes that have been idle this many seconds."""
        while True:
            with self._changed:
                if not self._idle or time.monotonic() - self._idle[0].idle_since < idle_for:
                    return
                self._evicted.add(scope := self._idle.pop(0))
            self._free_evicted(scope)

    def check_fits(self, needs: Mapping[Allocator, int], beside: int = 0) -> None:
        """Raise TooLargeError if no scope could ever have this much room, with `beside` more bytes on the host."""
        self._check_possible(Space.HOST, beside)
        totals = {Space.HOST: beside}
        for allocator, size in needs.items():
            budget = _budget_of(allocator.space)
            totals[budget] = totals.get(budget, 0) + chunk_size(size)
            self._check_possible(budget, totals[budget])

    def room(self, budget: Space = Space.HOST) -> float:
        """What one request could have on an idle server: all but the weights."""
        return max(self._limits[budget] - self._lasting[budget], 0)

    def stats(self) -> PoolStats:
        with self._changed:
            steps = sum(len(scope.step_scopes) for scope in (*self._idle, *self._leased))
            arenas = self._arena_bytes[Space.HOST], self._arena_bytes[Space.STAGING], self._arena_bytes[Space.DEVICE]
            reserved = self._reserved[Space.HOST], self._reserved[Space.DEVICE], self._lasting[Space.HOST]
            return PoolStats(len(self._leased), len(self._idle), steps, self._allocations, *arenas, *reserved)

    def survive_forks(self) -> None:
        """A forked child has none of its parent's other threads, so it takes back their scopes and makes new locks."""

        def in_child() -> None:
            self._changed, self._growing, self._trimmer = threading.Condition(), threading.Lock(), None
            for scope in list(self._evicted):
                self._free_evicted(scope)
            for scope in list(self._leased):
                scope.reset()
                self._release(scope)

        os.register_at_fork(after_in_child=in_child)

    def _try_lease(self, needs: Mapping[Allocator, int]) -> Scope | None:
        with self._changed:
            self.check_fits(needs)
            if len(self._leased) >= self._max_scopes:
                return None
            recent = self._idle[::-1]
            fitting = next((each for each in recent if each.has_room(needs)), None)
            scope = fitting or (recent[0] if recent else Scope(self))
            if recent:
                self._idle.remove(scope)
            self._leased.add(scope)
        if fitting:
            return scope
        # One at a time: two scopes that each had half of what they need would refuse each other.
        with self._growing:
            returns = self._returns
            try:
                self._grow(scope, needs)
            except BaseException as error:
                scope.free()
                with self._changed:
                    self._leased.remove(scope)
                    self._changed.notify_all()
                    if isinstance(error, BusyError) and (self._leased or self._returns != returns):
                        return None
                raise
        return scope

    def _wait_for_room(self, returns: int, control: Control) -> None:
        with control.cancellation.calling(self._wake), self._changed:
            while True:
                control.check("the request waited for memory")
                if self._returns != returns or not self._leased:
                    return
                self._changed.wait(min(control.seconds_left, threading.TIMEOUT_MAX))

    def _wake(self) -> None:
        with self._changed:
            self._changed.notify_all()

    def _announce_room(self) -> None:
        self._returns += 1
        self._changed.notify_all()

    def _grow(self, scope: Scope, needs: Mapping[Allocator, int]) -> None:
        try:
            for allocator, size in needs.items():
                if scope.arenas[allocator].capacity < size:
                    scope.arenas[allocator].resize(size)
        except BusyError:
            # The scope's other arenas may be larger than needed, so start from nothing.
            scope.free()
            for allocator, size in needs.items():
                scope.arenas[allocator].resize(size)

    def _release(self, scope: Scope) -> None:
        with self._changed:
            self._leased.remove(scope)
            scope.idle_since = time.monotonic()
            self._idle.append(scope)
            self._announce_room()
            if self._trimmer is None:
                self._trim_later()

    def _trim_later(self) -> None:
        def trim() -> None:
            self.trim(IDLE_SECONDS)
            with self._changed:
                self._trimmer = None
                if self._idle:
                    self._trim_later()

        self._trimmer = threading.Timer(IDLE_SECONDS / 2, trim)
        self._trimmer.daemon = True
        self._trimmer.start()

    @contextmanager
    def _room_for(self, space: Space, nbytes: int) -> Iterator[None]:
        """Hold the lock once the budget has this much room. Idle scopes make way, the least recently used first."""
        budget = _budget_of(space)
        while True:
            with self._changed:
                self._check_possible(budget, nbytes)
                if self._used(budget) + nbytes <= self._limits[budget]:
                    yield
                    return
                if not self._idle and not self._evicted:
                    raise BusyError(f"other requests hold the {describe_bytes(nbytes)} of {budget.value} memory needed")
                if not self._idle:
                    self._changed.wait()  # Another thread is freeing a scope.
                    continue
                self._evicted.add(scope := self._idle.pop(0))
            self._free_evicted(scope)

    def _free_evicted(self, scope: Scope) -> None:
        try:
            scope.free()
        finally:
            with self._changed:
                self._evicted.remove(scope)
                self._changed.notify_all()

    def _check_possible(self, budget: Space, nbytes: int) -> None:
        if nbytes > (room := self.room(budget)):
            kind = OverHostLimitError if budget is Space.HOST else OverDeviceLimitError
            raise kind(
                f"this needs {describe_bytes(nbytes)} of {budget.value} memory, and the limit leaves "
                f"{describe_bytes(int(room))} beside the models' weights"
            )

    def _used(self, budget: Space) -> int:
        return sum(self._arena_bytes[space] + self._reserved[space] for space in Space if _budget_of(space) is budget)


def _budget_of(space: Space) -> Space:
    return Space.HOST if space is Space.STAGING else space


def _physical_memory() -> float:
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


POOL = ScopePool()
POOL.survive_forks()
