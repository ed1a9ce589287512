"""What the planner and the executor need from a backend."""

from collections.abc import Mapping, Sequence

from oarlock.passes import Pass
from oarlock.planning.launching import Kernels, Launchers, View
from oarlock.runtime.memory import HOST_ALLOCATOR, Allocator, Space
from oarlock.runtime.stream import Guest, Stream


class Backend:
    """The base class has no kernels, so every op runs its NumPy reference."""

    name: str
    description: str
    precision = "fp32"
    note: str | None = None
    """Why `auto` chose no GPU."""
    fault: str | None = None
    """An error from which the device cannot recover."""

    space = Space.HOST
    """Where its kernels compute. DEVICE also needs a STAGING allocator."""
    allocators: Mapping[Space, Allocator] = {Space.HOST: HOST_ALLOCATOR}
    launchers: Launchers | None = None
    host: "Backend | None" = None
    """For a GPU: the CPU's backend, which runs the ops that are not placed on the GPU."""
    takes_small_work = True
    """If false, work that the CPU would finish sooner than the GPU is placed on the CPU."""
    chip: object = None
    """What its launchers need to know of the device."""
    passes: Sequence[Pass] = ()
    """Passes of its own, run after the shared fusions and before layout and placement."""

    def new_stream(self) -> Stream:
        return Stream()

    def new_guest(self) -> Guest:
        return Guest()

    def copy(self, kernels: Kernels, pairs: Sequence[tuple[View, View]]) -> None:
        """Launch independent copies, each to a view of its source's shape and type. Needed if there are launchers."""
        raise NotImplementedError
