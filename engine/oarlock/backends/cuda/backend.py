"""The `cuda` backend."""

from collections.abc import Sequence

from oarlock.backends.cpu.backend import CpuBackend
from oarlock.backends.cpu.passes.pad_nms import pad_nms
from oarlock.backends.cuda.gpu import Gpu
from oarlock.backends.cuda.guest import CudaGuest
from oarlock.backends.cuda.launchers import LAUNCHERS, Chip, copy_all
from oarlock.backends.cuda.launchers.base import FLOAT16
from oarlock.backends.cuda.memory import DeviceAllocator, PinnedAllocator
from oarlock.backends.cuda.stream import CudaStream
from oarlock.errors import DeviceError
from oarlock.passes.precision import lower_precision
from oarlock.planning.backend import Backend
from oarlock.planning.launching import Kernels, View
from oarlock.program.graph import Program
from oarlock.program.values import Array
from oarlock.runtime.memory import HOST_ALLOCATOR, Allocator, Chunk, Region, Space, describe_bytes
from oarlock.runtime.stream import Guest, Stream

_FIRST_WITH_TENSOR_CORES = 75


class _Planning(Backend):
    """All that planning needs of a GPU."""

    name = "cuda"
    space = Space.DEVICE
    launchers = LAUNCHERS

    def __init__(self, chip: Chip, precision: str, device: Allocator, pinned: Allocator) -> None:
        self.precision, self.chip, self.host = precision, chip, CpuBackend()
        self.allocators = {Space.HOST: HOST_ALLOCATOR, Space.DEVICE: device, Space.STAGING: pinned}

        def half_precision(program: Program) -> Program:
            return lower_precision(program, FLOAT16, lambda op: LAUNCHERS.find(op) is not None)

        self.passes = [pad_nms, half_precision] if precision == "fp16" else [pad_nms]

    def copy(self, kernels: Kernels, pairs: Sequence[tuple[View, View]]) -> None:
        copy_all(kernels, pairs)


class CudaBackend(_Planning):
    def __init__(self, gpu: Gpu, precision: str = "fp32") -> None:
        if precision == "fp16" and gpu.capability < _FIRST_WITH_TENSOR_CORES:
            raise DeviceError(f"FP16 needs compute capability 7.5, and {gpu.name} has less: use --precision fp32")
        super().__init__(gpu, precision, DeviceAllocator(gpu), PinnedAllocator(gpu))
        self.gpu = gpu
        self.description = (
            f"cuda:{gpu.index} ({gpu.name}, sm_{gpu.capability}, {describe_bytes(gpu.free_bytes)} free, {precision})"
        )

    @property
    def fault(self) -> str | None:  # type: ignore[override]
        return self.gpu.fault

    def new_stream(self) -> Stream:
        return CudaStream(self.gpu)

    def new_guest(self) -> Guest:
        return CudaGuest(self.gpu)


class _NoChip:
    multiprocessors = 40  # A T4's. It only steers the choice of tiles.

    def function(self, name: str, real: str) -> int:
        return 0


class _NoMemory(Allocator):
    def __init__(self, space: Space) -> None:
        self.space = space

    def allocate(self, size: int) -> Chunk:
        return Chunk(0, size)

    def write(self, region: Region, data: Array) -> None:
        """There is nowhere to write to."""


def planning_backend(precision: str = "fp32") -> Backend:
    """Plans exactly as a GPU does, on a machine without one. It cannot run anything."""
    backend = _Planning(_NoChip(), precision, _NoMemory(Space.DEVICE), _NoMemory(Space.STAGING))
    backend.description = f"cuda (planned without a GPU, {precision})"
    backend.takes_small_work = False
    return backend
