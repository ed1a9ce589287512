"""Earlier results, as `--compare` opens them."""

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from pydantic import ValidationError

from oarlock_service.loadtest.errors import LoadTestError
from oarlock_service.loadtest.result import LoadTestResult


def read_result(path: Path) -> LoadTestResult:
    try:
        result = LoadTestResult.model_validate_json(path.read_text("utf-8-sig", errors="replace"))
    except ValidationError as error:
        first = error.errors()[0]
        cause = ": ".join(filter(None, [".".join(map(str, first["loc"])), first["msg"]]))
        raise LoadTestError(f"{path} is not a result of `oarlock loadtest --json` in format 1 ({cause})") from None
    if not any("missed" in level.model_fields_set for level in result.levels):
        _mark_missed_levels(result)
    return result


def _mark_missed_levels(result: LoadTestResult) -> None:
    """Results of version 0.1.0 say only in a finding which level was the best that met the objectives."""
    said = " ".join(each.text for each in result.findings if (each.topic, each.verdict) == ("objectives", "ok"))
    best = next((each for each in result.levels if f"{each.throughput:,.1f} requests/s at {each.name}," in said), None)
    limit = re.search(r"\(limit ([0-9]+\.?[0-9]*(?:e[+-][0-9]+)?) ms\)", said)
    for level in result.levels:
        too_slow = limit and level.latency_ms and level.latency_ms.p99 > float(limit[1])
        if not best or not level.latency_ms or too_slow or level.throughput > best.throughput:
            level.missed = ["an objective was missed"]


def named_apart(results: Sequence[LoadTestResult], paths: Sequence[Path | None]) -> list[LoadTestResult]:
    """Results that share a label get their files' names too, or failing that their paths, or a number."""
    choices = [
        [result.label, *(f"{result.label} ({each})" for each in (path.stem if path else "new", path or "new", number))]
        for number, (result, path) in enumerate(zip(results, paths, strict=True), 1)
    ]
    uses = Counter(name for names in choices for name in set(names))
    return [
        result.model_copy(update={"label": next((name for name in names if uses[name] == 1), names[-1])})
        for result, names in zip(results, choices, strict=True)
    ]
