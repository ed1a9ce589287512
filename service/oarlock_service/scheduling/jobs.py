"""A waiting run, and the queue of them."""

import asyncio
import threading
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from oarlock.executor import Call
from oarlock_service.errors import QueueFullError, quote
from oarlock_service.memory import Claim
from oarlock_service.protocol.tensors import Tensors
from oarlock_service.repository.model import Model
from oarlock_service.trace import Trace

Runner = Callable[[Model, Tensors], Tensors]
"""Runs a model at once, on the worker that calls it."""


@dataclass(frozen=True)
class Errand:
    """Work that takes one turn on a worker, however many runs it makes: a picture, from its bytes to its reply."""

    work: Callable[[Runner], Any]
    claim: Claim


@dataclass(eq=False)
class Job:
    model: Model
    inputs: Tensors
    call: Call | Errand
    trace: Trace
    answer: asyncio.Future[Any]
    queued: float = field(default_factory=time.monotonic)

    @cached_property
    def rows(self) -> int:
        """How many rows it would add to a batch; 0 if it cannot join one."""
        sizes = {tensor.shape[:1] for tensor in self.inputs.values()} if self.model.max_batch_size else set()
        return sum(sizes.pop()) if len(sizes) == 1 else 0

    def stacks_with(self, other: "Job") -> bool:
        return (
            self.model is other.model
            and other.rows > 0
            and all(tensor.shape[1:] == other.inputs[name].shape[1:] for name, tensor in self.inputs.items())
        )


class FairQueue:
    """A bounded line for each model. The lines take turns, so a flood for one model costs the others one run each."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._lines: dict[str, deque[Job]] = {}  # in the order of their turns; none is empty
        self._changed = threading.Condition()

    def depth(self, name: str) -> int:
        return len(self._lines.get(name, ()))

    def require_room(self, name: str) -> None:
        if self.depth(name) >= self._limit:
            raise QueueFullError(f"{self._limit} requests are already waiting for {quote(name)}; try again shortly")

    def put(self, job: Job) -> None:
        with self._changed:
            self.require_room(job.model.name)
            self._lines.setdefault(job.model.name, deque()).append(job)
            self._changed.notify()

    def withdraw(self, job: Job) -> bool:
        """False if a worker has it already."""
        with self._changed:
            line = self._lines.get(job.model.name)
            if not line or job not in line:
                return False
            line.remove(job)
            if not line:
                del self._lines[job.model.name]
            return True

    def take(self) -> list[Job]:
        """Wait for the next job. Those that already wait and can run with it come along; none is waited for."""
        with self._changed:
            self._changed.wait_for(lambda: self._lines)
            name = next(iter(self._lines))
            line = self._lines.pop(name)
            first = line.popleft()
            batch, room = [first], first.model.max_batch_size - first.rows
            for job in list(line) if first.rows else ():
                if job.rows <= room and first.stacks_with(job):
                    line.remove(job)
                    batch.append(job)
                    room -= job.rows
            if line:
                self._lines[name] = line
            return batch
