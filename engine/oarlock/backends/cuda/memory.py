"""Device and pinned memory. Each chunk is one allocation of CUDA's own: the scopes' arenas do all the sharing."""

import ctypes
from contextlib import suppress

import numpy as np

from oarlock.backends.cuda.gpu import Gpu
from oarlock.errors import DeviceError
from oarlock.program.values import Array
from oarlock.runtime.memory import Allocator, Chunk, Region, Space


class DeviceAllocator(Allocator):
    space = Space.DEVICE

    def __init__(self, gpu: Gpu) -> None:
        self._gpu = gpu

    def allocate(self, size: int) -> Chunk:
        with self._gpu.current() as cuda:
            return Chunk(cuda.malloc(size), size)

    def free(self, chunk: Chunk) -> None:
        with suppress(DeviceError), self._gpu.current() as cuda:
            cuda.free(chunk.address)

    def write(self, region: Region, data: Array) -> None:
        # A plain cudaMemcpy may return before the bytes have landed, and the scopes' streams would not wait for it.
        with self._gpu.current() as cuda:
            stream = cuda.streamCreateWithFlags(cuda.streamNonBlocking)
            try:
                cuda.memcpyAsync(region.address, data.ctypes.data, data.nbytes, cuda.memcpyHostToDevice, stream)
                cuda.streamSynchronize(stream)
            finally:
                cuda.streamDestroy(stream)


class PinnedAllocator(Allocator):
    """Host memory that the GPU can reach by itself, at the same address."""

    space = Space.STAGING

    def __init__(self, gpu: Gpu) -> None:
        self._gpu = gpu

    def allocate(self, size: int) -> Chunk:
        with self._gpu.current() as cuda:
            address = cuda.hostAlloc(size, cuda.hostAllocPortable | cuda.hostAllocMapped)
        return Chunk(address, size, np.frombuffer(memoryview((ctypes.c_char * size).from_address(address)), np.uint8))

    def free(self, chunk: Chunk) -> None:
        with suppress(DeviceError), self._gpu.current() as cuda:
            cuda.freeHost(chunk.address)
