"""A tensor between two stages of a run, wherever it lies, and the traffic that moves it."""

import math
import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np

from oarlock.program.values import Array, DType
from oarlock.runtime.memory import Allocator, Region, Space
from oarlock.runtime.scope import Arenas
from oarlock.runtime.stream import Stream


@dataclass(eq=False, slots=True)
class Located:
    """Dense bytes on the host, on the device, or the same on both.

    A side that is missing is made in `arenas` when something asks for it, and so lasts as long as the tensor does.
    """

    dtype: DType
    shape: tuple[int, ...]
    arenas: Arenas
    host: Array | None = None
    device: int | None = None

    @staticmethod
    def of(array: Array, arenas: Arenas) -> "Located":
        return Located(array.dtype, array.shape, arenas, array)

    @staticmethod
    def at(region: Region, dtype: DType, shape: tuple[int, ...], arenas: Arenas) -> "Located":
        if region.array is None:
            return Located(dtype, shape, arenas, device=region.address)
        return Located.of(np.ndarray(shape, dtype, region.array), arenas)

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    def address(self, on_device: bool) -> int | None:
        return self.device if on_device else None if self.host is None else self.host.ctypes.data

    def row(self, index: int, arenas: Arenas) -> "Located":
        row = Located(self.dtype, self.shape[1:], arenas, None if self.host is None else self.host[index, ...])
        row.device = None if self.device is None else self.device + index * row.nbytes
        return row


@dataclass(eq=False)
class Traffic:
    """A run's streams, and what it has moved between host and device. Without a device the two streams are one."""

    stream: Stream
    host_stream: Stream
    allocators: Mapping[Space, Allocator]
    in_flight: bool = False
    seconds: float = 0.0
    nbytes: int = 0

    def synchronize(self) -> None:
        if self.in_flight:
            self.stream.synchronize()
            self.in_flight = False

    def upload(self, source: Array, staging: Array, device: int) -> None:
        start = time.perf_counter()
        if staging.size:
            np.copyto(staging, source)
            self.in_flight = True
            self.stream.upload(device, staging.ctypes.data, staging.nbytes)
        self.nbytes += staging.nbytes
        self.seconds += time.perf_counter() - start

    def download(self, device: int, staging: Array) -> None:
        """The bytes may be read only after `synchronize`."""
        if staging.size:
            self.in_flight = True
            self.stream.download(staging.ctypes.data, device, staging.nbytes)
        self.nbytes += staging.nbytes

    def fetch(self, tensors: Iterable[object]) -> None:
        """Bring down those that are only on the device, with one wait for all of them."""
        if self.stream is self.host_stream:
            return
        missing = [each for each in tensors if isinstance(each, Located) and each.host is None]
        for tensor in dict.fromkeys(missing):
            assert tensor.device is not None
            tensor.host = self._staging(tensor)
            self.download(tensor.device, tensor.host)
        if missing:
            self.synchronize()

    def on_host(self, tensor: Located) -> Array:
        if tensor.host is None:
            self.fetch([tensor])
        assert tensor.host is not None
        return tensor.host

    def on_device(self, tensor: Located) -> int:
        if tensor.device is None:
            tensor.device = self.take(tensor.arenas, True, tensor.nbytes).address
            self.upload(self.on_host(tensor), self._staging(tensor), tensor.device)
        return tensor.device

    def region(self, tensor: Located, on_device: bool) -> Region:
        if on_device:
            return Region(self.on_device(tensor), None)
        array = self.on_host(tensor)
        return Region(array.ctypes.data, array)

    def take(self, arenas: Arenas, on_device: bool, nbytes: int) -> Region:
        return arenas[self.allocators[Space.DEVICE if on_device else Space.HOST]].take(nbytes)

    def empty(self, dtype: DType, shape: tuple[int, ...], arenas: Arenas, on_device: bool) -> Located:
        return Located.at(self.take(arenas, on_device, math.prod(shape) * dtype.itemsize), dtype, shape, arenas)

    def copy(self, source: Located, target: Located) -> Located:
        """Fill a tensor that lies on one side."""
        if target.device is None:
            np.copyto(self.on_host(target), self.on_host(source))
        elif source.device is None:
            self.upload(self.on_host(source), self._staging(target), target.device)
        elif target.nbytes:
            self.in_flight = True
            self.stream.copy(target.device, source.device, target.nbytes)
        return target

    def copied(self, source: Located, arenas: Arenas, on_device: bool) -> Located:
        return self.copy(source, self.empty(source.dtype, source.shape, arenas, on_device))

    def _staging(self, tensor: Located) -> Array:
        memory = tensor.arenas[self.allocators[Space.STAGING]].take(tensor.nbytes).array
        return np.ndarray(tensor.shape, tensor.dtype, memory)
