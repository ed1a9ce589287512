"""What the figures mean, in sentences, and whether the objectives hold."""

import math
from collections.abc import Iterator

from oarlock_service.loadtest.plan import Growth, Plan
from oarlock_service.loadtest.result import Finding, Level, Memory, NewShapes, Result, Verification
from oarlock_service.sizes import MIB

FEWEST_SHAPES = 5
COSTLY_RATIO = 1.2
FLAT_SHARE, FLAT_MIB = 0.05, 4  # growth within either counts as flat
SATURATED = 0.85  # of the one core that the tester can use


def ms(value: float) -> str:
    return f"{value:,.{0 if value >= 100 else 1 if value >= 10 else 2}f}"


def findings(result: Result, plan: Plan) -> list[Finding]:
    found = [*_objectives(result.levels, plan), _new_shapes(result.new_shapes), _memory(result.memory)]
    if plan.max_memory_growth:
        found.append(_memory_objective(result.memory, plan.max_memory_growth))
    if result.verification:
        found.append(_verification(result.verification))
    found += [*_errors(result.levels), *_tester(result.levels)]
    if result.interrupted:
        text = "The test was interrupted. Requests that were still in flight are not counted."
        found.insert(0, Finding(topic="interrupted", verdict="warning", text=text))
    return found


def _misses(level: Level, plan: Plan) -> Iterator[str]:
    if not level.latency_ms:
        yield "no request succeeded"
        return
    if plan.max_p99 is not None and level.latency_ms.p99 > plan.max_p99:
        yield f"p99 is {ms(level.latency_ms.p99)} ms, over the limit of {plan.max_p99:g} ms"
    if round(level.error_rate, 12) > plan.max_error_rate:
        yield f"{level.error_rate:.2%} of the requests failed, over the limit of {plan.max_error_rate * 100:g}%"


def _objectives(levels: list[Level], plan: Plan) -> Iterator[Finding]:
    """A sweep is meant to go too far, so it is enough that one of its levels meets the objectives."""
    meeting = [level for level in levels if not any(_misses(level, plan))]
    if not meeting:
        for level in levels:
            text = f"At {level.name}, {' and '.join(_misses(level, plan))}."
            yield Finding(topic="objectives", verdict="missed", text=text)
        return
    best = max(meeting, key=lambda level: level.throughput)
    assert best.latency_ms
    limit = "" if plan.max_p99 is None else f" (limit {plan.max_p99:g} ms)"
    opening = "Highest throughput within the objectives: " if len(levels) > 1 else ""
    text = f"{opening}{best.throughput:,.1f} requests/s at {best.name}, with p99 {ms(best.latency_ms.p99)} ms{limit}."
    yield Finding(topic="objectives", verdict="ok", text=text)


def _new_shapes(cost: NewShapes | None) -> Finding:
    if not cost or cost.shapes < FEWEST_SHAPES:
        text = f"Fewer than {FEWEST_SHAPES} shapes were both new and repeated: too few to judge what a new one costs."
        return Finding(topic="new shapes", verdict="note", text=text)
    figures = (
        f"the first request of a shape takes {cost.ratio:.2f}x its repeats "
        f"(medians {ms(cost.first_ms)} and {ms(cost.repeat_ms)} ms; slower for {cost.slower} of {cost.shapes} shapes)."
    )
    # A sign test: by chance half of the shapes are slower, give or take half the root of their number.
    beyond_chance = cost.slower >= cost.shapes / 2 + 1.1 * math.sqrt(cost.shapes)
    if cost.ratio < COSTLY_RATIO:
        return Finding(topic="new shapes", verdict="ok", text=f"A new shape costs about the same: {figures}")
    if beyond_chance:
        return Finding(topic="new shapes", verdict="warning", text=f"New shapes are slow: {figures}")
    return Finding(topic="new shapes", verdict="note", text=f"Too few shapes, or too much noise, to be sure: {figures}")


def _memory(memory: Memory | None) -> Finding:
    if not memory:
        text = "The server's memory is unknown: its metrics were not found, or give no process_resident_memory_bytes."
        return Finding(topic="memory", verdict="note", text=text)
    figures = (
        f"from {memory.start_mib:,.0f} to {memory.end_mib:,.0f} MiB after the warm-up (peak {memory.peak_mib:,.0f})"
    )
    if memory.growth_mib <= max(FLAT_MIB, FLAT_SHARE * memory.start_mib):
        return Finding(topic="memory", verdict="ok", text=f"The server's memory is flat: {figures}.")
    ending = (
        "was still growing at the end: a leak, or a cache still filling" if memory.still_growing else "levelled off"
    )
    return Finding(topic="memory", verdict="warning", text=f"The server's memory grew {figures}, and {ending}.")


def _memory_objective(memory: Memory | None, limit: Growth) -> Finding:
    if not memory:
        return Finding(topic="objectives", verdict="missed", text="Memory growth could not be measured.")
    if limit.percent:
        growth, allowed, unit = 100 * memory.growth_mib / memory.start_mib, limit.amount, "%"
    else:
        growth, allowed, unit = memory.growth_mib, limit.amount / MIB, " MiB"
    held = growth <= allowed
    text = f"Memory growth is {growth:.1f}{unit}, {'within' if held else 'over'} the limit of {allowed:g}{unit}."
    return Finding(topic="objectives", verdict="ok" if held else "missed", text=text)


def _verification(verification: Verification) -> Finding:
    checked, differences = verification.checked, verification.differences
    if differences:
        text = f"{len(differences)} of {checked} answers differ between load and alone. For {differences[0]}."
        return Finding(topic="answers", verdict="missed", text=text)
    if not checked:
        return Finding(topic="answers", verdict="note", text="No request succeeded, so none was verified.")
    return Finding(topic="answers", verdict="ok", text=f"{checked} requests sent again alone got the same answers.")


def _errors(levels: list[Level]) -> Iterator[Finding]:
    for level in levels:
        for error in level.errors:
            text = f"At {level.name}, {error.count:,} of {level.requests:,} failed with {error.cause}: {error.example}"
            yield Finding(topic="errors", verdict="warning", text=text.removesuffix(": "))


def _tester(levels: list[Level]) -> Iterator[Finding]:
    for level in levels:
        if level.tester_cpu >= SATURATED:
            sign = f"it used {level.tester_cpu:.0%} of a core"
        elif level.latency_ms and level.send_delay_p99_ms > max(10, level.latency_ms.p99 / 4):
            sign = f"requests left up to {ms(level.send_delay_p99_ms)} ms late (p99)"
        else:
            continue
        text = f"At {level.name}, the load tester is itself the bottleneck: {sign}. The server may do better."
        yield Finding(topic="tester", verdict="warning", text=text)
