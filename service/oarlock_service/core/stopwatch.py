"""Where a request's time goes."""

import threading
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager

QUEUE, COMPUTE = "queue", "compute"
_ORDER = ("receive", "decode", "preprocess", "infer_shape", QUEUE, "transfer", COMPUTE, "postprocess", "encode")


class Stopwatch:
    """Stages that run side by side share the time, so together they never exceed the request's. For any thread."""

    def __init__(self) -> None:
        self.started = self._last = time.monotonic()
        self._seconds: defaultdict[str, float] = defaultdict(float)
        self._running: Counter[str] = Counter()
        self._transfer = self._compute = 0.0
        self.extents: dict[str, tuple[float, float]] = {}
        """From the first to the last moment of each stage, and of each model's runs."""
        self._lock = threading.Lock()

    @property
    def stages(self) -> dict[str, float]:
        with self._lock:
            stages = dict(self._seconds)
        if in_runs := stages.pop(COMPUTE, 0):  # What the engine does not account for is its wait for a scope.
            share = min(in_runs / (self._transfer + self._compute or in_runs), 1)
            stages |= {"transfer": self._transfer * share, COMPUTE: self._compute * share}
            stages[QUEUE] = stages.get(QUEUE, 0) + in_runs - stages["transfer"] - stages[COMPUTE]
        return {name: stages[name] for name in sorted(stages, key=_ORDER.index)}

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        self._change(name, 1)
        try:
            yield
        finally:
            self._change(name, -1)

    def add_run(self, model: str, started: float, transfer_seconds: float, compute_seconds: float) -> None:
        with self._lock:
            self._extend(f"model {model}", started, time.monotonic())
            self._transfer += transfer_seconds
            self._compute += compute_seconds

    def _change(self, name: str, step: int) -> None:
        with self._lock:
            now = time.monotonic()
            # A request waits only while no part of it is being worked on.
            busy = {stage: count for stage, count in self._running.items() if count and stage != QUEUE}
            sharing = busy or +self._running
            for stage, count in sharing.items():
                self._seconds[stage] += (now - self._last) * count / sum(sharing.values())
                self._extend(stage, self._last, now)
            self._last = now
            self._running[name] += step

    def _extend(self, name: str, first: float, last: float) -> None:
        self.extents[name] = min(self.extents.get(name, (first,))[0], first), last
