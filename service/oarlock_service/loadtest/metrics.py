"""The server's own view: its memory and its stages, read from its Prometheus metrics while the load runs."""

import asyncio
import math
import re
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from prometheus_client.parser import text_string_to_metric_families

from oarlock_service.loadtest.client import Client, plain

RESIDENT = "process_resident_memory_bytes"
# Most of a scrape is buckets, and parsing those would hold up the load.
_WANTED = re.compile(rf"^(?:{RESIDENT}|\w+_seconds_(?:sum|count))[ {{].*$", re.MULTILINE)
_WHOLE_REQUEST = re.compile(r"request(_duration|_latency)?_seconds_")


class Reading(NamedTuple):
    at: float
    resident_bytes: float | None
    seconds: dict[str, float]  # spent in each stage so far
    counts: dict[str, float]


def parse_reading(text: str, model: str, at: float) -> Reading:
    """A stage is a `*_seconds` histogram of the model, as in KServe, or one value of its label `stage`."""
    resident: list[float] = []
    totals: dict[str, dict[str, float]] = {"sum": defaultdict(float), "count": defaultdict(float)}
    for family in text_string_to_metric_families("\n".join(_WANTED.findall(text)) + "\n"):
        for name, labels, value, *_ in family.samples:
            if not math.isfinite(value):
                continue
            if name == RESIDENT:
                resident.append(value)
            elif model in (labels.get("model"), labels.get("model_name")) and not _WHOLE_REQUEST.search(name):
                metric, _, total = name.rpartition("_seconds_")
                totals[total][plain(labels.get("stage") or metric.removeprefix("request_"))] += value
    return Reading(at, sum(resident) or None, totals["sum"], totals["count"])


class Watcher:
    def __init__(self, client: Client, model: str, clock: Callable[[], float]) -> None:
        self._client, self._model, self._clock = client, model, clock
        self.readings: list[Reading] = []

    async def read(self) -> Reading | None:
        reply = await self._client.get(self._client.metrics_url)
        with suppress(ValueError):
            if not reply.failure:
                return parse_reading(reply.body.decode(), self._model, self._clock())
        return None

    async def record(self) -> None:
        if reading := await self.read():
            self.readings.append(reading)

    async def watch(self) -> None:
        """Often at first, so that a short test shows a trend, and then more rarely, so that a long one stays small."""
        while True:
            await asyncio.sleep(max(0.2, self._clock() / 100))
            await self.record()
