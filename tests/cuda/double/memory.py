"""Device and pinned memory, with the same bytes at two addresses.

The backend is given the visible address, where the host cannot touch device memory or a download's destination
without being noticed. Copies and kernels use the backing one. No address is used twice.
"""

import bisect
import ctypes
import mmap
import os
from dataclasses import dataclass

import numpy as np

from tests.cuda.double.build import emulator

PAGE, GRANULE = 4096, 64
SPACE = 1 << 36
NO_ACCESS, FULL_ACCESS = 0, mmap.PROT_READ | mmap.PROT_WRITE
POISON = 0xFF  # NaN, as a float and as a half.

_libc = ctypes.CDLL(None)
_libc.mprotect.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int]


@dataclass(eq=False)
class Allocation:
    address: int
    size: int
    device: int | None  # None for pinned memory.


class Memory:
    def __init__(self):
        file = os.memfd_create("device")
        os.ftruncate(file, SPACE)
        self._visible, self._backing = mmap.mmap(file, SPACE), mmap.mmap(file, SPACE)
        os.close(file)
        self.start, backing = (np.frombuffer(each, np.uint8).ctypes.data for each in (self._visible, self._backing))
        self.end, self.to_backing = self.start + SPACE, backing - self.start
        self._valid_bytes = np.zeros(SPACE // GRANULE, np.uint8)
        self._next = self.start + 1024 * PAGE
        self.allocations = []
        self.protect(self.start, SPACE, NO_ACCESS)
        emulator().emulator_set_memory(self.start, backing, SPACE, self._valid_bytes.ctypes.data)

    def __contains__(self, address):
        return self.start <= address < self.end

    def allocate(self, size, device):
        self.allocations.append(allocation := Allocation(self._next, size, device))
        self._next += (size // PAGE + 17) * PAGE
        self.fence(allocation.address, size)
        self.bytes(allocation.address, size)[:] = POISON
        if device is None:
            self.protect(allocation.address, size, FULL_ACCESS)
        return allocation

    def free(self, allocation):
        self.allocations.remove(allocation)
        self.fence(allocation.address, 0, allocation.size)
        self.protect(allocation.address, allocation.size, NO_ACCESS)
        self._backing.madvise(mmap.MADV_REMOVE, allocation.address - self.start, allocation.size)

    def find(self, address, size=0):
        """The allocation that holds all these bytes, or None."""
        index = bisect.bisect_right(self.allocations, address, key=lambda each: each.address)
        found = self.allocations[index - 1] if index else None
        return found if found and address + size <= found.address + found.size else None

    def bytes(self, address, size):
        """Any memory as an array, without being noticed."""
        address += self.to_backing if address in self else 0
        return np.frombuffer((ctypes.c_char * size).from_address(address), np.uint8)

    def protect(self, address, size, access):
        assert _libc.mprotect(address - address % PAGE, size + address % PAGE, access) == 0

    def touches(self):
        """The protected addresses that the host has touched since the last call."""
        return list(iter(emulator().emulator_next_touch, 0))

    def fence(self, address, size, guard=0):
        """Let kernels touch `size` bytes, but neither the rest of their last granule nor `guard` bytes after them."""
        whole, rest = divmod(size, GRANULE)
        granules = self._valid_bytes[(address - self.start) // GRANULE :][: -(-(size + guard) // GRANULE)]
        granules[:whole], granules[whole:], granules[whole : whole + 1] = GRANULE, 0, rest
