"""A scope's CUDA stream."""

import ctypes
import weakref
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

from oarlock.backends.cuda.compiler import header
from oarlock.backends.cuda.gpu import Gpu
from oarlock.errors import DeviceError, InputError
from oarlock.runtime.control import STOPPED, Control
from oarlock.runtime.native import library
from oarlock.runtime.stream import Stream

_COMPLAINTS = {
    "kIndexOutOfRange": "gather: an index is out of range",
    "kDividedByZero": "an integer is divided by zero",
    "kBoxesMiscounted": "roi_align: the pictures' numbers of boxes do not add up to the number of boxes",
}


class CudaStream(Stream):
    """Two events bracket each stretch of work between waits, and so time the device."""

    def __init__(self, gpu: Gpu) -> None:
        self._gpu = gpu
        self._is_busy = False
        self._seconds = 0.0
        with gpu.current() as cuda, ExitStack() as resources:
            self.handle = cuda.streamCreateWithFlags(cuda.streamNonBlocking)
            resources.callback(cuda.streamDestroy, self.handle)
            self._start = cuda.eventCreateWithFlags(cuda.eventDefault)
            resources.callback(cuda.eventDestroy, self._start)
            # Waiting for this event lets the thread sleep. Waiting for the stream would keep a core spinning.
            self._end = cuda.eventCreateWithFlags(cuda.eventBlockingSync)
            resources.callback(cuda.eventDestroy, self._end)
            self.status_address = cuda.hostAlloc(8, cuda.hostAllocPortable | cuda.hostAllocMapped)
            resources.callback(cuda.freeHost, self.status_address)
            weakref.finalize(self, release, gpu, resources.pop_all()).atexit = False
        self._status = ctypes.c_int64.from_address(self.status_address)

    def begin(self, threads: int | None, control: Control) -> None:
        super().begin(threads, control)
        self._seconds, self._status.value = 0.0, 0

    def launch(self, address: int, count: int) -> None:
        with self.queueing():
            status = library().oarlock_run(address, count, self._gpu.launch_address, self.handle, self.control)
            if status == STOPPED:
                raise self.control.reason()
            self._gpu.driver.check_status(status)

    def upload(self, device: int, staging: int, nbytes: int) -> None:
        with self.queueing() as cuda:
            cuda.memcpyAsync(device, staging, nbytes, cuda.memcpyHostToDevice, self.handle)

    def download(self, staging: int, device: int, nbytes: int) -> None:
        with self.queueing() as cuda:
            cuda.memcpyAsync(staging, device, nbytes, cuda.memcpyDeviceToHost, self.handle)

    def copy(self, target: int, source: int, nbytes: int) -> None:
        with self.queueing() as cuda:
            cuda.memcpyAsync(target, source, nbytes, cuda.memcpyDeviceToDevice, self.handle)

    def synchronize(self) -> None:
        self._wait()
        if status := self._status.value:
            raise InputError(next(words for name, words in _COMPLAINTS.items() if header().constants[name] == status))

    def end(self) -> float:
        self._wait()
        return self._seconds

    @contextmanager
    def queueing(self) -> Iterator[Any]:
        with self._gpu.current() as cuda:
            if not self._is_busy:
                cuda.eventRecord(self._start, self.handle)
                self._is_busy = True
            yield cuda

    def _wait(self) -> None:
        if self._is_busy:
            self._is_busy = False
            with self._gpu.current() as cuda:
                cuda.eventRecord(self._end, self.handle)
                cuda.eventSynchronize(self._end)
                self._seconds += cuda.eventElapsedTime(self._start, self._end) / 1000


def release(gpu: Gpu, resources: ExitStack) -> None:
    with suppress(DeviceError), gpu.current():
        resources.close()
