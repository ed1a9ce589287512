"""The result of a test, as `--json` writes it and `--compare` reads it. Latencies are in milliseconds.

Stored results must open in every later release, so a field that is added needs a default.
"""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, NonNegativeInt

FEWEST_FOR_P99 = 100  # answers; of fewer, the p99 is merely the slowest


def level_name(loop: str, load: float) -> str:
    return f"concurrency {load:g}" if loop == "closed" else f"rate {load:g}/s"


class _Stored(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)


class Latency(_Stored):
    mean: float
    p50: float
    p90: float
    p95: float
    p99: float
    p99_9: float
    max: float


class ErrorCount(_Stored):
    cause: str
    count: int
    example: str


class LatencyBand(_Stored):
    """The latency of neighbouring requests, around one input size or one moment."""

    at: float
    count: int
    p50: float
    p99: float


class LoadLevel(_Stored):
    loop: Literal["closed", "open"]
    load: float  # requests in flight, or requests a second
    seconds: float
    requests: NonNegativeInt
    succeeded: NonNegativeInt
    throughput: float  # successes a second
    latency_ms: Latency | None  # of successes
    errors: list[ErrorCount]
    distinct_shapes: int
    tester_cpu: float  # the share of one core that the tester took
    send_delay_p99_ms: float  # how late requests left the tester
    percentile_curve: list[tuple[float, float]]
    by_size: list[LatencyBand]
    over_time: list[LatencyBand]
    missed: list[str] = []  # how it missed the objectives, if it did
    # From the server's metrics, where they give it.
    server_cpu_seconds: float | None = None  # for each request that succeeded
    server_cores_used: float | None = None  # CPU seconds a second
    server_cores_awaited: float | None = None  # threads that were ready to run and had no core, on average
    server_requests: int | None = None  # by its own count

    @property
    def met(self) -> bool:
        return bool(self.latency_ms and self.throughput > 0 and not self.missed)

    @property
    def p99(self) -> float | None:
        """None if there were too few answers to tell."""
        return self.latency_ms.p99 if self.latency_ms and self.succeeded >= FEWEST_FOR_P99 else None

    @property
    def name(self) -> str:
        return level_name(self.loop, self.load)

    @property
    def error_rate(self) -> float:
        return 1 - self.succeeded / self.requests if self.requests else 0


class NewShapes(_Stored):
    """The first request of a shape against the median of its repeats. All figures are medians over shapes."""

    shapes: int
    slower: int  # shapes whose first request took longer than their repeats
    first_ms: float
    repeat_ms: float
    ratio: float
    pairs: list[tuple[float, float]]  # repeat and first, for a few hundred shapes at most


class MemoryTrend(_Stored):
    """The server's resident memory, from the end of the warm-up to the end of the load."""

    start_mib: float
    end_mib: float
    peak_mib: float
    still_growing: bool
    over_time: list[tuple[float, float]]
    complete: bool = True  # false if the readings broke off before the load ended

    @property
    def growth_mib(self) -> float:
        return self.end_mib - self.start_mib


class StageTime(_Stored):
    name: str
    mean_ms: float
    over_time: list[tuple[float, float]]


class Verification(_Stored):
    checked: int
    differences: list[str]
    failures: list[str] = []  # of requests that were sent again, and so could not be checked


class Sizing(_Stored):
    target_rate: float
    replica_rate: float
    replicas: int
    values: dict[str, Any]  # for the Helm chart


class Conclusion(_Stored):
    topic: str
    verdict: Literal["ok", "note", "warning", "missed"]  # what is missed fails the test
    text: str


class LoadTestResult(_Stored):
    format_version: Literal[1]
    label: str
    started: str
    url: str
    server: str
    model: str
    workload: str
    encoding: Literal["binary", "json", "pictures"]
    seed: int
    new_connections: bool
    warmup_requests: int
    interrupted: bool
    levels: list[LoadLevel]
    new_shapes: NewShapes | None  # at the first level, where most shapes are new
    memory: MemoryTrend | None
    stages: list[StageTime]
    verification: Verification | None
    server_cores: int | None = None
    server_workers: int | None = None
    server_device: str | None = None
    server_lost: bool = False  # it stopped answering, or was restarted, during the last level
    sizing: Sizing | None = None
    findings: list[Conclusion] = []

    @property
    def on_gpu(self) -> bool:
        return (self.server_device or "").startswith("cuda")

    @property
    def best_level(self) -> LoadLevel | None:
        """That with the highest throughput, of those that met the objectives."""
        return max((level for level in self.levels if level.met), key=lambda level: level.throughput, default=None)

    def verdict_on(self, topic: str) -> str:
        return next((finding.verdict for finding in self.findings if finding.topic == topic), "note")

    @property
    def passed(self) -> bool:
        return not any(finding.verdict == "missed" for finding in self.findings)
