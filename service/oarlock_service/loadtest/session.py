"""One test from start to end: check the workload, warm up, offer each level of load, verify."""

import asyncio
import itertools
import math
import random
import signal
import time
from collections.abc import Coroutine
from datetime import UTC, datetime
from typing import Literal

from oarlock_service.loadtest import analysis, workloads
from oarlock_service.loadtest.client import Client, Reply, explain, plain
from oarlock_service.loadtest.errors import LoadTestError
from oarlock_service.loadtest.findings import findings
from oarlock_service.loadtest.load import Load
from oarlock_service.loadtest.metrics import RESIDENT, Watcher
from oarlock_service.loadtest.plan import Plan
from oarlock_service.loadtest.result import Level, NewShapes, Result, Verification, level_name
from oarlock_service.loadtest.terminal import showing_progress
from oarlock_service.loadtest.verify import Verifier
from oarlock_service.loadtest.workloads import Workload

WARM_UPS_PER_CLIENT = 3
OPEN_LOOP_WARM_UP_CLIENTS = 4


async def run_test(plan: Plan) -> Result:
    async with Client(plan) as client:
        return await _Session(plan, client).run()


class _Session:
    def __init__(self, plan: Plan, client: Client) -> None:
        assert plan.model
        self._plan, self._model, self._client = plan, plan.model, client
        self._origin = time.perf_counter()
        self._watcher = Watcher(client, plan.model, self._clock)
        self._verifier = Verifier(plan.seed) if plan.verify else None
        self._warm_ups = 0
        self._levels: list[Level] = []
        self._new_shapes: NewShapes | None = None
        self._verification: Verification | None = None

    async def run(self) -> Result:
        plan, started = self._plan, datetime.now(UTC)
        server = await self._client.server_info()
        binary = "binary_tensor_data" in server.extensions if plan.encoding == "auto" else plan.encoding == "binary"
        workload = await self._workload(binary)
        if plan.max_memory_growth and not ((reading := await self._watcher.read()) and reading.resident_bytes):
            raise LoadTestError(
                f"--max-memory-growth needs {RESIDENT} at {self._client.metrics_url}; see --metrics-url"
            )

        interrupted = await _until_interrupted(self._measure(workload))
        if interrupted and self._watcher.readings:
            await _until_interrupted(self._watcher.record())
        result = Result(
            format_version=1,
            label=plain(plan.label or server.name or self._client.url.authority),
            started=started.isoformat(timespec="seconds"),
            url=str(self._client.url),
            server=plain(f"{server.name} {server.version}"),
            model=self._model,
            workload=plain(workload.description),
            encoding="pictures" if workload.pictures else "binary" if binary else "json",
            seed=plan.seed,
            new_connections=plan.new_connections,
            warmup_requests=self._warm_ups,
            interrupted=interrupted,
            levels=self._levels,
            new_shapes=self._new_shapes,
            memory=analysis.memory(self._watcher.readings),
            stages=analysis.stages(self._watcher.readings),
            verification=self._verification,
        )
        result.findings = findings(result, plan)
        return result

    def _clock(self) -> float:
        return time.perf_counter() - self._origin

    async def _workload(self, binary: bool) -> Workload:
        plan = self._plan
        if plan.pictures:
            return workloads.from_pictures(plan.pictures, plan.seed)
        inputs = await self._client.model_inputs()
        if plan.shapes_file:
            return workloads.from_file(plan.shapes_file, inputs, binary, plan.seed)
        return workloads.from_ranges(plan.shape or [], inputs, binary, plan.seed)

    async def _measure(self, workload: Workload) -> None:
        await self._warm_up(workload)
        self._origin = time.perf_counter()
        await self._watcher.record()
        watching = asyncio.create_task(self._watcher.watch() if self._watcher.readings else asyncio.sleep(0))
        try:
            for level in self._plan.levels:
                await self._offer(workload, level)
        finally:
            watching.cancel()
        await self._watcher.record()
        if self._verifier:
            self._verification = await self._verifier.verify(self._client)

    async def _warm_up(self, workload: Workload) -> None:
        """The largest request from as many clients as will come, so that later growth is not the load's own size."""
        plan = self._plan
        clients = OPEN_LOOP_WARM_UP_CLIENTS if plan.rate else int(max(plan.levels))
        count = WARM_UPS_PER_CLIENT * clients if plan.warmup is None else plan.warmup
        if not count:
            return
        load = Load(self._client, itertools.repeat(workload.largest), self._clock, count)
        try:
            async with showing_progress("warm-up", load):
                await load.closed_loop(clients)
        finally:
            self._warm_ups = len(load.samples)
        # A server that is failing or overloaded is what a test is there to measure. One that refuses or is gone is not.
        refusals = [cause for cause in load.samples.failures if not cause.startswith(("HTTP 5", "HTTP 429"))]
        if sum(load.samples.failures[cause] for cause in refusals) == count:
            cause = refusals[0]
            refusal = Reply(cause, load.samples.examples[cause].encode())
            raise LoadTestError(f"every warm-up request failed, so no load was sent: {explain(refusal)}")

    async def _offer(self, workload: Workload, level: float) -> None:
        plan = self._plan
        loop: Literal["closed", "open"] = "open" if plan.rate else "closed"
        count = None if plan.duration else plan.requests or workload.default_count
        on_answer = self._verifier.offer if self._verifier else None
        load = Load(self._client, workload.requests, self._clock, count, plan.duration or math.inf, on_answer)
        try:
            async with showing_progress(level_name(loop, level), load):
                await (load.open_loop(level, random.Random(plan.seed)) if plan.rate else load.closed_loop(int(level)))
        finally:  # an interrupted level counts as far as it came
            if load.samples:
                self._levels.append(analysis.level(load.samples, loop, level, load.seconds, load.cpu_seconds))
                if len(self._levels) == 1:
                    warm = [hash(workload.largest.shapes)] if self._warm_ups else []
                    self._new_shapes = analysis.new_shapes(load.samples, warm)


async def _until_interrupted(work: Coroutine[None, None, None]) -> bool:
    """Whether Ctrl-C, or the SIGTERM of a CI job's time limit, cut the work short."""
    loop, task = asyncio.get_running_loop(), asyncio.create_task(work)
    for number in (signal.SIGINT, signal.SIGTERM):
        loop.add_signal_handler(number, task.cancel)
    await asyncio.wait([task])
    if not task.cancelled():
        task.result()
    return task.cancelled()
