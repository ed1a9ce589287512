"""A model's constants, shared read-only by all its runs and counted in the pool's budgets."""

import hashlib
import weakref

import numpy as np

from oarlock.program.values import Array
from oarlock.runtime.memory import Allocator, Chunk, Region
from oarlock.runtime.pool import POOL, Reservation
from oarlock.runtime.scope import Arenas

# Kernels may load a whole vector at the end of an array.
_SLACK = 64


class _LastingBudget:
    def __init__(self) -> None:
        self._reservations: dict[Chunk, Reservation] = {}

    def allocate(self, allocator: Allocator, size: int) -> Chunk:
        reservation = POOL.reserve(size, allocator.space, lasting=True)
        try:
            chunk = allocator.allocate(size)
        except BaseException:
            reservation.release()
            raise
        self._reservations[chunk] = reservation
        return chunk

    def free(self, allocator: Allocator, chunk: Chunk) -> None:
        self._reservations.pop(chunk).release()
        allocator.free(chunk)


class Weights:
    """Equal bytes are stored once, so a second plan of a model adds only what it packs in another way."""

    def __init__(self) -> None:
        self._stored: dict[tuple[Allocator, bytes], Region] = {}
        self._arenas = Arenas(_LastingBudget())
        self.free = weakref.finalize(self, self._arenas.free)
        self.free.atexit = False

    @property
    def nbytes(self) -> int:
        return sum(arena.capacity for arena in self._arenas.values())

    def store(self, array: Array, allocator: Allocator) -> Region:
        data = np.ascontiguousarray(array).reshape(-1).view(np.uint8)
        if (key := (allocator, hashlib.sha256(data.data).digest())) not in self._stored:
            address, room = self._arenas[allocator].take(data.size + _SLACK)
            region = Region(address, None if room is None else room[: data.size])
            allocator.write(region, data)
            self._stored[key] = region
        return self._stored[key]
