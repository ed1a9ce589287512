"""One test from start to end: check the workload, warm up, offer each level of load, verify."""

import asyncio
import itertools
import math
import random
import signal
import time
from collections.abc import Coroutine, Sequence
from datetime import UTC, datetime
from typing import Literal

from oarlock_service.loadtest import analysis, clients, objectives, workloads
from oarlock_service.loadtest.clients.base import Client
from oarlock_service.loadtest.errors import LoadTestError
from oarlock_service.loadtest.findings import findings
from oarlock_service.loadtest.load import OfferedLoad
from oarlock_service.loadtest.metrics import RESIDENT, Scrape, Scraper, open_scraper
from oarlock_service.loadtest.options import MAX_CONCURRENCY, LoadTestOptions
from oarlock_service.loadtest.result import LoadLevel, LoadTestResult, NewShapes, Verification, level_name
from oarlock_service.loadtest.terminal import showing_progress
from oarlock_service.loadtest.text import plain
from oarlock_service.loadtest.verify import Verifier
from oarlock_service.loadtest.workloads import Workload

WARM_UPS_PER_CLIENT = 3
OPEN_LOOP_WARM_UP_CLIENTS = 4
USUAL_WORKERS = 4  # of a server that does not say


async def run_test(options: LoadTestOptions) -> LoadTestResult:
    clock = _Stopwatch()
    async with clients.connect(options) as client, open_scraper(client, options, clock) as scraper:
        return await _LoadTest(options, client, scraper, clock).run()


class _Stopwatch:
    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._origin = time.perf_counter()

    def __call__(self) -> float:
        return time.perf_counter() - self._origin


class _LoadTest:
    def __init__(self, options: LoadTestOptions, client: Client, scraper: Scraper, clock: _Stopwatch) -> None:
        self._options, self._client, self._scraper, self._clock = options, client, scraper, clock
        self._verifier = Verifier(options.seed) if options.verify else None
        self._warm_ups = 0
        self._levels: list[LoadLevel] = []
        self._last_scrape: Scrape | None = None  # before or after a level; None if that one failed
        self._server_lost = False
        self._new_shapes: NewShapes | None = None
        self._verification: Verification | None = None

    async def run(self) -> LoadTestResult:
        options, scraper, started = self._options, self._scraper, datetime.now(UTC)
        assert options.model
        server = await self._client.server_info()
        workload = await self._workload(server.binary)
        at_rest = await scraper.read() or Scrape(0)
        if options.max_memory_growth and not at_rest.resident_bytes:
            where = f"at {scraper.url}" if scraper.url else "in the server's metrics"
            raise LoadTestError(f"--max-memory-growth needs {RESIDENT} {where}; see --metrics-url")
        workers = int(at_rest.workers or 0) or None

        interrupted = await _until_interrupted(self._measure(workload, _levels(options, workers)))
        if interrupted and scraper.scrapes:
            await _until_interrupted(self._scrape())
        result = LoadTestResult(
            format_version=1,
            label=plain(options.label or server.name or self._client.url.authority),
            started=started.isoformat(timespec="seconds"),
            url=str(self._client.url),
            server=plain(f"{server.name} {server.version}"),
            model=options.model,
            workload=plain(workload.description),
            encoding="pictures" if workload.pictures else "binary" if server.binary else "json",
            seed=options.seed,
            new_connections=options.new_connections,
            warmup_requests=self._warm_ups,
            interrupted=interrupted,
            levels=self._levels,
            new_shapes=self._new_shapes,
            memory=analysis.memory(scraper.scrapes, complete=bool(self._last_scrape) and not self._server_lost),
            stages=analysis.stages(scraper.scrapes),
            verification=self._verification,
            server_cores=int(at_rest.cores or 0) or None,
            server_workers=workers,
            server_device=at_rest.device,
            server_lost=self._server_lost,
        )
        result.findings = findings(result, options)
        return result

    async def _workload(self, binary: bool) -> Workload:
        options = self._options
        if options.pictures or options.drawn_pictures:
            return workloads.from_pictures(options.pictures, options.seed)
        inputs = await self._client.model_inputs()
        if options.shapes_file:
            return workloads.from_file(options.shapes_file, inputs, binary, options.seed)
        return workloads.from_ranges(options.shape or [], inputs, binary, options.seed)

    async def _measure(self, workload: Workload, loads: Sequence[float]) -> None:
        await self._warm_up(workload, OPEN_LOOP_WARM_UP_CLIENTS if self._options.rate else int(max(loads)))
        self._clock.reset()
        await self._scrape()
        watching = asyncio.create_task(self._scraper.watch())
        try:
            for load in loads:
                await self._offer(workload, load)
                await self._close_level(self._levels[-1])
                if self._server_lost:
                    return
        finally:
            watching.cancel()
        if self._verifier:
            self._verification = await self._verifier.verify(self._client)

    async def _scrape(self) -> None:
        self._last_scrape = None  # and stays so if this is interrupted
        self._last_scrape = await self._scraper.record()

    async def _warm_up(self, workload: Workload, clients: int) -> None:
        """The largest request from as many clients as will come, so that later growth is not the load's own size."""
        count = WARM_UPS_PER_CLIENT * clients if self._options.warmup is None else self._options.warmup
        if not count:
            return
        load = OfferedLoad(self._client, itertools.cycle(workload.largest), self._clock, count)
        try:
            async with showing_progress("warm-up", load):
                await load.closed_loop(clients)
        finally:
            self._warm_ups = len(load.samples)
        # A server that is failing or overloaded is what a test is there to measure. One that refuses or is gone is not.
        failures = load.samples.examples.values()
        if load.samples.failures.total() == count and all(each.kind != "server error" for each in failures):
            raise LoadTestError(f"every warm-up request failed, so no load was sent: {next(iter(failures))}")

    async def _offer(self, workload: Workload, amount: float) -> None:
        options = self._options
        loop: Literal["closed", "open"] = "open" if options.rate else "closed"
        count = None if options.duration else options.requests or workload.default_count
        on_answer = self._verifier.offer if self._verifier else None
        load = OfferedLoad(self._client, workload.queries, self._clock, count, options.duration or math.inf, on_answer)
        arrivals = random.Random(options.seed)
        try:
            async with showing_progress(level_name(loop, amount), load):
                await (load.open_loop(amount, arrivals) if options.rate else load.closed_loop(int(amount)))
        finally:  # an interrupted level counts as far as it came
            if load.samples:
                self._levels.append(level := analysis.level(load.samples, loop, amount, load.seconds, load.cpu_seconds))
                level.missed = list(objectives.misses(level, options))
                if len(self._levels) == 1:
                    warm = [hash(query.shapes) for query in workload.largest[: self._warm_ups]]
                    self._new_shapes = analysis.new_shapes(load.samples, warm)

    async def _close_level(self, level: LoadLevel) -> None:
        """Take the server's side of it from the metrics, and see whether the server has survived it."""
        before = self._last_scrape
        await self._scrape()
        if before and self._last_scrape:
            analysis.add_server_use(level, before, self._last_scrape)
        if self._scraper.restarted or (level.errors and not await self._server_answers()):
            self._server_lost = True
            level.missed.append("the server was lost")

    async def _server_answers(self) -> bool:
        try:
            await self._client.server_info()
        except LoadTestError:
            return False
        # A gateway answers for a server that has gone, but has none of its metrics to give.
        return bool(self._last_scrape or not self._scraper.scrapes or await self._scraper.read())


def _levels(options: LoadTestOptions, workers: int | None) -> Sequence[float]:
    """To count replicas the server must be filled, which one client seldom does."""
    if given := options.rate or options.concurrency:
        return given
    filling = min(workers or USUAL_WORKERS, MAX_CONCURRENCY // 2)
    return sorted({1, filling, 2 * filling}) if options.target_rate else [1]


async def _until_interrupted(work: Coroutine[None, None, None]) -> bool:
    """Whether Ctrl-C, or the SIGTERM of a CI job's time limit, cut the work short."""
    loop, task = asyncio.get_running_loop(), asyncio.create_task(work)
    for number in (signal.SIGINT, signal.SIGTERM):
        loop.add_signal_handler(number, task.cancel)
    await asyncio.wait([task])
    if not task.cancelled():
        task.result()
    return task.cancelled()
