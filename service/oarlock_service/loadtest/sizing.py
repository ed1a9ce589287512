"""What the server's CPU time says about it, and how many replicas like it a rate of requests needs."""

import math
from collections.abc import Iterator
from typing import Any

from oarlock_service.loadtest.result import Conclusion, LoadLevel, LoadTestResult, Sizing
from oarlock_service.loadtest.text import counted, ms

UTILISATION = 0.7  # the chart's autoscaling.targetPercent
MAX_REPLICAS = 10  # the chart's autoscaling.maxReplicas
STARVED_SHARE, STARVED_CORES = 0.3, 0.1  # of the CPU that it could have used, a starved server lost more than both
FULL_SHARE = 0.85  # of its cores
# The server's budget is 2/3 of the limit. Under 1 GiB the other third is too little for the interpreter.
MEMORY_FACTOR, LEAST_MIB, STEP_MIB = 1.5, 1024, 256
COUNT_TOLERANCE = 0.2  # between the tester's count of requests and the server's


def cores_denied(level: LoadLevel, result: LoadTestResult) -> float:
    """The CPU that a starved server waited for, as far as it had cores to use it on. 0 for any other server."""
    if not (result.server_cores and level.server_cores_used and level.server_cores_awaited):
        return 0
    denied = min(level.server_cores_awaited, result.server_cores - level.server_cores_used)
    return denied if denied > max(STARVED_CORES, STARVED_SHARE * (denied + level.server_cores_used)) else 0


def _other_count(level: LoadLevel) -> str | None:
    """Why the server's metrics describe other traffic than this level's, if they do."""
    if level.server_requests is None:
        return None
    counts = f"at {level.name} the server counted {level.server_requests:,} requests, and {level.requests:,} were sent"
    # A server may count a request just after it has answered it.
    if level.server_requests + 1 < (1 - COUNT_TOLERANCE) * level.succeeded:
        return f"{counts}, so its metrics are those of one replica among several"
    if level.server_requests - 1 > (1 + COUNT_TOLERANCE) * level.requests:
        return f"{counts}, so it has other clients"
    return None


def cpu_findings(result: LoadTestResult) -> Iterator[Conclusion]:
    measured = [level for level in result.levels if level.server_cpu_seconds is not None]
    if not measured:
        return
    if reason := next(filter(None, map(_other_count, measured)), None):
        yield Conclusion(
            topic="cpu", verdict="warning", text=f"The server's CPU time is not this test's alone: {reason}."
        )
        return
    if starved := [level for level in measured if cores_denied(level, result)]:
        level = max(starved, key=lambda level: cores_denied(level, result))
        others = f" It was also short at {', '.join(each.name for each in starved if each is not level)}."
        text = (
            f"At {level.name}, the server was short of CPU: it {_cpu_use(level, result)}, and waited for "
            f"{cores_denied(level, result):.2f} more.{others if starved[1:] else ''} Other programs, the tester or "
            "a CPU limit held it back, so it can do better than these figures."
        )
        yield Conclusion(topic="cpu", verdict="warning", text=text)
    else:
        level = max(measured, key=lambda level: (not level.missed, level.throughput))
        full = result.server_cores and (level.server_cores_used or 0) >= FULL_SHARE * result.server_cores
        ending = " It has no CPU to spare, so more load would only wait." if full else ""
        yield Conclusion(
            topic="cpu", verdict="note", text=f"At {level.name}, the server {_cpu_use(level, result)}.{ending}"
        )


def _cpu_use(level: LoadLevel, result: LoadTestResult) -> str:
    assert level.server_cpu_seconds is not None
    cores = f"of its {counted(result.server_cores, 'core')}" if result.server_cores else "cores"
    workers = f" with {counted(result.server_workers, 'worker')}" if result.server_workers else ""
    cost = f"{ms(level.server_cpu_seconds * 1e3)} ms of CPU a request"
    return f"used {level.server_cores_used:.2f} {cores}{workers} ({cost})"


def with_sizing(result: LoadTestResult, target_rate: float) -> LoadTestResult:
    sizing, finding = _size(result, target_rate)
    others = [each for each in result.findings if each.topic != finding.topic]
    return result.model_copy(update={"sizing": sizing, "findings": [*others, finding]})


def _size(result: LoadTestResult, target_rate: float) -> tuple[Sizing | None, Conclusion]:
    if obstacle := _obstacle(result):
        return None, Conclusion(
            topic="replicas", verdict="warning", text=f"The replicas cannot be counted: {obstacle}."
        )
    level = max((level for level in result.levels if level.met), key=lambda level: _replica_rate(level, result))
    rate, cores = _replica_rate(level, result), _replica_cores(level, result)
    replicas = math.ceil(round(target_rate / (rate * UTILISATION), 6)) + 1
    values = _chart_values(result, replicas, cores)
    each = f" of {counted(cores, 'core')}" if cores else ""
    text = (
        f"For {target_rate:,g} requests/s, run {replicas} replicas{each}. "
        f"One answers {rate:,.1f} requests/s and is loaded to {UTILISATION:.0%} of that; one more is spare."
    )
    doubt = _doubt(level, result, cores)
    finding = Conclusion(topic="replicas", verdict="warning" if doubt else "ok", text=f"{text} {doubt}".strip())
    return Sizing(target_rate=target_rate, replica_rate=round(rate, 3), replicas=replicas, values=values), finding


def _obstacle(result: LoadTestResult) -> str | None:
    if result.server_lost or result.interrupted:
        return "the test did not run to its end"
    if not result.best_level:
        return "no level of load met the objectives"
    return next((f"{reason}. Test one replica alone" for reason in map(_other_count, result.levels) if reason), None)


def _replica_rate(level: LoadLevel, result: LoadTestResult) -> float:
    """A request's CPU time is much the same on a starved server, so it tells what the missing CPU would have added."""
    if result.on_gpu or not level.server_cores_used:
        return level.throughput
    return level.throughput * (1 + cores_denied(level, result) / level.server_cores_used)


def _replica_cores(level: LoadLevel, result: LoadTestResult) -> int | None:
    """Those of the measured server, less the ones that it had neither workers nor work for."""
    if not level.server_cores_used:
        return result.server_cores
    needed = max(math.ceil(level.server_cores_used + cores_denied(level, result)), result.server_workers or 1)
    return min(needed, result.server_cores or needed)


def _doubt(level: LoadLevel, result: LoadTestResult, cores: int | None) -> str:
    if _replica_rate(level, result) > level.throughput:
        return (
            f"That rate is worked out from its CPU time, since the server was short of CPU and gave "
            f"{level.throughput:,.1f}. Confirm it on cores of its own."
        )
    heaviest = level.load == max(each.load for each in result.levels)
    if heaviest and not (cores and (level.server_cores_used or 0) >= UTILISATION * cores):
        return "Fewer may do, since the heaviest load tried did not fill the server. Add a higher level."
    return ""


def _chart_values(result: LoadTestResult, replicas: int, cores: int | None) -> dict[str, Any]:
    resources: dict[str, dict[str, Any]] = {"requests": {"cpu": cores}} if cores else {}
    if result.memory:
        mib = max(LEAST_MIB, math.ceil(MEMORY_FACTOR * result.memory.peak_mib / STEP_MIB) * STEP_MIB)
        for kind in ("requests", "limits"):
            resources.setdefault(kind, {})["memory"] = f"{mib}Mi"
    return {
        "replicaCount": replicas,
        "autoscaling": {"minReplicas": replicas, "maxReplicas": max(MAX_REPLICAS, 2 * replicas)},
        **({"resources": resources} if resources else {}),
        **({"gpu": {"enabled": True}} if result.on_gpu else {}),
    }
