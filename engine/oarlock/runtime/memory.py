"""Untyped memory, and where it comes from."""

import ctypes
import mmap
from contextlib import suppress
from dataclasses import dataclass
from enum import Enum
from typing import NamedTuple

import numpy as np

from oarlock.errors import BusyError
from oarlock.program.values import Array

ALIGNMENT = 64
_HUGE_PAGE = 2 << 20
_LIBC = ctypes.CDLL(None)


class Space(Enum):
    HOST = "host"
    STAGING = "pinned"
    DEVICE = "device"


class Region(NamedTuple):
    """Some bytes. `array` shows them to NumPy, unless they are on a device."""

    address: int
    array: Array | None


@dataclass(frozen=True, eq=False)
class Chunk:
    """One allocation. `array` is its bytes, unless they are on a device; `handle` is for the allocator's own use."""

    address: int
    size: int
    array: Array | None = None
    handle: object = None


class Allocator:
    space: Space

    def allocate(self, size: int) -> Chunk:
        """Memory aligned to at least ALIGNMENT. Raises BusyError if there is none."""
        raise NotImplementedError

    def free(self, chunk: Chunk) -> None:
        """By default, dropping the chunk frees it."""

    def write(self, region: Region, data: Array) -> None:
        """Fill a region with a flat array of bytes, and return only once they are there. For weights."""
        assert region.array is not None
        region.array[:] = data


class _MappedAllocator(Allocator):
    """Maps memory directly, so that what is freed goes back to the system whatever malloc would have done."""

    space = Space.HOST

    def allocate(self, size: int) -> Chunk:
        try:
            mapping = mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE)
        except (OSError, OverflowError):
            raise BusyError(f"the system refused {describe_bytes(size)} of memory") from None
        if size >= _HUGE_PAGE:
            with suppress(AttributeError, OSError):  # Only advice, and only Linux takes it.
                mapping.madvise(mmap.MADV_HUGEPAGE)
        array = np.frombuffer(mapping, np.uint8)
        return Chunk(array.ctypes.data, size, array, mapping)


HOST_ALLOCATOR = _MappedAllocator()


def discard(chunk: Chunk) -> None:
    """If the chunk is the host allocator's, give its pages back to the system. It then reads as zeros."""
    if isinstance(chunk.handle, mmap.mmap):
        chunk.handle.madvise(mmap.MADV_DONTNEED)


def return_free_memory() -> None:
    """Give the heap's gaps back to the system. glibc would keep them resident."""
    if hasattr(_LIBC, "malloc_trim"):
        _LIBC.malloc_trim(0)


def describe_bytes(size: int) -> str:
    return f"{size / 2**30:.1f} GiB" if size >= 2**30 else f"{size / 2**20:.1f} MiB"
