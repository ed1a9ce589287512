"""A machine with GPUs, as seen through the functions of `cupy.cuda.runtime` and `cupy.cuda.driver` and cuLaunchKernel.

Work is done as it is queued, but stays in flight until its stream is synchronised, and only then do downloads arrive
and faults show. Whatever would be wrong on hardware, or right only by luck, is a Violation.
"""

import ctypes
import functools
import itertools
import threading
import time
from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from tests.cuda.double.kernels import Kernel, Module
from tests.cuda.double.memory import FULL_ACCESS, NO_ACCESS, POISON, Memory
from tests.cuda.double.nvrtc import Nvrtc

INVALID_VALUE, OUT_OF_MEMORY, INVALID_DEVICE, ILLEGAL_ADDRESS = 1, 2, 101, 700
_ERROR_NAMES = {2: "cudaErrorMemoryAllocation", 101: "cudaErrorInvalidDevice", 700: "cudaErrorIllegalAddress"}
MAX_GRID, MAX_SHARED_BYTES = (2**31 - 1, 65535, 65535), 48 * 1024

_address, _unsigned = ctypes.c_void_p, ctypes.c_uint
LaunchKernel = ctypes.CFUNCTYPE(ctypes.c_int, _address, *[_unsigned] * 7, _address, ctypes.POINTER(_address), _address)


class Violation(AssertionError):
    pass


class CudaError(RuntimeError):
    def __init__(self, status):
        super().__init__(_ERROR_NAMES.get(status, status))
        self.status = status


@dataclass(eq=False)
class Work:
    """A launch or a copy. A copy from or to pinned memory has that `address`, and the `data` that it carries."""

    allocations: set
    uploaded: object = None
    address: int = 0
    data: object = None
    is_download: bool = False

    def overlaps(self, address, size):
        return self.data is not None and address < self.address + len(self.data) and self.address < address + size


@dataclass(eq=False)
class Stream:
    device: int
    in_flight: list = field(default_factory=list)
    behind: object = None


@dataclass(eq=False)
class Event:
    device: int
    stream: Stream = None
    follows: list = field(default_factory=list)
    time: float = 0.0
    is_done: bool = False


def call(method):
    """Every call first reports what the host did wrong since the last, and fails once the context has."""

    @functools.wraps(method)
    def checked(self, *arguments):
        with self.lock:
            self.calls[method.__name__] += 1
            self.check_touches()
            if self.sticky_error:
                raise CudaError(self.sticky_error)
            return method(self, *arguments)

    return checked


class Machine:
    """There is one for the process, since buffers and kernels outlive tests. `reset` starts a test."""

    CUDARuntimeError = CUDADriverError = CudaError
    memcpyHostToDevice, memcpyDeviceToHost, memcpyDeviceToDevice = 1, 2, 3
    streamNonBlocking, eventDefault, eventBlockingSync, eventDisableTiming = 1, 0, 1, 2
    hostAllocPortable, hostAllocMapped = 1, 2

    def __init__(self):
        self.runtime = self.driver = self
        self.nvrtc, self.memory, self.lock = Nvrtc(), Memory(), threading.RLock()
        self.launch_kernel = LaunchKernel(self._launch_or_refuse)
        self.capabilities = [86, 75]
        self._thread, self._handles, self._objects = threading.local(), itertools.count(1 << 20), {}
        self.reset()

    def reset(self):
        self.calls, self.launches, self.violations = Counter(), Counter(), []
        self.reverse, self.races, self.capacity = False, True, 8 << 30
        self.sticky_error = self.coming_error = 0
        for stream in self._streams():
            self._settle(stream, list(stream.in_flight))

    def require(self, condition, message):
        if not condition:
            self.violations.append(message)
            raise Violation(message)

    def check_touches(self):
        for address in self.memory.touches():
            allocation = self.memory.find(address, 1)
            if not allocation or allocation.device is not None:
                self.memory.protect(address, 1, NO_ACCESS)
                self.require(False, "the host touched device memory" if allocation else "the host touched freed memory")
            early = (work for work in self._in_flight() if work.is_download and work.overlaps(address, 1))
            self.require(not any(early), "the host touched a download before its stream was synchronised")

    def allocated(self, device):
        return sum(each.size for each in self.memory.allocations if each.device == device)

    @call
    def getDeviceCount(self):
        return len(self.capabilities)

    @call
    def setDevice(self, device):
        if not 0 <= device < len(self.capabilities):
            raise CudaError(INVALID_DEVICE)
        self._thread.device = device

    @call
    def getDeviceProperties(self, device):
        major, minor = divmod(self.capabilities[device], 10)
        return {"name": b"Emulated GPU", "major": major, "minor": minor, "multiProcessorCount": 2}

    @call
    def memGetInfo(self):
        return self.capacity - self.allocated(self._device()), self.capacity

    @call
    def malloc(self, size):
        if size + self.allocated(self._device()) > self.capacity:
            raise CudaError(OUT_OF_MEMORY)
        return size and self.memory.allocate(size, self._device()).address

    @call
    def hostAlloc(self, size, flags):
        self._device()
        return size and self.memory.allocate(size, None).address

    @call
    def free(self, ptr):
        self._free(ptr, self._device())

    @call
    def freeHost(self, ptr):
        self._free(ptr, None)

    @call
    def streamCreateWithFlags(self, flags):
        self.require(flags == self.streamNonBlocking, "the stream would wait for the default stream")
        return self._register(Stream(self._device()))

    @call
    def streamDestroy(self, stream):
        self.require(not self._get(stream, Stream).in_flight, "a stream was destroyed with work in flight")
        del self._objects[stream]

    @call
    def streamSynchronize(self, stream):
        self._wait(queue := self._get(stream, Stream), list(queue.in_flight))

    @call
    def deviceSynchronize(self):
        for stream in self._streams():
            self._wait(stream, list(stream.in_flight))

    @call
    def eventCreateWithFlags(self, flags):
        return self._register(Event(self._device()))

    @call
    def eventDestroy(self, event):
        self._get(event, Event)
        del self._objects[event]

    @call
    def eventRecord(self, event, stream):
        marker, queue = self._get(event, Event), self._get(stream, Stream)
        marker.stream, marker.follows, marker.time = queue, list(queue.in_flight), time.perf_counter()
        marker.is_done = False

    @call
    def streamWaitEvent(self, stream, event, flags=0):
        self.require(self._get(event, Event).stream, "a stream waited for an event that was never recorded")
        self._get(stream, Stream).behind = self._get(event, Event).stream

    @call
    def eventSynchronize(self, event):
        marker = self._get(event, Event)
        self.require(marker.stream, "an event was waited for but never recorded")
        self._wait(marker.stream, marker.follows, marker.time)

    @call
    def eventElapsedTime(self, start, end):
        first, last = self._get(start, Event), self._get(end, Event)
        self.require(first.is_done and last.is_done, "an event was read before its stream was synchronised")
        return (last.time - first.time) * 1000

    @call
    def memcpyAsync(self, dst, src, size, kind, stream):
        queue, is_download = self._get(stream, Stream), kind == self.memcpyDeviceToHost
        if kind == self.memcpyDeviceToDevice:
            sides = {self.memory.find(dst, size), self.memory.find(src, size)}
            self.require(all(side and side.device == queue.device for side in sides), "a copy leaves the device")
            self.require(abs(dst - src) >= size, "the two sides of a copy overlap")
            self._enqueue(queue, Work(sides))
            self.memory.bytes(dst, size)[:] = self.memory.bytes(src, size)
            return
        host, device = (dst, src) if is_download else (src, dst)
        allocation, pinned = self.memory.find(device, size), self.memory.find(host, size)
        self.require(allocation and allocation.device == queue.device, "a copy leaves the device's memory")
        self.require(pinned.device is None if pinned else host not in self.memory, "a copy leaves the host's memory")
        self.require(pinned or not is_download, "a download to pageable memory would block")
        clashes = (work for work in self._in_flight() if work.is_download != is_download and work.overlaps(host, size))
        self.require(not any(clashes), "pinned memory is in flight in both directions")
        data = self.memory.bytes(src, size).copy()
        work = Work({allocation, pinned}, None if is_download else allocation, host, data if pinned else None)
        self._enqueue(queue, work)
        self.memory.bytes(dst, size)[:] = POISON if is_download else data
        if is_download:
            work.is_download = True
            self.memory.protect(dst, size, NO_ACCESS)

    @call
    def moduleLoadData(self, image):
        module = Module(image, self._device())
        self.require(module.capability == self.capabilities[module.device], "the image is for another chip")
        return self._register(module)

    @call
    def moduleGetFunction(self, module, funcname):
        return self._register(Kernel(self._get(module, Module), funcname))

    @call
    def check_status(self, status):
        if status:
            raise CudaError(status)

    def _launch_or_refuse(self, *arguments):
        try:
            self.cuLaunchKernel(*arguments)
        except CudaError as error:
            return error.status
        except Exception as error:  # It cannot pass through the native loop.
            self.violations += [] if isinstance(error, Violation) else [repr(error)]
            return INVALID_VALUE
        return 0

    @call
    def cuLaunchKernel(self, function, *arguments):
        *grid, threads, block_y, block_z, shared_bytes, stream, parameters, _ = arguments
        kernel, queue = self._get(function, Kernel), self._get(stream, Stream)
        fits = all(0 < size <= limit for size, limit in zip(grid, MAX_GRID, strict=True))
        fits &= 0 < threads * block_y * block_z <= kernel.description.max_threads and shared_bytes <= MAX_SHARED_BYTES
        self.require(fits, f"{kernel.name}: the launch is beyond the device's limits")
        self.require(threads % 32 == 0 and block_y == block_z == 1, f"{kernel.name}: the block is not whole warps")
        # In a launch list, the word before the arguments counts them.
        count = ctypes.c_int64.from_address(parameters[0] - 8).value
        self.require(count == len(kernel.names), f"{kernel.name}: takes {len(kernel.names)} words, not {count}")
        words = self.memory.bytes(parameters[0], 8 * count).view(np.int64).copy()
        misfits = kernel.misfits(words, self.memory)
        self.require(not misfits, f"{kernel.name}: wrong kind of value in {', '.join(misfits)}")

        addresses = kernel.pointers & (words != 0)
        work = Work({self.memory.find(address) for address in words[addresses].tolist()})
        owners = {allocation.device for allocation in work.allocations if allocation}
        self.require(owners <= {queue.device, None}, f"{kernel.name}: an argument lies on another device")
        self._enqueue(queue, work)
        self.launches[kernel.name] += 1
        words[addresses] += self.memory.to_backing
        failure = kernel.run(words, grid, threads, self.reverse, self.races)
        self.require(not failure, f"{kernel.name}: {failure}")

    def _enqueue(self, queue, work):
        others = (each for stream in self._streams() if stream is not queue for each in stream.in_flight)
        early = any(each.uploaded and each.uploaded in work.allocations for each in others)
        self.require(not early, "an upload was used by another stream before its own was synchronised")
        queue.in_flight.append(work)

    def _wait(self, stream, works, until=float("inf")):
        self.calls["waits"] += 1
        rewritten = self._settle(stream, works)
        for event in self._objects.copy().values():
            if isinstance(event, Event) and event.stream is stream and event.time <= until:
                event.is_done = True
        self.require(not rewritten, "pinned memory was rewritten while in flight")
        self.sticky_error, self.coming_error = self.coming_error, 0
        if self.sticky_error:
            raise CudaError(self.sticky_error)

    def _settle(self, stream, works):
        """Deliver the downloads, and say whether the source of an upload has changed."""
        rewritten = False
        for work in (each for each in works if each in stream.in_flight):
            stream.in_flight.remove(work)
            if work.is_download:
                self.memory.bytes(work.address, len(work.data))[:] = work.data
                self.memory.protect(work.address, len(work.data), FULL_ACCESS)
            elif work.data is not None:
                rewritten |= not np.array_equal(self.memory.bytes(work.address, len(work.data)), work.data)
        return rewritten

    def _free(self, address, device):
        allocation = self.memory.find(address)
        is_start = allocation and (allocation.address, allocation.device) == (address, device)
        self.require(is_start, "what was freed is not an allocation of that kind")
        self.require(
            all(allocation not in work.allocations for work in self._in_flight()), "memory was freed in flight"
        )
        self.memory.free(allocation)

    def _streams(self):
        return [each for each in self._objects.copy().values() if isinstance(each, Stream)]

    def _in_flight(self):
        return [work for stream in self._streams() for work in stream.in_flight]

    def _device(self):
        self.require(hasattr(self._thread, "device"), "no device is current on this thread")
        return self._thread.device

    def _register(self, thing):
        self._objects[handle := next(self._handles)] = thing
        return handle

    def _get(self, handle, kind):
        thing = self._objects.get(handle)
        self.require(isinstance(thing, kind), f"{handle} is not a live {kind.__name__}")
        self.require(thing.device == self._device(), f"the {kind.__name__} belongs to another device")
        return thing
