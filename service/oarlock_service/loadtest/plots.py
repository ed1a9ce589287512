"""The report's plots, as SVG. A result has one colour throughout; its name is in the page's legend."""

import io
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, FixedLocator

from oarlock_service.loadtest.result import LatencyBand, LoadTestResult

# Okabe and Ito's colours, which colour-blind readers can tell apart.
PALETTE = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#555555", "#f0e442")
_STAGE_COLOURS = ("#8dd3c7", "#fdb462", "#bebada", "#fb8072", "#80b1d3", "#b3de69", "#fccde5", "#bc80bd", "#d9d9d9")
_STYLE: dict[Any, Any] = {
    "axes.edgecolor": "#999999",
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.spines.right": False,
    "axes.spines.top": False,
    "font.family": "sans-serif",
    "font.size": 9,
    "grid.color": "#e8e8e8",
    "lines.markersize": 3.5,
    "svg.fonttype": "none",
    "text.parse_math": False,
}


class Plot(NamedTuple):
    title: str
    caption: str
    svg: bytes
    shared: bool = True  # by all results


def colour(index: int) -> str:
    return PALETTE[index % len(PALETTE)]


def plots(results: Sequence[LoadTestResult]) -> Iterator[Plot]:
    """Those for which there is something to show."""
    for title, caption, draw in _SHARED:
        with matplotlib.rc_context(_STYLE):
            axes = _new_axes()
            for index, result in enumerate(results):
                if result.levels:
                    draw(axes, result, colour(index))
            if axes.has_data():
                yield Plot(title, caption, _svg(axes))
    for result in results:
        with matplotlib.rc_context(_STYLE):
            if result.stages:
                caption = "The mean time of a request in each stage, from the server's metrics."
                yield Plot(f"Stages of {result.label}", caption, _svg(_stages(_new_axes(), result)), shared=False)


def _new_axes() -> Axes:
    return Figure(figsize=(5.6, 3.2), layout="constrained").add_subplot()


def _svg(axes: Axes) -> bytes:
    axes.update_datalim([(0, axes.dataLim.y1), (axes.dataLim.x0, 0)])
    axes.autoscale_view()
    axes.set_ylim(bottom=0)
    axes.set_xlim(left=0)
    file = io.BytesIO()
    assert isinstance(axes.figure, Figure)
    axes.figure.savefig(file, format="svg", metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"]))
    return file.getvalue()


def _new_shapes(axes: Axes, result: LoadTestResult, colour: str) -> None:
    if result.new_shapes and result.new_shapes.pairs:
        axes.plot(*np.transpose(result.new_shapes.pairs), "o", color=colour, alpha=0.55, markeredgewidth=0)
        axes.axline((0, 0), slope=1, color="#555555", linewidth=0.8, linestyle="--")
        axes.set(xlabel="repeats of the shape, ms", ylabel="first request of the shape, ms")


def _memory(axes: Axes, result: LoadTestResult, colour: str) -> None:
    if result.memory and result.memory.over_time:
        axes.plot(*np.transpose(result.memory.over_time), color=colour)
        axes.set(xlabel="seconds", ylabel="resident memory, MiB")


def _bands(axes: Axes, bands: Sequence[LatencyBand], colour: str, marker: str) -> None:
    if bands:
        at, p50, p99 = np.transpose([(band.at, band.p50, band.p99) for band in bands])
        axes.plot(at, p50, color=colour, marker=marker)
        if len(bands) == 1:  # a shade would have no width
            axes.vlines(at, p50, p99, color=colour, alpha=0.35)
        axes.fill_between(at, p50, p99, color=colour, alpha=0.12, linewidth=0)


def _by_size(axes: Axes, result: LoadTestResult, colour: str) -> None:
    _bands(axes, result.levels[0].by_size, colour, "o")
    axes.set(
        xlabel="pixels" if result.encoding == "pictures" else "elements of the largest input", ylabel="latency, ms"
    )
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))


def _over_time(axes: Axes, result: LoadTestResult, colour: str) -> None:
    for level in result.levels:
        _bands(axes, level.over_time, colour, ".")
    axes.set(xlabel="seconds", ylabel="latency, ms")


def _percentiles(axes: Axes, result: LoadTestResult, colour: str) -> None:
    if curve := [(rank, ms) for rank, ms in result.levels[0].percentile_curve if 0 <= rank < 100]:
        ranks, times = np.transpose(curve)
        axes.plot(-np.log10(1 - ranks / 100), times, color=colour)
        axes.xaxis.set_major_locator(FixedLocator([np.log10(2), *range(1, 8)]))
        axes.xaxis.set_major_formatter(lambda nines, _: f"p{100 - 100 / 10**nines:.7g}")
        axes.set(xlabel="percentile", ylabel="latency, ms")


def _sweep(axes: Axes, result: LoadTestResult, colour: str) -> None:
    points = [(level.throughput, level.latency_ms.p99, level) for level in result.levels if level.latency_ms]
    if len(points) > 1:
        axes.plot(*np.transpose([point[:2] for point in points]), color=colour)
        for throughput, p99, level in points:
            axes.plot(throughput, p99, "o" if level.met else "x", color=colour, markersize=6)
            place = (throughput, p99)
            axes.annotate(f"{level.load:g}", place, (-5, 3), textcoords="offset points", ha="right", color=colour)
        axes.set(xlabel="answers a second", ylabel="p99, ms")


def _stages(axes: Axes, result: LoadTestResult) -> Axes:
    stages = result.stages[: len(_STAGE_COLOURS)]
    moments = sorted({at for stage in stages for at, _ in stage.over_time})
    # Each reading tells of the time since the one before it.
    curves = [[curve.get(at, 0) for at in moments[:1] + moments] for curve in (dict(s.over_time) for s in stages)]
    if moments:
        layers = axes.stackplot([0, *moments], curves, colors=_STAGE_COLOURS, step="pre", linewidth=0)
        names = [stage.name for stage in stages]
        axes.legend(layers[::-1], names[::-1], loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)
    axes.set(xlabel="seconds", ylabel="ms for each request")
    return axes


_SPREAD = "The line is the median, and the shade reaches p99."
_SHARED: list[tuple[str, str, Callable[[Axes, LoadTestResult, str], None]]] = [
    ("New shapes", "A dot is a shape. On the dashed line, its first request cost what its repeats did.", _new_shapes),
    ("Server memory", "From the end of the warm-up, which sent the largest shape.", _memory),
    ("Latency by input size", f"At the first level of load. {_SPREAD}", _by_size),
    ("Latency by percentile", "At the first level of load.", _percentiles),
    ("Latency over time", _SPREAD, _over_time),
    ("Sweep", "A dot is a level of load, and a cross is one that missed the objectives.", _sweep),
]
