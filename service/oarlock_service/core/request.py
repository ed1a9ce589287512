"""One call, from whatever transport: what it takes, and the ways in which it has work done."""

import asyncio
import copy
import logging
import random
import re
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, ExitStack, asynccontextmanager, contextmanager
from functools import partial
from typing import Any, Protocol, Self, TypeVar

from oarlock.model import DeadlineError, OverDeviceLimitError, OverHostLimitError
from oarlock_service.core import metrics
from oarlock_service.core.budget import OUTPUT_SHARE, Budget, Claim
from oarlock_service.core.jobs import HostWork, Job, ModelRun, ModelRuns, Tensors
from oarlock_service.core.scheduler import Scheduler
from oarlock_service.core.servable import Servable, ServedModel
from oarlock_service.core.stopwatch import QUEUE, Stopwatch
from oarlock_service.core.tracing import Report
from oarlock_service.errors import DisconnectedError, QueueFullError, forget_frames, quote, status_of
from oarlock_service.logs import fields, log
from oarlock_service.settings import Settings
from oarlock_service.sizes import KIB

T = TypeVar("T")
Item = TypeVar("Item")

_QUICK_TO_PARSE = 64 * KIB  # about half a millisecond: no more than the trip to a worker is worth
_LIMIT_OPTIONS: dict[type, str] = {OverHostLimitError: "--memory-limit", OverDeviceLimitError: "--gpu-memory-limit"}
_PLAIN_ID = re.compile(r"[\w.:/+=-]{1,128}", re.ASCII)


class Servables(Protocol):
    def knows(self, name: str) -> bool: ...
    def get(self, name: str, version: str | None = None) -> Servable: ...


class Core:
    """What all requests share. It belongs to one event loop."""

    def __init__(self, servables: Servables, limits: Settings, budget: Budget, workers: int) -> None:
        self.servables, self.limits, self.budget, self.workers = servables, limits, budget, workers
        self.scheduler = Scheduler(workers, limits.max_loop_steps)
        self.pages = asyncio.Semaphore(workers + 1)
        """Pictures wait compressed, and only so many are decoded at once."""
        self.children = asyncio.Semaphore(max(workers, 4))
        """For processes that read files. A few slow PDFs leave room for the next."""
        self.parser = asyncio.Semaphore(1)
        """For work that holds the GIL, where more threads would only take it from the event loop more often."""
        self.report_spans: Report | None = None
        self.admitted: defaultdict[str, set[Request]] = defaultdict(set)

    def queue_depth(self, name: str) -> int:
        return sum(request.is_waiting for request in self.admitted.get(name, ()))


class Request:
    """Use it in a `with` block, which gives back its memory and its models whatever happens.

    Its methods belong on the event loop. Only `hold`, `memory` and `stage` are for workers too.
    """

    def __init__(self, core: Core, headers: Mapping[str, str] | None = None) -> None:
        self.core, self.limits, self._headers = core, core.limits, headers or {}
        given_id = self._headers.get("x-request-id", "")
        self.id = given_id if _PLAIN_ID.fullmatch(given_id) else f"{random.getrandbits(64):016x}"
        self.memory = Claim(core.budget)
        self.hold = self.memory.hold
        self.stopwatch = Stopwatch()
        self.stage = self.stopwatch.stage
        self.counts_as: int | None = None
        """An error's own status, for metrics, where a protocol sends the error under another."""
        self._servable: Servable | None = None
        self._label: str | None = None
        self._input_bytes = 0
        self._jobs: set[Job] = set()
        self._awaited_turns = 0
        self._has_queued = self._abandoned = False
        self._timeout: asyncio.Timeout | None = None
        self._cleanup = ExitStack()

    def __enter__(self) -> Self:
        self._cleanup.callback(self.memory.release)
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    @contextmanager
    def part(self) -> Iterator[Self]:
        """The same request, for one page of many: the memory that it keeps is given back when the block ends."""
        part = copy.copy(self)
        part.memory = Claim(self.core.budget)
        part.hold = part.memory.hold
        try:
            yield part
        finally:
            part.memory.release()

    # Admission

    def admit(self, name: str, version: str | None = None) -> Servable:
        """Make this an inference request, which metrics count. Call it early, so that a refusal comes early."""
        self._label = name if self.core.servables.knows(name) else ""
        self._cleanup.enter_context(metrics.IN_FLIGHT.track_inprogress())
        self._servable = self.pin(name, version)
        self._require_place()
        self.core.admitted[name].add(self)
        self._cleanup.callback(self.core.admitted[name].discard, self)
        return self._servable

    def pin(self, name: str, version: str | None = None) -> Servable:
        """A servable that stays loaded for this request."""
        servable = self.core.servables.get(name, version)
        self._cleanup.enter_context(servable.pinned())
        return servable

    @property
    def is_waiting(self) -> bool:
        return bool(self._jobs or self._awaited_turns) and not any(job.started for job in self._jobs)

    def _require_place(self) -> None:
        if self._servable and self.core.queue_depth(name := self._servable.name) >= (limit := self.limits.max_queue):
            raise QueueFullError(f"{limit} requests are already waiting for {quote(name)}; try again shortly")

    @contextmanager
    def _queueing(self) -> Iterator[None]:
        """Only a request's first wait can be refused, so that its own parts never overflow the queue."""
        if not self._has_queued:
            self._require_place()
            self._has_queued = True
        with self.stage(QUEUE):
            yield

    # The deadline, and the client's leaving

    @asynccontextmanager
    async def cancellable(self) -> AsyncIterator[None]:
        """Whatever the block awaits is cancelled by `set_timeout` or `abandon`, and the block then raises why."""
        try:
            async with asyncio.timeout(None) as self._timeout:
                yield
        except TimeoutError:
            if self._abandoned:
                raise DisconnectedError("the client left before its answer") from None
            if self._timeout and self._timeout.expired():
                raise DeadlineError("the request's timeout passed before its answer was ready") from None
            raise
        finally:
            self._timeout = None

    def set_timeout(self, seconds: float | None) -> None:
        """From the request's start. None is no limit."""
        if self._timeout and not self._timeout.expired() and not self._abandoned:
            offset = asyncio.get_running_loop().time() - time.monotonic()
            self._timeout.reschedule(None if seconds is None else self.stopwatch.started + seconds + offset)

    def abandon(self) -> None:
        self.set_timeout(0)
        self._abandoned = True

    # Work

    async def run(self, model: ServedModel, inputs: Tensors, until: ExitStack | None = None) -> Tensors:
        """InferShape, wait for a worker, compute. The outputs count `until` that closes, or the request ends."""
        with self.stage("infer_shape"):
            call = model.model.prepare(inputs)
        self.memory.require_room(call.host_bytes + call.output_bytes)
        self._input_bytes = self._input_bytes or sum(tensor.nbytes for tensor in inputs.values())

        def reserve(nbytes: int) -> None:
            if until is None:
                self.keep_output(nbytes)
            else:
                until.enter_context(self.hold(nbytes))

        outputs: Tensors = await self._do(ModelRun(model.name, self.stopwatch, model, inputs, call, reserve))
        return outputs

    async def run_all(self, model: ServedModel, inputs: Sequence[Tensors], until: ExitStack) -> list[Tensors]:
        """What `run` gives for each, as one job. On a GPU that costs one wait."""
        if len(inputs) == 1:  # It may join a batch.
            return [await self.run(model, inputs[0], until)]
        with self.stage("infer_shape"):
            calls = [model.model.prepare(each) for each in inputs]
        self.memory.require_room(max(call.host_bytes for call in calls) + sum(call.output_bytes for call in calls))
        self._input_bytes = self._input_bytes or sum(tensor.nbytes for each in inputs for tensor in each.values())
        job = ModelRuns(model.name, self.stopwatch, model, calls, lambda nbytes: until.enter_context(self.hold(nbytes)))
        outputs: list[Tensors] = await self._do(job)
        return outputs

    def keep_output(self, nbytes: int) -> None:
        """Count a part of the reply, until it has been sent."""
        self.memory.keep(nbytes, OUTPUT_SHARE)

    async def work(self, stage: str, function: Callable[..., T], *arguments: Any) -> T:
        """Host work on a worker. It cannot be interrupted, so long work should come in pieces."""
        name = self._servable.name if self._servable else ""
        answer: T = await self._do(HostWork(name, self.stopwatch, stage, partial(function, *arguments)))
        return answer

    async def each(self, function: Callable[[Item], Awaitable[T]], items: Iterable[Item], width: int = 0) -> list[T]:
        """Side by side, `width` at a time; by default enough to keep the workers busy. A failure stops the rest."""
        pending, answers = enumerate(items), dict[int, T]()

        async def work_off() -> None:
            for index, item in pending:
                answers[index] = await function(item)

        try:
            async with asyncio.TaskGroup() as group:
                for _ in range(width or self.core.workers + 1):
                    group.create_task(work_off())
        except ExceptionGroup as failures:
            for failure in failures.exceptions[1:]:
                forget_frames(failure)
            raise failures.exceptions[0] from None
        return [answers[index] for index in range(len(answers))]

    @asynccontextmanager
    async def turn(self, places: asyncio.Semaphore) -> AsyncIterator[None]:
        """One of a few places, first come first served. Waiting for it counts as waiting in the queue."""
        with self._queueing():
            self._awaited_turns += 1
            try:
                await places.acquire()
            finally:
                self._awaited_turns -= 1
        try:
            yield
        finally:
            places.release()

    async def parse(self, nbytes: int, function: Callable[[], T]) -> T:
        """Decoding that holds the GIL: at once if there is little of it, otherwise on a worker, one at a time."""
        if nbytes <= _QUICK_TO_PARSE:
            with self.stage("decode"):
                return function()
        async with self.turn(self.core.parser):
            return await self.work("decode", function)

    def page_turn(self) -> AbstractAsyncContextManager[None]:
        return self.turn(self.core.pages)

    async def _do(self, job: Job) -> Any:
        with self._queueing():
            self._jobs.add(job)
            try:
                return await self.core.scheduler.do(job)
            finally:
                self._jobs.remove(job)

    # The end

    def explain(self, error: Exception) -> tuple[int, str]:
        """The status that metrics count an error under, and what the caller is told."""
        status, message = status_of(error), str(error) or "the server is out of memory"
        if option := _LIMIT_OPTIONS.get(type(error)):
            message += f"; send a smaller input or raise {option}"
        if status == 500:
            log.error("request failed", exc_info=error, extra=fields(request_id=self.id))
            message = f"internal error; the server's log has the details under request id {self.id}"
        forget_frames(error)
        return status, message.encode(errors="backslashreplace").decode()  # a file name may hold surrogates

    def record(self, status: int, problem: str = "", **route: str) -> None:
        """In the metrics, the statistics, the trace and the log."""
        seconds, stages = time.monotonic() - self.stopwatch.started, self.stopwatch.stages
        status = self.counts_as or status
        if self._label is not None:
            metrics.count_request(self._label, status, seconds, stages, self._input_bytes)
            if self.core.report_spans:
                self.core.report_spans(self._headers, self.stopwatch, self._label, status, self.id)
        if servable := self._servable:
            servable.statistics.add_request(status == 200, seconds, stages)
            if status == 200 and not isinstance(servable, ServedModel):  # A pipeline's runs count as one of its own.
                servable.statistics.add_run(1, stages.get("transfer", 0), stages.get("compute", 0))
        if log.isEnabledFor(level := logging.INFO if problem else logging.DEBUG):
            outcome = {"request_id": self.id, "ms": round(seconds * 1000, 2)} | ({"error": problem} if problem else {})
            log.log(level, "request", extra=fields(status=status, **route, **outcome))
