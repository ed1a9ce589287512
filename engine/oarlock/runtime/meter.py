"""Counts the arrays that NumPy makes during a run against the pool's budget, before it makes them.

No rule could foretell every reference's temporaries, so the run installs an allocator of its own, backends/meter.cpp,
through NumPy's C API (NEP 49). NumPy keeps the choice in a context variable, so other threads are not affected.
"""

import ctypes
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from importlib import import_module

from oarlock.errors import OarlockError
from oarlock.runtime.native import library
from oarlock.runtime.pool import POOL
from oarlock.runtime.scope import Scope

_UNCOUNTED_BYTES = 256 << 10
_GRANT_STEP = 1 << 20
_SET_HANDLER = 304  # PyDataMem_SetHandler's place in the table of the C API, which NumPy's ABI fixes.
_CAPSULE_NAME = b"mem_handler"  # A capsule keeps only a pointer to its name.
_Grant = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_int64)


@contextmanager
def metered(scope: Scope, reservations: ExitStack) -> Iterator[None]:
    """The most that this thread's arrays take at once in the block stays reserved until `reservations` closes."""
    refusals: list[OarlockError] = []

    def grant(lacking: int) -> int:
        more = max(lacking, _GRANT_STEP)
        scope.array_bytes += more
        try:
            reservations.enter_context(POOL.reserve(more))
        except OarlockError as refusal:
            refusals.append(refusal)
            return 0
        return more

    set_handler, handler = _numpy_hook()
    callback = _Grant(grant)
    library().oarlock_start_meter(callback, ctypes.c_int64(_UNCOUNTED_BYTES))
    previous = set_handler(handler)
    try:
        yield
    except MemoryError:
        if refusals:
            raise refusals.pop() from None
        raise
    finally:
        set_handler(previous)
        library().oarlock_start_meter(None, ctypes.c_int64(0))


@cache
def _numpy_hook() -> tuple[Callable[[object], object], object]:
    """PyDataMem_SetHandler, found as `import_array` finds it, and the meter's handler."""
    python, pointer, name = ctypes.py_object, ctypes.c_void_p, ctypes.c_char_p
    open_capsule = ctypes.PYFUNCTYPE(ctypes.POINTER(pointer), python, name)(("PyCapsule_GetPointer", ctypes.pythonapi))
    new_capsule = ctypes.PYFUNCTYPE(python, pointer, name, pointer)(("PyCapsule_New", ctypes.pythonapi))
    table = open_capsule(import_module("numpy._core._multiarray_umath")._ARRAY_API, None)
    handler = ctypes.addressof(ctypes.c_char.in_dll(library(), "oarlock_metered_handler"))
    return ctypes.PYFUNCTYPE(python, python)(table[_SET_HANDLER]), new_capsule(handler, _CAPSULE_NAME, None)
