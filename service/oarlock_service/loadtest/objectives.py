"""Whether a test met the limits that the user set."""

from collections.abc import Iterator

from oarlock_service.loadtest.options import GrowthLimit, LoadTestOptions
from oarlock_service.loadtest.result import FEWEST_FOR_P99, Conclusion, LoadLevel, LoadTestResult, MemoryTrend
from oarlock_service.loadtest.text import counted, ms
from oarlock_service.sizes import MIB


def misses(level: LoadLevel, options: LoadTestOptions) -> Iterator[str]:
    if not level.latency_ms:
        yield "no request succeeded"
        return
    if options.max_p99 is not None:
        if level.latency_ms.p99 > options.max_p99:
            yield f"p99 is {ms(level.latency_ms.p99)} ms, over the limit of {options.max_p99:g} ms"
        elif level.p99 is None:
            answers = counted(level.succeeded, "answer")
            yield f"p99 cannot be judged from {answers} (too few: it takes {FEWEST_FOR_P99}, so send more)"
    if round(level.error_rate, 12) > options.max_error_rate:
        yield f"{level.error_rate:.2%} of the requests failed, over the limit of {options.max_error_rate * 100:g}%"


def objectives(result: LoadTestResult, options: LoadTestOptions) -> Iterator[Conclusion]:
    """A sweep is meant to go too far, so it is enough that one of its levels meets the objectives."""
    if best := result.best_level:
        assert best.latency_ms
        tail = (
            f"p99 {ms(best.p99)}"
            if best.p99 is not None
            else f"the slowest of {best.succeeded} in {ms(best.latency_ms.max)}"
        )
        limit = "" if options.max_p99 is None else f" (limit {options.max_p99:g} ms)"
        opening = "Highest throughput within the objectives: " if len(result.levels) > 1 else ""
        text = f"{opening}{best.throughput:,.1f} requests/s at {best.name}, with {tail} ms{limit}."
        yield Conclusion(topic="objectives", verdict="ok", text=text)
    for level in result.levels:
        if level.missed:
            text = f"At {level.name}, {', and '.join(level.missed)}."
            yield Conclusion(topic="objectives", verdict="note" if best else "missed", text=text)
    if options.max_memory_growth:
        yield _memory_growth(result.memory, options.max_memory_growth)


def _memory_growth(memory: MemoryTrend | None, limit: GrowthLimit) -> Conclusion:
    if not memory or not memory.complete:
        return Conclusion(topic="objectives", verdict="missed", text="Memory growth could not be measured to the end.")
    if limit.percent:
        growth, allowed, unit = 100 * memory.growth_mib / memory.start_mib, limit.amount, "%"
    else:
        growth, allowed, unit = memory.growth_mib, limit.amount / MIB, " MiB"
    held = growth <= allowed
    text = f"Memory growth is {growth:.1f}{unit}, {'within' if held else 'over'} the limit of {allowed:g}{unit}."
    return Conclusion(topic="objectives", verdict="ok" if held else "missed", text=text)
