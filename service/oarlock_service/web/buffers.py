"""Memory for binary bodies."""

import mmap
import weakref

import numpy as np

from oarlock_service.sizes import KIB, MIB

_ALIGNMENT = 64
_LARGE = 256 * KIB
_MAX_KEPT = 16 * MIB


def _map(size: int) -> mmap.mmap:
    """Not NumPy's allocator, which asks for huge pages: a fault on one of those can stall the loop for 20 ms."""
    return mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE)


# Faulting in fresh pages takes longer than receiving into them, so the blocks of two bodies are kept for later ones.
_spare_blocks = [_map(_LARGE), _map(_LARGE)]


def aligned_buffer(length: int, offset: int) -> tuple[memoryview, bool]:
    """`length` bytes, placed so that a tensor at `offset` can be used where it lies; and whether they are a spare."""
    size = length + _ALIGNMENT
    if is_spare := bool(_LARGE <= size <= _MAX_KEPT and _spare_blocks):
        spare = _spare_blocks.pop()
        spare = spare if len(spare) >= size else _map(size)
        block = np.frombuffer(spare, np.uint8)
        weakref.finalize(block, _spare_blocks.append, spare)  # every tensor in the body keeps `block` alive
    else:
        block = np.frombuffer(_map(size) if size >= _LARGE else bytearray(size), np.uint8)
    start = -(block.ctypes.data + offset) % _ALIGNMENT
    return block.data[start : start + length], is_spare
