"""What a piece of work costs a server, with its child processes."""

import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from threading import Event

import psutil


@dataclass
class Cost:
    seconds: float = 0
    cpu_seconds: float = 0
    peak_mib: float = 0


@contextmanager
def measured(pid: int) -> Iterator[Cost]:
    process, cost, done = psutil.Process(pid), Cost(), Event()

    def watch() -> None:
        while not done.wait(0.02):
            with suppress(psutil.NoSuchProcess):
                resident = sum(each.memory_info().rss for each in [process, *process.children()])
                cost.peak_mib = max(cost.peak_mib, resident / 2**20)

    with ThreadPoolExecutor(1) as pool:
        pool.submit(watch)
        started, cpu_seconds = time.monotonic(), sum(process.cpu_times()[:4])
        try:
            yield cost
        finally:
            cost.seconds, cost.cpu_seconds = time.monotonic() - started, sum(process.cpu_times()[:4]) - cpu_seconds
            done.set()
