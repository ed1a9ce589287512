"""Measures the roofs of this machine's roofline: arithmetic, and the traffic that memory can carry."""

import ctypes
import time
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from oarlock.backends.cpu import library
from oarlock.backends.cpu.threads import thread_count
from oarlock.runtime.control import Control

_COPIED_FLOATS = 1 << 24  # 64 MiB each way, which is more than a cache holds
_REPEATS = 5


@dataclass(frozen=True)
class Peaks:
    gflops: float
    gigabytes_per_second: float


def measure_peaks(threads: int | None = None) -> Peaks:
    """The best of a few short runs, on all of the pool's threads unless fewer are asked for."""
    threads = min(threads or thread_count(), thread_count())
    flops = ctypes.c_int64()
    arithmetic = _seconds("peak", "PeakArguments", {"tasks": 200 * threads, "flops": ctypes.addressof(flops)}, threads)
    arrays = np.ones((2, _COPIED_FLOATS), np.float32)
    output, source = ({"data": a.ctypes.data, "type": library.enumerator("float32"), "strides": [1]} for a in arrays)
    copy = {"shape": {"rank": 1, "sizes": [_COPIED_FLOATS]}, "output": output, "inputs": [source]}
    return Peaks(flops.value / arithmetic / 1e9, arrays.nbytes / _seconds("copy", "MapArguments", copy, threads) / 1e9)


def _seconds(kernel: str, struct: str, fields: Mapping[str, Any], threads: int) -> float:
    arguments = library.HEADER.structs[struct].words(fields)
    record = np.array([library.address(kernel), *[1] * 6, 0, len(arguments), *arguments], np.int64)
    times = []
    for _ in range(_REPEATS):
        start = time.perf_counter()
        library.runner()(record.ctypes.data, 1, threads, Control())
        times.append(time.perf_counter() - start)
    return min(times)
