"""The process's own limits, and its allocator."""

import ctypes
import os
import resource
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from oarlock_service.sizes import MIB

_LIBC = ctypes.CDLL(None)
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8


def available_memory(root: Path = Path("/")) -> int:
    """The bytes that this process may use: the least of its control groups' limits and the machine's memory."""
    return min([os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"), *_cgroup_limits(root)])


def _cgroup_limits(root: Path) -> Iterator[int]:
    with suppress(OSError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if controllers and "memory" not in controllers.split(","):
                continue
            mount, name = ("memory", "memory.limit_in_bytes") if controllers else ("", "memory.max")
            group = Path(path.lstrip("/"))
            for folder in (group, *group.parents):
                with suppress(OSError, ValueError):  # not mounted here, or "max"
                    yield int((root / "sys/fs/cgroup" / mount / folder / name).read_text())


def tune_allocator(reuse_messages: bool) -> None:
    """Left alone, glibc raises its mmap threshold to the largest block freed, and bodies then stay resident.

    gRPC copies each message several times, and fresh pages would cost more than the copies.
    """
    if hasattr(_LIBC, "mallopt"):
        _LIBC.mallopt(_M_MMAP_THRESHOLD, (12 if reuse_messages else 4) * MIB)
        _LIBC.mallopt(_M_TRIM_THRESHOLD, (48 if reuse_messages else 8) * MIB)
        _LIBC.mallopt(_M_ARENA_MAX, 1)


def allow_all_descriptors() -> None:
    """The usual soft limit of 1,024 would leave none for models and renderers beside the connections."""
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
