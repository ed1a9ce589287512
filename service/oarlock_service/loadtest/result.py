"""The result of a test, as `--json` writes it and `--compare` reads it. Latencies are in milliseconds."""

from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ConfigDict, NonNegativeInt, ValidationError

from oarlock_service.loadtest.errors import LoadTestError


def level_name(loop: str, load: float) -> str:
    return f"concurrency {load:g}" if loop == "closed" else f"rate {load:g}/s"


class _Record(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)


class Latency(_Record):
    mean: float
    p50: float
    p90: float
    p95: float
    p99: float
    p99_9: float
    max: float


class Failure(_Record):
    cause: str
    count: int
    example: str


class Band(_Record):
    """The latency of neighbouring requests, around one input size or one moment."""

    at: float
    count: int
    p50: float
    p99: float


class Level(_Record):
    loop: Literal["closed", "open"]
    load: float  # requests in flight, or requests a second
    seconds: float
    requests: NonNegativeInt
    succeeded: NonNegativeInt
    throughput: float  # successes a second
    latency_ms: Latency | None  # of successes
    errors: list[Failure]
    distinct_shapes: int
    tester_cpu: float  # the share of one core that the tester took
    send_delay_p99_ms: float  # how late requests left the tester
    percentile_curve: list[tuple[float, float]]
    by_size: list[Band]
    over_time: list[Band]

    @property
    def name(self) -> str:
        return level_name(self.loop, self.load)

    @property
    def error_rate(self) -> float:
        return 1 - self.succeeded / self.requests if self.requests else 0


class NewShapes(_Record):
    """The first request of a shape against the median of its repeats. All figures are medians over shapes."""

    shapes: int
    slower: int  # shapes whose first request took longer than their repeats
    first_ms: float
    repeat_ms: float
    ratio: float
    pairs: list[tuple[float, float]]  # repeat and first, for a few hundred shapes at most


class Memory(_Record):
    """The server's resident memory, from the end of the warm-up to the end of the load."""

    start_mib: float
    end_mib: float
    peak_mib: float
    still_growing: bool
    over_time: list[tuple[float, float]]

    @property
    def growth_mib(self) -> float:
        return self.end_mib - self.start_mib


class Stage(_Record):
    name: str
    mean_ms: float
    over_time: list[tuple[float, float]]


class Verification(_Record):
    checked: int
    differences: list[str]


class Finding(_Record):
    topic: str
    verdict: Literal["ok", "note", "warning", "missed"]  # only an objective can be missed
    text: str


class Result(_Record):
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
    levels: list[Level]
    new_shapes: NewShapes | None  # at the first level, where most shapes are new
    memory: Memory | None
    stages: list[Stage]
    verification: Verification | None
    findings: list[Finding] = []

    @property
    def passed(self) -> bool:
        return not any(finding.verdict == "missed" for finding in self.findings)


def read_result(path: Path) -> Result:
    try:
        return Result.model_validate_json(path.read_text("utf-8-sig", errors="replace"))
    except ValidationError as error:
        first = error.errors()[0]
        cause = ": ".join(filter(None, [".".join(map(str, first["loc"])), first["msg"]]))
        raise LoadTestError(f"{path} is not a result of `oarlock loadtest --json` in format 1 ({cause})") from None
