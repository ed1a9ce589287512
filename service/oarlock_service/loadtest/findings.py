"""What the figures mean, in sentences."""

import math
from collections.abc import Iterator

from oarlock_service.loadtest.objectives import objectives
from oarlock_service.loadtest.options import LoadTestOptions
from oarlock_service.loadtest.result import Conclusion, LoadLevel, LoadTestResult, MemoryTrend, NewShapes, Verification
from oarlock_service.loadtest.sizing import cpu_findings
from oarlock_service.loadtest.text import ms

FEWEST_SHAPES = 5
COSTLY_RATIO = 1.2
FLAT_SHARE, FLAT_MIB = 0.05, 4  # growth within either counts as flat
SATURATED = 0.85  # of the one core that the tester can use


def findings(result: LoadTestResult, options: LoadTestOptions) -> list[Conclusion]:
    return [
        *_early_end(result),
        *objectives(result, options),
        _new_shapes(result.new_shapes),
        _memory(result.memory),
        *cpu_findings(result),
        *([_verification(result.verification)] if result.verification else []),
        *_errors(result.levels),
        *_tester(result.levels),
    ]


def _early_end(result: LoadTestResult) -> Iterator[Conclusion]:
    if result.interrupted:
        text = "The test was interrupted. Requests that were still in flight are not counted."
        yield Conclusion(topic="interrupted", verdict="warning", text=text)
    if result.server_lost:
        text = (
            f"The server stopped answering, or was restarted, at {result.levels[-1].name}, and the test ended there. "
            "See its log, and whether it ran out of memory."
        )
        yield Conclusion(topic="server", verdict="missed", text=text)


def _new_shapes(cost: NewShapes | None) -> Conclusion:
    if not cost or cost.shapes < FEWEST_SHAPES:
        text = f"Fewer than {FEWEST_SHAPES} shapes were both new and repeated: too few to judge what a new one costs."
        return Conclusion(topic="new shapes", verdict="note", text=text)
    figures = (
        f"the first request of a shape takes {cost.ratio:.2f}x its repeats "
        f"(medians {ms(cost.first_ms)} and {ms(cost.repeat_ms)} ms; slower for {cost.slower} of {cost.shapes} shapes)."
    )
    # A sign test: by chance half of the shapes are slower, give or take half the root of their number.
    beyond_chance = cost.slower >= cost.shapes / 2 + 1.1 * math.sqrt(cost.shapes)
    if cost.ratio < COSTLY_RATIO:
        return Conclusion(topic="new shapes", verdict="ok", text=f"A new shape costs about the same: {figures}")
    if beyond_chance:
        return Conclusion(topic="new shapes", verdict="warning", text=f"New shapes are slow: {figures}")
    return Conclusion(
        topic="new shapes", verdict="note", text=f"Too few shapes, or too much noise, to be sure: {figures}"
    )


def _memory(memory: MemoryTrend | None) -> Conclusion:
    if not memory:
        text = "The server's memory is unknown: its metrics were not found, or give no process_resident_memory_bytes."
        return Conclusion(topic="memory", verdict="note", text=text)
    figures = (
        f"from {memory.start_mib:,.0f} to {memory.end_mib:,.0f} MiB after the warm-up (peak {memory.peak_mib:,.0f})"
    )
    if not memory.complete:
        text = f"The server's memory cannot be judged, since its metrics broke off. Until then it went {figures}."
        return Conclusion(topic="memory", verdict="note", text=text)
    if memory.growth_mib <= max(FLAT_MIB, FLAT_SHARE * memory.start_mib):
        return Conclusion(topic="memory", verdict="ok", text=f"The server's memory is flat: {figures}.")
    ending = (
        "was still growing at the end: a leak, or a cache still filling" if memory.still_growing else "levelled off"
    )
    return Conclusion(topic="memory", verdict="warning", text=f"The server's memory grew {figures}, and {ending}.")


def _verification(verification: Verification) -> Conclusion:
    checked, differences = verification.checked, verification.differences
    if differences:
        text = f"{len(differences)} of {checked} answers differ between load and alone. For {differences[0]}."
        return Conclusion(topic="answers", verdict="missed", text=text)
    if verification.failures:
        text = f"Not every answer could be verified: sent again alone, a request failed with {verification.failures[0]}"
        return Conclusion(topic="answers", verdict="missed", text=text)
    if not checked:
        return Conclusion(topic="answers", verdict="note", text="No request succeeded, so none was verified.")
    return Conclusion(topic="answers", verdict="ok", text=f"{checked} requests sent again alone got the same answers.")


def _errors(levels: list[LoadLevel]) -> Iterator[Conclusion]:
    for level in levels:
        for error in level.errors:
            text = f"At {level.name}, {error.count:,} of {level.requests:,} failed with {error.cause}: {error.example}"
            yield Conclusion(topic="errors", verdict="warning", text=text.removesuffix(": "))


def _tester(levels: list[LoadLevel]) -> Iterator[Conclusion]:
    for level in levels:
        if level.tester_cpu >= SATURATED:
            sign = f"it used {level.tester_cpu:.0%} of a core"
        elif level.latency_ms and level.send_delay_p99_ms > max(10, level.latency_ms.p99 / 4):
            sign = f"requests left up to {ms(level.send_delay_p99_ms)} ms late (p99)"
        else:
            continue
        text = f"At {level.name}, the load tester is itself the bottleneck: {sign}. The server may do better."
        yield Conclusion(topic="tester", verdict="warning", text=text)
