"""Live progress on standard error, and the summary on standard output."""

import asyncio
import sys
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager

import yaml
from rich import box
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn
from rich.table import Table
from rich.text import Text

from oarlock_service.loadtest.analysis import latencies_ms, percentiles
from oarlock_service.loadtest.load import OfferedLoad
from oarlock_service.loadtest.result import FEWEST_FOR_P99, LoadLevel, LoadTestResult
from oarlock_service.loadtest.text import ms, plain

COLUMNS = (
    "load",
    "requests",
    "errors",
    "req/s",
    "p50 ms",
    "p90 ms",
    "p99 ms",
    "p99.9 ms",
    "max ms",
    "CPU ms",
    "objectives",
)
_COLOURS = {"ok": "green", "note": "dim", "warning": "yellow", "missed": "bold red"}
_LOG_SECONDS = 10  # between lines, where there is no terminal to redraw


@asynccontextmanager
async def showing_progress(name: str, load: OfferedLoad) -> AsyncIterator[None]:
    task = asyncio.create_task(_show_progress(name, load))
    try:
        yield
    finally:
        task.cancel()


async def _show_progress(name: str, load: OfferedLoad) -> None:
    console = Console(stderr=True)
    while not console.is_terminal:
        await asyncio.sleep(_LOG_SECONDS)
        print(f"{name}: {_status(load)}", file=sys.stderr, flush=True)
    columns = TextColumn(name), BarColumn(12), TaskProgressColumn(), TextColumn("{task.description}")
    with Progress(*columns, console=console, transient=True, auto_refresh=False) as progress:
        bar = progress.add_task("", total=load.count or load.duration)
        while True:
            await asyncio.sleep(0.25)
            completed = len(load.samples) if load.count else load.seconds
            progress.update(bar, completed=completed, description=_status(load), refresh=True)


def _status(load: OfferedLoad) -> str:
    done, recent = len(load.samples), load.samples.rows(last=500)
    status = f"{done:,} done, {load.samples.failures.total():,} failed, {done / load.seconds:,.0f}/s"
    if recent["ok"].any():
        status += f", p50 {ms(percentiles(latencies_ms(recent[recent['ok']]), [50])[0])} ms"
    return status


def cells(level: LoadLevel) -> list[str]:
    """One row under COLUMNS."""
    times: list[float | None] = [None] * 5
    if latency := level.latency_ms:  # a percentile is left out where there were too few answers to tell it
        p99_9 = latency.p99_9 if level.succeeded >= 10 * FEWEST_FOR_P99 else None
        times = [latency.p50, latency.p90, level.p99, p99_9, latency.max]
    times.append(None if level.server_cpu_seconds is None else level.server_cpu_seconds * 1e3)
    return [
        level.name,
        f"{level.requests:,}",
        f"{level.requests - level.succeeded:,}",
        f"{level.throughput:,.1f}",
        *("-" if time is None else ms(time) for time in times),
        "met" if level.met else "missed",
    ]


def chart_values(result: LoadTestResult) -> str:
    return yaml.safe_dump(result.sizing.values, sort_keys=False) if result.sizing else ""


def print_summary(results: Sequence[LoadTestResult]) -> None:
    console = Console(highlight=False, markup=False, emoji=False, width=None if sys.stdout.isatty() else 200)
    for result in results:
        console.print(Text.assemble("\n", (plain(result.label), "bold"), plain(f": {result.model}, {result.workload}")))
        levels = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
        for column in COLUMNS:
            levels.add_column(column, justify="left" if column == "load" else "right", no_wrap=column == "load")
        for level in result.levels:
            levels.add_row(*cells(level), style=None if level.met else "red")
        console.print(levels)
        notes = Table.grid(padding=(0, 2))
        for finding in result.findings:
            notes.add_row(Text(finding.verdict, _COLOURS[finding.verdict]), Text(plain(finding.text)))
        if result.stages:
            stages = ", ".join(f"{plain(stage.name)} {ms(stage.mean_ms)}" for stage in result.stages)
            notes.add_row(Text("note", _COLOURS["note"]), Text(f"The server's stages, mean ms: {stages}."))
        console.print(notes)
        if result.sizing:
            console.print(f"\n# Values for the Helm chart\n{chart_values(result)}", end="")
