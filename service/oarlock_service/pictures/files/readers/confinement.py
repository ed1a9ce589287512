"""What the child does to itself before it reads a file. Its limit on memory is set by the server."""

import ctypes
import errno
import resource
import signal
import sysconfig
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from py_landlock import Landlock, LandlockError

_FONT_FOLDERS = ("/usr/share/fonts", "/usr/share/X11/fonts", "/usr/local/share/fonts")  # where PDFium looks
_PR_SET_PDEATHSIG = 1
_LIBC = ctypes.CDLL(None)
_LIBC.__errno_location.restype = ctypes.POINTER(ctypes.c_int)
_ERRNO = _LIBC.__errno_location().contents


def die_with_server() -> None:
    _LIBC.prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)


def confine() -> None:
    """From here on the child can open only fonts and Python's own modules, and only to read them."""
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    readable = map(Path, (*_FONT_FOLDERS, sysconfig.get_path("stdlib")))
    with suppress(LandlockError, OSError):  # Linux has Landlock from 5.13 on, and a container may forbid it.
        Landlock(strict=False).allow_read(*filter(Path.exists, readable)).apply()


def limit_cpu_time(seconds: float) -> None:
    """SIGPROF ends the child once it has computed this long. Time spent waiting for a core does not count."""
    signal.setitimer(signal.ITIMER_PROF, seconds)


@contextmanager
def allocations_checked() -> Iterator[None]:
    """A C library that is denied memory may leave a picture out, or report damage. Only errno tells the truth."""
    _ERRNO.value = 0
    try:
        yield
    finally:
        if _ERRNO.value == errno.ENOMEM:
            raise MemoryError
