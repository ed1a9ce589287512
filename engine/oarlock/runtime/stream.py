"""Where a run's work is queued."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple, TypeAlias

from oarlock.runtime.control import Control


class Stream:
    """A queue of work. It belongs to a scope, so one thread uses it at a time, but any thread may."""

    status_address: int = 0
    """Where GPU kernels, which cannot return a status, write one."""

    control: Control
    """The deadline and cancellation of the run that is using it."""

    def begin(self, threads: int | None, control: Control) -> None:
        """A run starts on the calling thread. `threads` caps its share of the kernel pool."""
        self.control = control

    def launch(self, address: int, count: int) -> int | None:
        """Run or enqueue `count` launch records. Return the index of one that met an index out of range.

        It stops between two launches if `control` says so, and raises `control.reason()`.
        """
        raise NotImplementedError

    def upload(self, device: int, staging: int, nbytes: int) -> None:
        raise NotImplementedError

    def download(self, staging: int, device: int, nbytes: int) -> None:
        raise NotImplementedError

    def copy(self, target: int, source: int, nbytes: int) -> None:
        """Copy from one place on the device to another."""
        raise NotImplementedError

    def synchronize(self) -> None:
        """Wait for everything enqueued."""

    def end(self) -> float:
        """Ends every run, failed or not. Wait for what is in flight, and return the device's time in seconds."""
        return 0.0


class Tensor(NamedTuple):
    address: int
    shape: Sequence[int]


Function: TypeAlias = Callable[[Sequence[Tensor], Sequence[Tensor], Stream], None]
"""Another engine's work: it reads the inputs and fills the outputs, in order with the stream's other work."""


class Guest:
    """Where another engine works: a device's number and a stream of its own. On the CPU, both are unused."""

    device: int = 0
    stream: int = 0

    @contextmanager
    def within(self, stream: Stream) -> Iterator[None]:
        """What the engine enqueues meanwhile follows the stream's earlier work, and precedes its later work."""
        yield
