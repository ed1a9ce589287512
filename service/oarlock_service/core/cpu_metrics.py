"""Whether the server gets the CPU that it asks for. CPU time alone does not tell a starved server from an idle one."""

import threading
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector


class CpuCollector(Collector):
    def __init__(self, cores: int, threads: Path = Path("/proc/self/task")) -> None:
        self._cores, self._threads = cores, threads
        self._lock = threading.Lock()
        # Linux counts for each thread and forgets one that ends, so the growth between scrapes is added up here.
        self._last_waits: dict[str, int] = {}
        self._nanoseconds = 0

    def collect(self) -> Iterator[Metric]:
        with self._lock:
            waits = dict(self._waits())
            self._nanoseconds += sum(max(0, wait - self._last_waits.get(thread, 0)) for thread, wait in waits.items())
            self._last_waits = waits
        yield GaugeMetricFamily("oarlock_cores", "Cores that the server may use.", self._cores)
        text = "Time that threads were ready to run and had no core."
        yield CounterMetricFamily("oarlock_cpu_wait_seconds", text, self._nanoseconds / 1e9)

    def _waits(self) -> Iterator[tuple[str, int]]:
        """A schedstat holds the nanoseconds on a core, those on a run queue, and the number of turns."""
        for thread in self._threads.iterdir():
            with suppress(OSError):  # it has just ended, or the kernel keeps no such count
                yield thread.name, int((thread / "schedstat").read_text().split()[1])
