"""The size of the process's one pool of kernel threads."""

import math
import os
from collections.abc import Iterator
from pathlib import Path

from oarlock.runtime.native import library

_count: int | None = None


def available_cores(root: Path = Path("/")) -> int:
    """The cores that this process may run on, or its container's CPU quota rounded up if that is less."""
    return min([len(os.sched_getaffinity(0)), *(math.ceil(quota) for quota in _quotas(root))])


def set_thread_count(count: int) -> None:
    """Let `count` threads compute at once, those that call `run` included."""
    global _count
    _count = count
    library().oarlock_set_thread_count(count)


def thread_count() -> int:
    """The pool's size, which is `available_cores()` unless it has been set."""
    if _count is None:
        set_thread_count(count := available_cores())
        return count
    return _count


def _quotas(root: Path) -> Iterator[float]:
    """The CPU quotas, in cores, of this process's control groups and of those above them."""
    for line in _read(root / "proc/self/cgroup").splitlines():
        _, controllers, name = line.split(":", 2)
        group = Path(name.lstrip("/"))
        for level in (group, *group.parents):
            folder = root / "sys/fs/cgroup" / controllers / level
            # Version 2 has one file, with "max" for no quota. Version 1 has two, with -1.
            words = " ".join(
                _read(folder / file) for file in ("cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us")
            ).split()
            if len(words) == 2 and words[0].isdigit():
                yield int(words[0]) / int(words[1])


def _read(path: Path) -> str:
    try:
        return path.read_text()
    except OSError:
        return ""
