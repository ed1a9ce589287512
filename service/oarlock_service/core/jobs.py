"""The kinds of work that a worker does, and the queue of them."""

import asyncio
import threading
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from numpy.typing import NDArray

from oarlock.model import Call, Cancellation
from oarlock_service.core.servable import ServedModel
from oarlock_service.core.stopwatch import Stopwatch

Tensors = dict[str, NDArray[Any]]


@dataclass(eq=False)
class Job:
    name: str
    """Of the servable in whose line it waits."""
    stopwatch: Stopwatch
    cancellation: Cancellation = field(init=False, default_factory=Cancellation)
    answer: asyncio.Future[Any] = field(init=False, default_factory=asyncio.Future)
    started: bool = field(init=False, default=False)

    def companions(self, waiting: "deque[Job]") -> "list[Job]":
        """The waiting jobs that can be done together with this one."""
        return []


@dataclass(eq=False)
class HostWork(Job):
    stage: str
    function: Callable[[], Any]


@dataclass(eq=False)
class ModelRun(Job):
    servable: ServedModel
    inputs: Tensors
    call: Call
    reserve: Callable[[int], None]
    """Counts bytes of outputs against the request's memory, or raises."""

    @cached_property
    def rows(self) -> int:
        """How many rows it would add to a batch; 0 if it cannot join one."""
        sizes = {tensor.shape[:1] for tensor in self.inputs.values()} if self.servable.max_batch_size else set()
        return sum(sizes.pop()) if len(sizes) == 1 else 0

    def companions(self, waiting: deque[Job]) -> list[Job]:
        found: list[Job] = []
        room = self.servable.max_batch_size - self.rows
        for other in waiting if self.rows else ():
            if isinstance(other, ModelRun) and 0 < other.rows <= room and self._stacks_with(other):
                found.append(other)
                room -= other.rows
        return found

    def _stacks_with(self, other: "ModelRun") -> bool:
        return self.servable is other.servable and all(
            tensor.shape[1:] == other.inputs[name].shape[1:] for name, tensor in self.inputs.items()
        )


@dataclass(eq=False)
class ModelRuns(Job):
    """One request's runs of one model. A GPU takes them all with one wait."""

    servable: ServedModel
    calls: list[Call]
    reserve: Callable[[int], None]


class FairQueue:
    """Each servable has a line for each kind of job.

    The lines take turns, so a flood for one model costs the others one job each.
    """

    def __init__(self) -> None:
        self._lines: dict[tuple[str, type], deque[Job]] = {}  # in the order of their turns; none is empty
        self._changed = threading.Condition()
        self._closed = False

    def put(self, job: Job) -> None:
        with self._changed:
            self._lines.setdefault((job.name, type(job)), deque()).append(job)
            self._changed.notify()

    def withdraw(self, job: Job) -> bool:
        """False if a worker has it already."""
        with self._changed:
            if job.started:
                return False
            self._lines[key := (job.name, type(job))].remove(job)
            if not self._lines[key]:
                del self._lines[key]
            return True

    def take(self) -> list[Job]:
        """Wait for the next job, which brings its companions. Empty once the queue is closed."""
        with self._changed:
            self._changed.wait_for(lambda: self._lines or self._closed)
            if not self._lines:
                return []
            line = self._lines.pop(key := next(iter(self._lines)))
            jobs = [first := line.popleft(), *first.companions(line)]
            for job in jobs:
                job.started = True
            if rest := deque(job for job in line if not job.started):
                self._lines[key] = rest
            return jobs

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify_all()
