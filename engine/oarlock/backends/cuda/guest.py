"""The stream of another engine, whose session is tied to one stream while every scope has its own."""

import threading
import weakref
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from oarlock.backends.cuda.gpu import Gpu
from oarlock.backends.cuda.stream import CudaStream, release
from oarlock.runtime.stream import Guest, Stream


class CudaGuest(Guest):
    """An event orders its work after a scope's earlier work, and before the later. The host does not wait."""

    def __init__(self, gpu: Gpu) -> None:
        self.device, self._lock = gpu.index, threading.Lock()
        with gpu.current() as cuda, ExitStack() as resources:
            self.stream = cuda.streamCreateWithFlags(cuda.streamNonBlocking)
            resources.callback(cuda.streamDestroy, self.stream)
            self._event = cuda.eventCreateWithFlags(cuda.eventDisableTiming)
            resources.callback(cuda.eventDestroy, self._event)
            weakref.finalize(self, release, gpu, resources.pop_all()).atexit = False

    @contextmanager
    def within(self, stream: Stream) -> Iterator[None]:
        assert isinstance(stream, CudaStream)
        # A wait refers to the event as last recorded, so one event serves both directions.
        with self._lock, stream.queueing() as cuda:
            cuda.eventRecord(self._event, stream.handle)
            cuda.streamWaitEvent(self.stream, self._event)
            try:
                yield
            finally:
                cuda.eventRecord(self._event, self.stream)
                cuda.streamWaitEvent(stream.handle, self._event)
