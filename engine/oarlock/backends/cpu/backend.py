"""The backend and its stream, which runs a launch list at once on the calling thread and the pool's idle ones."""

from collections.abc import Sequence

from oarlock.backends.cpu import library
from oarlock.backends.cpu.launchers import LAUNCHERS
from oarlock.backends.cpu.launchers.elementwise import copy
from oarlock.backends.cpu.passes import PASSES
from oarlock.backends.cpu.threads import thread_count
from oarlock.errors import BusyError, InputError
from oarlock.passes.precision import allow_low_operands
from oarlock.planning.backend import Backend
from oarlock.planning.launching import Kernels, View
from oarlock.runtime.control import STOPPED, Control
from oarlock.runtime.stream import Stream

_NAMES = {"portable": "portable", "avx2": "AVX2", "avx512": "AVX-512"}
_ERRORS = {
    library.enumerator("division_by_zero"): (InputError, "an integer is divided by zero"),
    library.enumerator("bad_length"): (InputError, "the sequences' lengths do not fit the rows that were given"),
    library.enumerator("bad_offsets"): (InputError, "LoD offsets must run from 0 to the number of rows, and not fall"),
    library.enumerator("too_many_scores"): (InputError, "a picture has more than 2^32 scores"),
    library.enumerator("out_of_memory"): (BusyError, "the system refused memory for a kernel's workspace"),
}


class CpuStream(Stream):
    def begin(self, threads: int | None, control: Control) -> None:
        super().begin(threads, control)
        most = thread_count()
        self._thread_cap = min(threads or most, most)

    def launch(self, address: int, count: int) -> int | None:
        if not (status := library.runner()(address, count, self._thread_cap, self.control)):
            return None
        if status == STOPPED:
            raise self.control.reason()
        if status in _ERRORS:
            error, message = _ERRORS[status]
            raise error(message)
        return self.control.failed_record


class CpuBackend(Backend):
    name = "cpu"
    launchers = LAUNCHERS

    def __init__(self, precision: str = "fp32") -> None:
        """With AVX-512, bf16 needs `library.has_bfloat16()`. The other builds imitate its instructions, slowly."""
        self.precision = precision
        self.passes = (allow_low_operands, *PASSES) if precision == "bf16" else PASSES
        self.description = f"{_NAMES[library.instruction_set()]} kernels" + ", BF16" * (precision == "bf16")

    def new_stream(self) -> Stream:
        return CpuStream()

    def copy(self, kernels: Kernels, pairs: Sequence[tuple[View, View]]) -> None:
        for source, target in pairs:
            copy(kernels, source, target)
