"""A backend that plans and runs exactly as a GPU does, but counts its launches and copies instead of making them."""

import ctypes
from collections import Counter

import numpy as np

from oarlock.backends import Backend
from oarlock.backends.cuda.backend import planning_backend
from oarlock.runtime.memory import Allocator, Chunk, Space
from oarlock.runtime.stream import Stream


class CountingStream(Stream):
    """What comes down is zeros, except that a single byte is true: a loop's condition, which so keeps it going."""

    def __init__(self, counts: Counter[str]) -> None:
        self._counts, self._is_busy = counts, False

    def launch(self, address: int, count: int, *_: object) -> None:
        self._add("launches", count)

    def upload(self, device: int, staging: int, nbytes: int) -> None:
        self._add("up", nbytes)

    def download(self, staging: int, device: int, nbytes: int) -> None:
        ctypes.memset(staging, nbytes == 1, nbytes)
        self._add("down", nbytes)

    def copy(self, target: int, source: int, nbytes: int) -> None:
        self._add("launches", 1)

    def synchronize(self) -> None:
        self._counts["waits"] += self._is_busy
        self._is_busy = False

    def end(self) -> float:
        self.synchronize()
        return 0.0

    def _add(self, name: str, amount: int) -> None:
        self._counts[name] += amount
        self._is_busy = True


class _Staging(Allocator):
    space = Space.STAGING

    def allocate(self, size: int) -> Chunk:
        memory = np.zeros(size, np.uint8)
        return Chunk(memory.ctypes.data, size, memory)


def counting_backend(precision: str, counts: Counter[str]) -> Backend:
    """It adds to `counts` under launches, waits, up and down."""
    backend = planning_backend(precision)
    backend.allocators = {**backend.allocators, Space.STAGING: _Staging()}
    backend.new_stream = lambda: CountingStream(counts)
    return backend
