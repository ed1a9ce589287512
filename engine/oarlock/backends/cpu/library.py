"""The compiled kernels as Python sees them: which build runs, their addresses, and their argument structs."""

import ctypes
import os
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

from oarlock.errors import DeviceError
from oarlock.planning.launching import Kernels
from oarlock.planning.structs import Header
from oarlock.runtime.control import Control
from oarlock.runtime.native import library

FORCING_VARIABLE = "_OARLOCK_INSTRUCTION_SET"
"""Lets tests run a slower build than the processor allows. It is read whenever a model is loaded."""

_KERNELS = Path(__file__).with_name("kernels")
_HEADERS = _KERNELS.parents[1] / "arguments.h", _KERNELS / "arguments.h", *sorted(_KERNELS.glob("*_arguments.h"))
HEADER = Header(*(path.read_text("utf-8") for path in _HEADERS))
enumerator, has_enumerator = HEADER.enumerator, HEADER.has_enumerator


def instruction_sets() -> tuple[str, ...]:
    """The builds that this processor can run, the fastest last."""
    return ("portable", "avx2", "avx512")[: library().oarlock_instruction_set() + 1]


def instruction_set() -> str:
    available = instruction_sets()
    if (chosen := os.environ.get(FORCING_VARIABLE, available[-1])) not in available:
        raise DeviceError(f"{FORCING_VARIABLE} must be one of {', '.join(available)} on this processor")
    return chosen


def has_bfloat16() -> bool:
    """Whether the kernels in use multiply BF16 numbers in hardware."""
    return instruction_set() == "avx512" and bool(library().oarlock_has_bfloat16())


def function(name: str) -> Any:
    return getattr(library(), f"oarlock_{instruction_set()}_{name}")


def address(name: str) -> int:
    return ctypes.cast(function(name), ctypes.c_void_p).value or 0


def launch(kernels: Kernels, name: str, struct: str, fields: Mapping[str, Any]) -> None:
    kernels.launch(address(name), HEADER.structs[struct], fields)


@cache
def runner() -> Any:
    """Runs a launch list. It takes the records' address and number, a thread cap, and a Control."""
    run = library().oarlock_run_on_cpu
    run.argtypes = [ctypes.c_void_p, ctypes.c_int64, ctypes.c_int, ctypes.POINTER(Control)]
    return run
