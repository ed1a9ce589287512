"""What the runtime needs from a backend."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

from oarlock.passes import Pass
from oarlock.program.graph import Program
from oarlock.program.values import Array
from oarlock.runtime.kernels import Kernels, Launchers, View
from oarlock.runtime.memory import HOST_ALLOCATOR, Allocator, Space


class Stream:
    """A queue of work. It belongs to a scope, so one thread uses it at a time, but any thread may."""

    status_address: int = 0
    """A word in which kernels that cannot return a status leave one."""

    def begin(self, threads: int | None) -> None:
        """A run starts on the calling thread. `threads` caps its share of the kernel pool."""

    def launch(self, address: int, count: int) -> int | None:
        """Run or enqueue `count` launch records. Return the index of one that met an index out of range."""
        raise NotImplementedError

    def upload(self, device: int, staging: int, nbytes: int) -> None:
        raise NotImplementedError

    def download(self, staging: int, device: int, nbytes: int) -> None:
        raise NotImplementedError

    def synchronize(self) -> None:
        """Wait for everything enqueued."""

    def end(self) -> float:
        """The run is over, well or not. Leave nothing in flight, and return the device's time in seconds."""
        return 0.0


class Guest:
    """Where another engine works: a device's number and a stream of its own. On the host, neither means anything."""

    device: int = 0
    stream: int = 0

    @contextmanager
    def within(self, stream: Stream) -> Iterator[None]:
        """What the engine enqueues meanwhile follows the stream's earlier work, and precedes its later work."""
        yield


class Backend:
    """As it stands, a backend without kernels, on which every op runs its NumPy reference."""

    name: str
    description: str
    note: str | None = None
    """Why `auto` chose no GPU."""
    fault: str | None = None
    """An error from which the device cannot recover."""

    space = Space.HOST
    """Where its kernels compute. DEVICE also needs a STAGING allocator."""
    allocators: Mapping[Space, Allocator] = {Space.HOST: HOST_ALLOCATOR}
    launchers: Launchers | None = None
    passes: Sequence[Pass] = ()
    """Passes of its own, run after the shared fusions and before layout and placement."""

    def new_stream(self) -> Stream:
        return Stream()

    def new_guest(self) -> Guest:
        return Guest()

    def copy(self, kernels: Kernels, source: View, target: View) -> None:
        """Launch a copy between views of one shape and type, with any strides. Needed if there are launchers."""
        raise NotImplementedError

    def check(self, program: Program, inputs: Mapping[str, Array]) -> None:
        """Raise ModelError if the device cannot be trusted with this unoptimised program. Called once, at load."""
