"""Worker threads behind a queue. The event loop hands them jobs, and they hand back answers."""

import asyncio
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

import numpy as np

from oarlock.errors import DeadlineError
from oarlock.executor import Call, Outcome
from oarlock_service import metrics
from oarlock_service.errors import DisconnectedError
from oarlock_service.memory import Claim
from oarlock_service.protocol.tensors import Tensors
from oarlock_service.repository.model import Model
from oarlock_service.scheduling.jobs import Errand, FairQueue, Job, Runner
from oarlock_service.trace import Trace

T = TypeVar("T")

_EXPIRED = "the request's timeout passed before a worker was free"


class Scheduler:
    def __init__(self, workers: int, max_queue: int, max_loop_steps: int) -> None:
        self.queue = FairQueue(max_queue)
        self._max_loop_steps = max_loop_steps
        metrics.WORKERS.set(workers)
        for number in range(workers):
            threading.Thread(target=self._work, name=f"worker-{number}", daemon=True).start()

    async def run(self, model: Model, inputs: Tensors, trace: Trace, claim: Claim) -> Tensors:
        """InferShape, wait for a worker, compute. A request that expires or is abandoned while it waits never runs."""
        with trace.stage("infer_shape"):
            call = model.executor.prepare(inputs)
        claim.require_room(call.host_bytes)
        trace.input_bytes = trace.input_bytes or sum(tensor.nbytes for tensor in inputs.values())
        outputs: Tensors = await self._wait_for(model, inputs, call, trace)
        return outputs

    async def run_errand(self, model: Model, work: Callable[[Runner], T], trace: Trace, claim: Claim) -> T:
        """Wait in `model`'s line, as a run would, and then do `work` on the worker."""
        outcome: T = await self._wait_for(model, {}, Errand(work, claim), trace)
        return outcome

    async def _wait_for(self, model: Model, inputs: Tensors, call: Call | Errand, trace: Trace) -> Any:
        if trace.abandoned and trace.abandoned.done():
            raise DisconnectedError("the client left before its request was queued")
        loop = asyncio.get_running_loop()
        job = Job(model, inputs, call, trace, loop.create_future())
        self.queue.put(job)
        model.acquire()

        def abandon(_: object) -> None:
            self._drop(job, DisconnectedError("the client left while its request waited"))

        timer = None
        if trace.deadline is not None:
            timer = loop.call_later(trace.deadline - time.monotonic(), self._drop, job, DeadlineError(_EXPIRED))
        if trace.abandoned:
            trace.abandoned.add_done_callback(abandon)
        try:
            return await job.answer
        except asyncio.CancelledError:
            abandon(None)
            raise
        finally:
            if timer:
                timer.cancel()
            if trace.abandoned:
                trace.abandoned.remove_done_callback(abandon)

    def _drop(self, job: Job, error: Exception) -> None:
        if self.queue.withdraw(job):
            _settle(job, error)

    def _work(self) -> None:
        while True:
            self._serve(self.queue.take())

    def _serve(self, jobs: list[Job]) -> None:
        started = time.monotonic()
        with metrics.WORKERS_BUSY.track_inprogress():
            if len(jobs) == 1 or not self._run_together(jobs):
                for job in jobs:
                    self._run_alone(job)
        metrics.WORKER_SECONDS.inc(time.monotonic() - started)

    def _run_alone(self, job: Job) -> None:
        try:
            if isinstance(job.call, Errand):
                job.trace.stages["queue"] += time.monotonic() - job.queued
                outcome = job.call.work(partial(self._run_now, job, job.call.claim))
                if job.model.program is None:  # A pipeline's runs count for its members, and as one for itself.
                    stages = job.trace.stages
                    _on_loop(job, partial(job.model.statistics.add_run, 1, stages["transfer"], stages["compute"]))
                _on_loop(job, partial(_settle, job, outcome))
            else:
                started, result = self._execute([job], job.call)
                _on_loop(job, partial(_finish, [job], [result.outputs], started, result))
        except Exception as error:
            _on_loop(job, partial(_settle, job, error))

    def _run_now(self, job: Job, claim: Claim, model: Model, inputs: Tensors) -> Tensors:
        trace = job.trace
        if trace.abandoned and trace.abandoned.done():
            raise DisconnectedError("the client left before its answer")
        with trace.stage("infer_shape"):
            call = model.executor.prepare(inputs)
        claim.require_room(call.host_bytes)
        trace.input_bytes = trace.input_bytes or sum(tensor.nbytes for tensor in inputs.values())
        result = model.executor.execute(call, deadline=trace.deadline, max_loop_steps=self._max_loop_steps)
        trace.stages["transfer"] += result.transfer_seconds
        trace.stages["compute"] += result.compute_seconds
        metrics.count_run(model.name, 1, result)
        _on_loop(job, partial(model.statistics.add_run, 1, result.transfer_seconds, result.compute_seconds))
        return result.outputs

    def _run_together(self, jobs: list[Job]) -> bool:
        """False if anything goes wrong: each then runs alone, so that one request never fails another."""
        try:
            inputs = {name: np.concatenate([job.inputs[name] for job in jobs]) for name in jobs[0].inputs}
            started, result = self._execute(jobs, jobs[0].model.executor.prepare(inputs))
        except Exception:
            return False
        *cuts, rows = np.cumsum([job.rows for job in jobs])
        if any(tensor.shape[:1] != (rows,) for tensor in result.outputs.values()):
            return False
        parts = {name: np.split(tensor, cuts) for name, tensor in result.outputs.items()}
        answers = [{name: pieces[index] for name, pieces in parts.items()} for index in range(len(jobs))]
        _on_loop(jobs[0], partial(_finish, jobs, answers, started, result))
        return True

    def _execute(self, jobs: list[Job], call: Call) -> tuple[float, Outcome]:
        started = time.monotonic()
        deadline = min((job.trace.deadline for job in jobs if job.trace.deadline is not None), default=None)
        if deadline is not None and started >= deadline:
            raise DeadlineError(_EXPIRED)
        return started, jobs[0].model.executor.execute(call, deadline=deadline, max_loop_steps=self._max_loop_steps)


def _on_loop(job: Job, callback: Callable[[], None]) -> None:
    with suppress(RuntimeError):  # the loop has closed, after a forced exit
        job.answer.get_loop().call_soon_threadsafe(callback)


def _finish(jobs: list[Job], answers: list[Tensors], started: float, result: Outcome) -> None:
    for job, answer in zip(jobs, answers, strict=True):
        job.trace.stages["queue"] += started - job.queued
        job.trace.stages["transfer"] += result.transfer_seconds
        job.trace.stages["compute"] += result.compute_seconds
        _settle(job, answer)
    model, rows = jobs[0].model, max(sum(job.rows for job in jobs), 1)
    # A request that alone exceeds the batch size is counted as a full batch, so that callers cannot add entries.
    model.statistics.add_run(min(rows, model.max_batch_size or 1), result.transfer_seconds, result.compute_seconds)
    metrics.count_run(model.name, len(jobs), result)


def _settle(job: Job, outcome: object) -> None:
    job.model.release()
    if job.answer.cancelled():
        return
    if isinstance(outcome, Exception):
        job.answer.set_exception(outcome)
    else:
        job.answer.set_result(outcome)
