"""Memory for binary bodies."""

import mmap
import weakref

import numpy as np

from oarlock_service.sizes import KIB, MIB

_ALIGNMENT = 64
_SMALL = 8 * KIB  # The heap's blocks are resident at once, and a mapping's pages only as they are written.
_LARGE = 256 * KIB
_MAX_KEPT = 16 * MIB


def _map(size: int) -> mmap.mmap:
    """Not NumPy's allocator, which asks for huge pages: a fault on one of those can stall the loop for 20 ms."""
    return mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE)


# Faulting in fresh pages takes longer than receiving into them, so the blocks of two bodies are kept for later ones.
_spare_blocks = [_map(_LARGE), _map(_LARGE)]


class AlignedBuffer:
    """Room for `capacity` bytes, placed so that a tensor which starts at `offset` can be used where it lies.

    Only what was appended can be read, and a block is wiped before it serves another caller.
    """

    def __init__(self, capacity: int, offset: int) -> None:
        size = capacity + _ALIGNMENT
        if _LARGE <= size <= _MAX_KEPT and _spare_blocks:
            spare = _spare_blocks.pop()
            spare = spare if len(spare) >= size else _map(size)
            block = np.frombuffer(spare, np.uint8)
            weakref.finalize(block, _keep, spare, size)  # every tensor in the body keeps `block` alive
        else:
            block = np.frombuffer(_map(size) if size > _SMALL else bytearray(size), np.uint8)
        start = -(block.ctypes.data + offset) % _ALIGNMENT
        self._room, self._length = block.data[start : start + capacity], 0

    def extend(self, data: bytes) -> None:
        self._room[self._length : self._length + len(data)] = data
        self._length += len(data)

    def contents(self) -> memoryview:
        return self._room[: self._length]


def _keep(spare: mmap.mmap, used: int) -> None:
    np.frombuffer(spare, np.uint8, used).fill(0)
    _spare_blocks.append(spare)
