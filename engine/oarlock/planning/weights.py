"""A model's constants, shared read-only by all its runs and counted in the pool's budgets."""

import hashlib
import weakref

import numpy as np

from oarlock.program.values import Array
from oarlock.runtime.memory import HOST_ALLOCATOR, Allocator, Chunk, Region, discard
from oarlock.runtime.pool import POOL, Reservation
from oarlock.runtime.scope import Arenas

# Kernels may load a whole vector at the end of an array.
_SLACK = 64
_LARGEST_SET_ASIDE = 64 << 10


class _LastingBudget:
    def __init__(self) -> None:
        self.reservations: dict[Chunk, Reservation] = {}

    def allocate(self, allocator: Allocator, size: int) -> Chunk:
        reservation = POOL.reserve(size, allocator.space, lasting=True)
        try:
            chunk = allocator.allocate(size)
        except BaseException:
            reservation.release()
            raise
        self.reservations[chunk] = reservation
        return chunk

    def free(self, allocator: Allocator, chunk: Chunk) -> None:
        self.reservations.pop(chunk).release()
        allocator.free(chunk)


class Weights:
    """Equal bytes are stored once, so a second plan of a model adds only what it packs in another way."""

    def __init__(self) -> None:
        self._stored: dict[tuple[Allocator, bytes], Region] = {}
        self._vacant: set[tuple[Allocator, bytes]] = set()
        self._set_aside: list[Array] = []
        self._budget = _LastingBudget()
        self._arenas = Arenas(self._budget)
        self.free = weakref.finalize(self, self._arenas.free)
        self.free.atexit = False

    @property
    def nbytes(self) -> int:
        return sum(arena.capacity for arena in self._arenas.values())

    def store(self, array: Array, allocator: Allocator) -> Region:
        data = np.ascontiguousarray(array).reshape(-1).view(np.uint8)
        if (key := (allocator, hashlib.sha256(data.data).digest())) not in self._stored:
            address, room = self._arenas[allocator].take(data.size + _SLACK)
            self._stored[key] = Region(address, None if room is None else room[: data.size])
            self._vacant.add(key)
        if key in self._vacant:
            allocator.write(self._stored[key], data)
            self._vacant.remove(key)
        return self._stored[key]

    def vacate(self) -> None:
        """Give the host's pages back, for a second reading of the files to use. Addresses stay, and `store` fills them.

        No plan over these weights may run until `refill` has succeeded.
        """
        on_host = {key: region.array for key, region in self._stored.items() if key[0] is HOST_ALLOCATOR}
        small = (array for array in on_host.values() if array is not None and array.size <= _LARGEST_SET_ASIDE)
        self._set_aside = [array.copy() for array in small]
        self._vacant.update(on_host)
        for chunk in self._budget.reservations:
            discard(chunk)

    def refill(self) -> bool:
        """Put the small constants back. False if a large one has not been stored again, and so is lost."""
        while self._set_aside:
            self.store(self._set_aside.pop(), HOST_ALLOCATOR)
        return not self._vacant
