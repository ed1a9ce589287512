"""Worker threads behind one queue. The event loop hands them jobs, and no job ever waits for another."""

import asyncio
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from functools import partial
from typing import Any, cast

import numpy as np

from oarlock.model import POOL, Call, Cancellation, Outcome
from oarlock_service.core import metrics
from oarlock_service.core.jobs import FairQueue, HostWork, Job, ModelRun, ModelRuns, Tensors
from oarlock_service.core.servable import ServedModel
from oarlock_service.errors import forget_frames


class Scheduler:
    def __init__(self, workers: int, max_loop_steps: int) -> None:
        self.queue = FairQueue()
        self._max_loop_steps = max_loop_steps
        for number in range(workers):
            threading.Thread(target=self._work, name=f"worker-{number}", daemon=True).start()

    async def do(self, job: Job) -> Any:
        """If cancelled, this returns only once no worker has the job, so that its memory stays counted until then."""
        self.queue.put(job)
        try:
            return await asyncio.shield(job.answer)
        except asyncio.CancelledError:
            job.cancellation.cancel()
            if not self.queue.withdraw(job):
                while not job.answer.done():
                    with suppress(asyncio.CancelledError):
                        await asyncio.wait([job.answer])
                if error := job.answer.exception():
                    forget_frames(error)
            raise

    def _work(self) -> None:
        while self._serve(self.queue.take()):
            pass

    def _serve(self, jobs: list[Job]) -> bool:
        started = time.monotonic()
        with metrics.WORKERS_BUSY.track_inprogress():
            if len(jobs) < 2 or not self._run_together(cast(list[ModelRun], jobs)):
                for job in jobs:
                    self._do_alone(job)
        metrics.WORKER_SECONDS.inc(time.monotonic() - started)
        return bool(jobs)

    def _do_alone(self, job: Job) -> None:
        try:
            if isinstance(job, HostWork):
                with job.stopwatch.stage(job.stage):
                    answer = job.function()
            elif isinstance(job, ModelRuns):
                answer = self._execute_all(job)
            else:
                assert isinstance(job, ModelRun)
                answer = self._execute([job], job.call, job.cancellation).outputs
        except Exception as error:
            _on_loop(job, partial(job.answer.set_exception, error))
        else:
            _on_loop(job, partial(job.answer.set_result, answer))

    def _run_together(self, runs: list[ModelRun]) -> bool:
        """False if anything goes wrong: each then runs alone, so that one request never fails another."""
        first = runs[0]
        try:
            with POOL.reserve(sum(tensor.nbytes for run in runs for tensor in run.inputs.values())):
                inputs = {name: np.concatenate([run.inputs[name] for run in runs]) for name in first.inputs}
                outputs = self._execute(runs, first.servable.model.prepare(inputs), Cancellation()).outputs
            *cuts, rows = np.cumsum([run.rows for run in runs])
            if any(tensor.shape[:1] != (rows,) for tensor in outputs.values()):
                return False
            # Copies, or one slow reader would keep the whole batch in memory.
            parts = {name: [part.copy() for part in np.split(tensor, cuts)] for name, tensor in outputs.items()}
        except Exception:
            return False
        for index, run in enumerate(runs):
            answer: Tensors = {name: pieces[index] for name, pieces in parts.items()}
            _on_loop(run, partial(run.answer.set_result, answer))
        return True

    def _execute(self, runs: list[ModelRun], call: Call, cancellation: Cancellation) -> Outcome:
        served, rows = runs[0].servable, sum(run.rows for run in runs)

        def reserve(nbytes: int) -> None:
            for run in runs:
                run.reserve(nbytes * run.rows // rows if rows else nbytes)

        started = time.monotonic()
        with ExitStack() as stages:
            for run in runs:
                stages.enter_context(run.stopwatch.stage("compute"))
            reserve(call.output_bytes)
            outcome = served.model.execute(call, None, self._max_loop_steps, cancellation=cancellation, reserve=reserve)
        # A request that alone exceeds the batch size is counted as a full batch, so that callers cannot add entries.
        _count(runs, served, started, outcome, min(rows, served.max_batch_size) or 1)
        return outcome

    def _execute_all(self, job: ModelRuns) -> list[Tensors]:
        served, started = job.servable, time.monotonic()
        with job.stopwatch.stage("compute"):
            job.reserve(sum(call.output_bytes for call in job.calls))
            outcomes = served.model.execute_all(
                job.calls, None, self._max_loop_steps, cancellation=job.cancellation, reserve=job.reserve
            )
        for outcome in outcomes:
            _count([job], served, started, outcome, rows=1)
        return [outcome.outputs for outcome in outcomes]


def _count(jobs: Sequence[Job], served: ServedModel, started: float, outcome: Outcome, rows: int) -> None:
    seconds = outcome.transfer_seconds, outcome.compute_seconds
    for job in jobs:
        job.stopwatch.add_run(served.name, started, *seconds)
    _on_loop(jobs[0], partial(served.statistics.add_run, rows, *seconds))
    metrics.count_run(served.name, len(jobs), outcome)


def _on_loop(job: Job, callback: Callable[[], None]) -> None:
    with suppress(RuntimeError):  # the loop has closed, after a forced exit
        job.answer.get_loop().call_soon_threadsafe(callback)
