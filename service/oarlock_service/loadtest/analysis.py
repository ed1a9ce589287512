"""From samples and scrapes to the figures of a result."""

import itertools
import math
from collections.abc import Collection, Iterator, Sequence
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from oarlock_service.loadtest.metrics import Scrape
from oarlock_service.loadtest.result import (
    ErrorCount,
    Latency,
    LatencyBand,
    LoadLevel,
    MemoryTrend,
    NewShapes,
    StageTime,
)
from oarlock_service.loadtest.samples import Samples
from oarlock_service.loadtest.workloads import RECENT
from oarlock_service.sizes import MIB

Array = NDArray[Any]
ENOUGH_PAIRS, MAX_PAIRS = 10, 400
NEAREST_REPEATS = 3  # later ones would bring in the drift of the machine's speed


def percentiles(values: Array, ranks: Sequence[float]) -> list[float]:
    """By nearest rank: each is a value that was measured."""
    # Without the rounding, 99.9% of 1,000 would be a hair over 999.
    positions = np.ceil(np.round(np.multiply(ranks, len(values) / 100), 6)).astype(int) - 1
    return [round(float(value), 3) for value in np.sort(values)[positions.clip(0)]]


def latencies_ms(rows: Array) -> Array:
    return np.asarray((rows["done"] - rows["due"]) * 1e3)


def level(
    samples: Samples, loop: Literal["closed", "open"], load: float, seconds: float, cpu_seconds: float
) -> LoadLevel:
    rows = samples.rows()
    good = rows[rows["ok"]]
    times = latencies_ms(good)
    return LoadLevel(
        loop=loop,
        load=load,
        seconds=seconds,
        requests=len(rows),
        succeeded=len(good),
        throughput=len(good) / seconds,
        latency_ms=_latency(times) if len(good) else None,
        errors=[
            ErrorCount(cause=cause, count=count, example=samples.examples[cause].message)
            for cause, count in samples.failures.most_common()
        ],
        distinct_shapes=len(np.unique(rows["shape"])),
        tester_cpu=cpu_seconds / seconds,
        send_delay_p99_ms=percentiles((rows["sent"] - rows["due"]) * 1e3, [99])[0],
        percentile_curve=_curve(times) if len(good) else [],
        by_size=_bands(good["size"], times, most=12),
        over_time=_bands(good["due"], times, most=120),
    )


def add_server_use(level: LoadLevel, before: Scrape, after: Scrape) -> None:
    """From the server's metrics just before the level and just after it."""
    if after.requests is not None:  # this counter has no series before its first request
        level.server_requests = round(after.requests - (before.requests or 0))
    if before.cpu_seconds is not None and after.cpu_seconds is not None and after.cpu_seconds >= before.cpu_seconds:
        used = after.cpu_seconds - before.cpu_seconds
        level.server_cores_used = round(used / level.seconds, 4)
        level.server_cpu_seconds = round(used / level.succeeded, 7) if level.succeeded else None
    if before.cpu_wait_seconds is not None and after.cpu_wait_seconds is not None:
        level.server_cores_awaited = round(max(0, after.cpu_wait_seconds - before.cpu_wait_seconds) / level.seconds, 4)


def _latency(times: Array) -> Latency:
    p50, p90, p95, p99, p99_9, most = percentiles(times, [50, 90, 95, 99, 99.9, 100])
    return Latency(mean=round(times.mean(), 3), p50=p50, p90=p90, p95=p95, p99=p99, p99_9=p99_9, max=most)


def _curve(times: Array) -> list[tuple[float, float]]:
    """Evenly spaced in nines, as far as the number of requests can tell."""
    ranks = (100 - np.geomspace(100, 100 / len(times), 60)).round(6).tolist()
    return list(zip(ranks, percentiles(times, ranks), strict=True))


def _bands(keys: Array, times: Array, most: int) -> list[LatencyBand]:
    """Cut into groups of about as many requests each. Equal keys stay together."""
    if not len(keys):
        return []
    edges = np.quantile(keys, np.linspace(0, 1, min(most, math.ceil(len(keys) / 8)) + 1)[1:], method="inverted_cdf")
    bands = []
    for members in _groups(np.searchsorted(edges, keys)):
        p50, p99 = percentiles(times[members], [50, 99])
        bands.append(LatencyBand(at=round(float(np.median(keys[members])), 3), count=len(members), p50=p50, p99=p99))
    return bands


def _groups(keys: Array) -> Iterator[Array]:
    """The positions of each key that stands there, in rising order."""
    order = keys.argsort(kind="stable")
    starts = np.flatnonzero(keys[order][1:] != keys[order][:-1]) + 1
    return (order[start:stop] for start, stop in itertools.pairwise(np.r_[0, starts, len(keys)]))


def _first_and_repeats(rows: Array, warm: Collection[int], longest_gap: float) -> list[tuple[float, float]]:
    """For each new shape, the median time of its repeats and the time of its first request."""
    times = (rows["done"] - rows["sent"]) * 1e3
    pairs = []
    for members in _groups(rows["shape"]):
        first, later = members[0], members[1:]
        if len(later) and rows["ok"][first] and rows["shape"][first] not in warm:
            # A repeat that was sent before the first had its answer may have waited for the same work.
            usable = rows["ok"][later] & (rows["sent"][later] >= rows["done"][first])
            if len(repeats := later[usable & (np.diff(members) <= longest_gap)][:NEAREST_REPEATS]):
                pairs.append((np.median(times[repeats]), times[first]))
    return pairs


def new_shapes(samples: Samples, warm: Collection[int]) -> NewShapes | None:
    """`warm` holds the shapes that the server has seen before these samples."""
    rows = samples.rows()
    # After many other shapes a server may have dropped one from its cache, and then a late repeat is as good as new.
    pairs = _first_and_repeats(rows, warm, longest_gap=RECENT)
    if len(pairs) < ENOUGH_PAIRS:
        pairs = _first_and_repeats(rows, warm, longest_gap=math.inf)
    if not pairs:
        return None
    repeat_ms, first_ms = np.transpose(pairs)
    return NewShapes(
        shapes=len(pairs),
        slower=int(np.count_nonzero(first_ms > repeat_ms)),
        first_ms=round(np.median(first_ms), 3),
        repeat_ms=round(np.median(repeat_ms), 3),
        ratio=round(np.median(first_ms / repeat_ms), 3),
        pairs=np.round(pairs[:MAX_PAIRS], 3).tolist(),  # in the order of their hashes, so a fair sample
    )


def memory(scrapes: Sequence[Scrape], complete: bool = True) -> MemoryTrend | None:
    curve = [(round(each.at, 3), round(each.resident_bytes / MIB, 2)) for each in scrapes if each.resident_bytes]
    if len(curve) < 2:
        return None
    seconds, mib = np.transpose(curve)
    # Requests in flight come and go. What stays shows in the floor: the least that is held from each moment on.
    floor = np.minimum.accumulate(mib[::-1])[::-1]
    growth, late_growth = mib[-1] - mib[0], mib[-1] - np.interp(np.quantile(seconds[[0, -1]], 2 / 3), seconds, floor)
    return MemoryTrend(
        start_mib=mib[0],
        end_mib=mib[-1],
        peak_mib=mib.max(),
        still_growing=bool(0 < growth < 8 * late_growth),  # a steady leak adds a third of its total in the last third
        over_time=curve,
        complete=complete,
    )


def stages(scrapes: Sequence[Scrape]) -> list[StageTime]:
    found = []
    for name in scrapes[-1].stage_counts if scrapes else ():
        if (mean := _mean_ms(name, scrapes[0], scrapes[-1])) is not None:
            steps = ((after.at, _mean_ms(name, before, after)) for before, after in itertools.pairwise(scrapes))
            curve = [(round(at, 3), ms) for at, ms in steps if ms is not None]
            found.append(StageTime(name=name, mean_ms=mean, over_time=curve))
    return found


def _mean_ms(stage: str, before: Scrape, after: Scrape) -> float | None:
    count = after.stage_counts.get(stage, 0) - before.stage_counts.get(stage, 0)
    seconds = after.stage_seconds.get(stage, 0) - before.stage_seconds.get(stage, 0)
    return round(seconds / count * 1e3, 4) if count > 0 else None
