"""A scope: the untyped memory and the streams that one run works in. It keeps buffers, never their contents."""

from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from typing import Protocol
from weakref import WeakKeyDictionary

from oarlock.errors import BusyError, TooLargeError
from oarlock.runtime.memory import ALIGNMENT, HOST_ALLOCATOR, Allocator, Chunk, Region
from oarlock.runtime.stream import Stream

_SMALLEST_CHUNK = 256 << 10


class Budget(Protocol):
    def allocate(self, allocator: Allocator, size: int) -> Chunk: ...
    def free(self, allocator: Allocator, chunk: Chunk) -> None: ...


def chunk_size(nbytes: int) -> int:
    """Rounded up by at most a sixteenth, so that ever larger requests cause only a few allocations."""
    step = max(_SMALLEST_CHUNK, 1 << max(nbytes.bit_length() - 5, 0))
    return max(-(-nbytes // step), 1) * step


class Arena:
    """Hands out one allocator's memory from front to back, and takes it all back at once."""

    def __init__(self, budget: Budget, allocator: Allocator) -> None:
        self._budget, self._allocator = budget, allocator
        self._chunks: list[Chunk] = []
        self._filled = 0
        self.taken = 0

    @property
    def capacity(self) -> int:
        return sum(chunk.size for chunk in self._chunks)

    def take(self, nbytes: int) -> Region:
        rounded = -(-nbytes // ALIGNMENT) * ALIGNMENT
        if not self.taken and rounded > self.capacity:
            self.free()
        self.taken += rounded
        if not self._chunks or self._filled + rounded > self._chunks[-1].size:
            self._chunks.append(self._budget.allocate(self._allocator, chunk_size(rounded)))
            self._filled = 0
        chunk, start = self._chunks[-1], self._filled
        self._filled += rounded
        return Region(chunk.address + start, None if chunk.array is None else chunk.array[start : start + nbytes])

    def holds(self, address: int) -> bool:
        return any(0 <= address - chunk.address < chunk.size for chunk in self._chunks)

    def reset(self) -> None:
        """An arena that grew becomes one chunk, so that the same run fits next time without allocating."""
        if len(self._chunks) > 1:
            with suppress(BusyError, TooLargeError):
                self.resize(self.taken)
        self._filled = self.taken = 0

    def resize(self, nbytes: int) -> None:
        self.free()
        self._chunks.append(self._budget.allocate(self._allocator, chunk_size(nbytes)))

    def free(self) -> None:
        while self._chunks:
            self._budget.free(self._allocator, self._chunks.pop())
        self._filled = self.taken = 0


class Arenas(dict[Allocator, Arena]):
    """An arena for each kind of memory. The pinned one stages transfers to and from the device."""

    def __init__(self, budget: Budget) -> None:
        super().__init__()
        self._budget = budget

    def __missing__(self, allocator: Allocator) -> Arena:
        return self.setdefault(allocator, Arena(self._budget, allocator))

    def holds(self, address: int) -> bool:
        return any(arena.holds(address) for arena in self.values())

    def reset(self) -> None:
        for arena in self.values():
            arena.reset()

    def free(self) -> None:
        for arena in self.values():
            arena.free()


class Scope:
    def __init__(self, budget: Budget) -> None:
        self._budget = budget
        self.streams: WeakKeyDictionary[object, Stream] = WeakKeyDictionary()
        self.arenas = Arenas(budget)
        self.step_scopes: list[Arenas] = []
        self.idle_since = 0.0
        self.array_bytes = 0
        """What the run has asked for outside the arenas: NumPy's temporaries, tensor arrays and the outputs."""

    def has_room(self, needs: Mapping[Allocator, int]) -> bool:
        return all(self.arenas[allocator].capacity >= size for allocator, size in needs.items())

    def step_pair(self, depth: int) -> list[Arenas]:
        """A loop's two step scopes. A step reads what the last one left in the other, however many there are."""
        while len(self.step_scopes) < 2 * depth + 2:
            self.step_scopes.append(Arenas(self._budget))
        return self.step_scopes[2 * depth : 2 * depth + 2]

    def demand(self) -> Counter[Allocator]:
        """What the run has asked for so far, whether or not it got it."""
        demand = Counter[Allocator]({HOST_ALLOCATOR: self.array_bytes})
        for arenas in (self.arenas, *self.step_scopes):
            demand.update({allocator: chunk_size(arena.taken) for allocator, arena in arenas.items() if arena.taken})
        return demand

    def reset(self) -> None:
        self.array_bytes = 0
        for arenas in (self.arenas, *self.step_scopes):
            arenas.reset()

    def free(self) -> None:
        for arenas in (self.arenas, *self.step_scopes):
            arenas.free()
