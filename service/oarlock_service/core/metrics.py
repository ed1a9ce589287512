"""Prometheus metrics. docs/metrics.md lists them. No label takes its value from a caller."""

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import lru_cache, partial
from importlib.metadata import version
from typing import Any, TypeVar, get_args

import psutil
from prometheus_client import REGISTRY, Counter, Gauge, Histogram, disable_created_metrics
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, InfoMetricFamily, Metric
from prometheus_client.registry import Collector, CollectorRegistry

from oarlock.model import POOL, Backend, Outcome
from oarlock_service.core.budget import Budget
from oarlock_service.core.repository import Repository, State
from oarlock_service.sizes import KIB, MIB

_SECONDS = [*(float(f"{step}e{power}") for power in range(-4, 1) for step in (1, 2.5, 5)), 10, 30, 60]
_SIZE_CLASSES = {"64KiB": 64 * KIB, "1MiB": MIB, "4MiB": 4 * MIB, "16MiB": 16 * MIB}

# Only a server adds these to the default registry, which in a program that uses a Predictor is that program's.
_OWN = CollectorRegistry()
_own_counter = partial(Counter, registry=_OWN)
_own_gauge = partial(Gauge, registry=_OWN)
_own_histogram = partial(Histogram, registry=_OWN)

REQUESTS = _own_counter("oarlock_requests", "Inference requests, by HTTP status.", ["model", "status"])
REQUEST_SECONDS = _own_histogram(
    "oarlock_request_seconds",
    "Successful requests, from their headers to their reply, by the size class of their input tensors.",
    ["model", "size"],
    buckets=_SECONDS,
)
STAGE_SECONDS = _own_histogram(
    "oarlock_stage_seconds", "Each stage of successful requests.", ["model", "stage"], buckets=_SECONDS
)
IN_FLIGHT = _own_gauge("oarlock_requests_in_flight", "Inference requests between their headers and their reply.")
BATCH_SIZE = _own_histogram("oarlock_batch_size", "Requests in one run.", ["model"], buckets=[1, 2, 4, 8, 16, 32, 64])
WORKERS = _own_gauge("oarlock_workers", "Worker threads.")
WORKERS_BUSY = _own_gauge("oarlock_workers_busy", "Workers that are running a model or host work.")
WORKER_SECONDS = _own_counter("oarlock_worker_busy_seconds", "Time that workers have spent on models and host work.")
TRANSFERRED_BYTES = _own_counter("oarlock_transferred_bytes", "Bytes copied between host and device.", ["model"])
OUT_OF_RANGE = _own_counter("oarlock_engine_fallbacks", "Requests outside the engine's range, run natively.", ["model"])
DEVICE_SECONDS = _own_counter("oarlock_device_seconds", "GPU time, from CUDA events.", ["model"])
CHILDREN: set[int] = set()
"""The ids of the child processes that live now."""


M = TypeVar("M", Counter, Histogram)


@lru_cache(4096)
def _series(metric: M, *labels: object) -> M:
    """`labels` itself checks, converts and locks on every call."""
    return metric.labels(*labels)


def count_request(model: str, status: int, seconds: float, stages: Mapping[str, float], input_bytes: int) -> None:
    _series(REQUESTS, model, status).inc()
    if status == 200:
        size = next((name for name, limit in _SIZE_CLASSES.items() if input_bytes <= limit), "larger")
        _series(REQUEST_SECONDS, model, size).observe(seconds)
        for stage, spent in stages.items():
            _series(STAGE_SECONDS, model, stage).observe(spent)


def count_run(model: str, requests: int, result: Outcome) -> None:
    _series(BATCH_SIZE, model).observe(requests)
    _series(TRANSFERRED_BYTES, model).inc(result.transferred_bytes)
    _series(OUT_OF_RANGE, model).inc(requests * result.out_of_range)
    _series(DEVICE_SECONDS, model).inc(result.device_seconds)


class StateCollector(Collector):
    """What is read at the moment of a scrape."""

    def __init__(
        self, repository: Repository, queue_depth: Callable[[str], int], budget: Budget, backend: Backend
    ) -> None:
        self._repository, self._queue_depth, self._budget = repository, queue_depth, budget
        self._build = {"version": version("oarlock"), "device": backend.name}
        disable_created_metrics()  # type: ignore[no-untyped-call]
        REGISTRY.register(_OWN)
        REGISTRY.register(self)

    def collect(self) -> Iterator[Metric]:
        pool, rows = POOL.stats(), list(self._repository.index())
        requests = pool.reserved_host_bytes - pool.lasting_host_bytes
        yield InfoMetricFamily("oarlock_build", "The server's version and device.", self._build)
        for name, text, value in [
            ("memory_limit_bytes", "The budget of host memory.", self._budget.limit),
            ("request_bytes", "Host memory held by requests: bodies, pictures, outputs and renderers.", requests),
            ("pinned_bytes", "Page-locked host memory of transfer scopes.", pool.pinned_bytes),
        ]:
            yield _gauge(name, text, "", {(): value})
        yield CounterMetricFamily("oarlock_scope_allocations", "Buffers that the pool has allocated.", pool.allocations)
        yield from _children()
        yield _gauge("scopes", "Scopes in the pool.", "state", {("leased",): pool.leased, ("idle",): pool.idle})
        arenas = {("host",): pool.host_bytes, ("device",): pool.device_bytes}
        yield _gauge("arena_bytes", "Memory of all scopes' arenas.", "memory", arenas)
        weights = {("host",): pool.lasting_host_bytes, ("device",): pool.reserved_device_bytes}
        yield _gauge("weight_bytes", "Memory of the loaded models.", "memory", weights)
        depths = {(row.name,): self._queue_depth(row.name) for row in rows}
        yield _gauge("queue_depth", "Requests that wait for a worker.", "model", depths)
        states = {(row.name, row.version, s.lower()): s == row.state for row in rows for s in get_args(State)}
        yield _gauge("model_state", "1 for the state that a version is in.", "model version state", states)
        failed = {(row.name, row.version): row.failed for row in rows}
        yield _gauge("model_load_failed", "1 if a version's files failed to load.", "model version", failed)
        times = {(model.name, model.version): model.load_seconds for model in self._repository.servables()}
        yield _gauge("model_load_seconds", "Time taken to load and warm a version.", "model version", times)


def _children() -> Iterator[Metric]:
    resident, seconds = 0, sum(os.times()[2:4])  # of those that have ended
    for pid in list(CHILDREN):
        with suppress(psutil.Error, OSError):
            child = psutil.Process(pid)
            resident, seconds = resident + child.memory_info().rss, seconds + sum(child.cpu_times()[:2])
    yield _gauge("children_resident_bytes", "Resident memory of the processes that read files.", "", {(): resident})
    yield CounterMetricFamily("oarlock_children_cpu_seconds", "CPU time of child processes, ended or not.", seconds)


def _gauge(name: str, text: str, labels: str, values: Mapping[Any, float]) -> Metric:
    family = GaugeMetricFamily(f"oarlock_{name}", text, labels=labels.split())
    for label_values, value in values.items():
        family.add_metric(label_values, value)
    return family
