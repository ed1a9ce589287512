"""The server's own view: its memory, CPU time and stages, read from its Prometheus metrics while the load runs."""

import asyncio
import math
import re
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

import aiohttp
from prometheus_client.parser import text_string_to_metric_families

from oarlock_service.loadtest.clients.base import Client, authorization, parse_url
from oarlock_service.loadtest.clients.http import look_up, open_connections
from oarlock_service.loadtest.options import LoadTestOptions
from oarlock_service.loadtest.text import plain

RESIDENT = "process_resident_memory_bytes"
# Each is a field of Scrape. Where two metrics have one field, it is their sum.
_FIELDS = {
    RESIDENT: "resident_bytes",
    "oarlock_children_resident_bytes": "resident_bytes",
    "process_cpu_seconds_total": "cpu_seconds",
    "oarlock_children_cpu_seconds_total": "cpu_seconds",
    "oarlock_cpu_wait_seconds_total": "cpu_wait_seconds",
    "oarlock_cores": "cores",
    "oarlock_workers": "workers",
    "oarlock_requests_total": "requests",
    "process_start_time_seconds": "started",
}
_BUILD = "oarlock_build_info"
# Most of a scrape is buckets, and parsing those would hold up the load.
_WANTED = re.compile(rf"^(?:{'|'.join([*_FIELDS, _BUILD])}|\w+_seconds_(?:sum|count))[ {{].*$", re.MULTILINE)
_WHOLE_REQUEST = re.compile(r"request(_duration|_latency)?_seconds_")
_START_JITTER_SECONDS = 1  # some libraries work a process's start out afresh each time, from the boot time in seconds


@dataclass
class Scrape:
    """The metrics at one moment. What the server does not give is None."""

    at: float
    resident_bytes: float | None = None
    cpu_seconds: float | None = None
    cpu_wait_seconds: float | None = None  # that its threads were ready to run and had no core
    cores: float | None = None
    workers: float | None = None
    requests: float | None = None  # to all its models
    started: float | None = None
    device: str | None = None
    stage_seconds: dict[str, float] = field(default_factory=lambda: defaultdict(float))
    stage_counts: dict[str, float] = field(default_factory=lambda: defaultdict(float))


def parse_scrape(text: str, model: str, at: float) -> Scrape:
    """A stage is a `*_seconds` histogram of the model, as in KServe, or one value of its label `stage`."""
    scrape = Scrape(at)
    for family in text_string_to_metric_families("\n".join(_WANTED.findall(text)) + "\n"):
        for name, labels, value, *_ in family.samples:
            if not math.isfinite(value):
                continue
            if name in _FIELDS:
                setattr(scrape, _FIELDS[name], (getattr(scrape, _FIELDS[name]) or 0) + value)
            elif name == _BUILD:
                scrape.device = plain(labels.get("device", "")) or None
            elif model in (labels.get("model"), labels.get("model_name")) and not _WHOLE_REQUEST.search(name):
                metric, _, total = name.rpartition("_seconds_")
                totals = scrape.stage_seconds if total == "sum" else scrape.stage_counts
                totals[plain(labels.get("stage") or metric.removeprefix("request_"))] += value
    return scrape


@asynccontextmanager
async def open_scraper(
    client: Client, options: LoadTestOptions, clock: Callable[[], float]
) -> AsyncIterator["Scraper"]:
    async with open_connections(options) as connections:
        yield Scraper(connections, client, options, clock)


class Scraper:
    def __init__(
        self, connections: aiohttp.ClientSession, client: Client, options: LoadTestOptions, clock: Callable[[], float]
    ) -> None:
        assert options.model
        self.url = parse_url(options.metrics_url, ("http", "https")) if options.metrics_url else client.metrics_url
        self.scrapes: list[Scrape] = []  # all of one process
        self.restarted = False
        self._connections, self._model, self._clock = connections, options.model, clock
        self._headers = authorization(options) if self.url and self.url.origin() == client.url.origin() else {}
        self._opened = time.time()

    async def read(self) -> Scrape | None:
        if not self.url:
            return None
        failure, content = await look_up(self._connections, self.url, self._headers)
        try:
            return None if failure else parse_scrape(content.body.decode(), self._model, self._clock())
        except ValueError:
            return None

    async def record(self) -> Scrape | None:
        """None if the metrics cannot be read, or come from another process than at first: a new one, or a replica."""
        if not (scrape := await self.read()):
            return None
        first = self.scrapes[0] if self.scrapes else scrape
        if first.started and scrape.started and abs(scrape.started - first.started) > _START_JITTER_SECONDS:
            self.restarted |= scrape.started > self._opened - _START_JITTER_SECONDS
            return None
        self.scrapes.append(scrape)
        return scrape

    async def watch(self) -> None:
        """Often at first, so that a short test shows a trend, and then more rarely, so that a long one stays small."""
        while self.scrapes:
            await asyncio.sleep(max(0.2, self._clock() / 100))
            await self.record()
