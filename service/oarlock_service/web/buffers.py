"""Memory for binary bodies."""

import weakref

import numpy as np

from oarlock_service.sizes import MIB

_ALIGNMENT = 64
_WORTH_KEEPING = range(MIB // 4, 16 * MIB)

# Faulting in fresh pages takes longer than receiving into them, so the blocks of two bodies are kept for later ones.
_spare_blocks = [np.empty(0, np.uint8)] * 2


def aligned_buffer(length: int, offset: int) -> memoryview:
    """`length` bytes of any content, placed so that a tensor which starts at `offset` can be used where it lies."""
    size = length + _ALIGNMENT
    if size in _WORTH_KEEPING and _spare_blocks:
        kept = _spare_blocks.pop()
        kept = kept if len(kept) >= size else np.empty(size, np.uint8)
        block = np.frombuffer(kept.data, np.uint8)
        weakref.finalize(block, _spare_blocks.append, kept)  # every tensor in the body keeps `block` alive
    else:
        block = np.empty(size, np.uint8)
    start = -(block.ctypes.data + offset) % _ALIGNMENT
    return block.data[start : start + length]
