"""The options of `oarlock loadtest`. docs/load-testing.md describes them."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

WORKLOAD, LOAD, OBJECTIVES, OUTPUT, ACCESS = "Workload", "Load", "Objectives", "Output", "Access"
MAX_CONCURRENCY, MAX_RATE, MAX_SECONDS = 10_000, 100_000, 7 * 86_400


class Levels(tuple[float, ...]):
    """One level of load, or several to sweep over."""


@dataclass(frozen=True)
class GrowthLimit:
    amount: float
    percent: bool  # of the memory after the warm-up; otherwise the amount is in bytes


def _number(text: str | float, low: float, high: float = math.inf) -> float:
    try:
        if low <= (number := float(text)) <= high and math.isfinite(number):
            return number
    except ValueError:
        pass
    raise typer.BadParameter(f"{text!r} is not a number from {low:g} " + (f"to {high:g}" if high < math.inf else "up"))


def _concurrencies(text: str) -> Levels:
    levels = Levels(_number(part, 1, MAX_CONCURRENCY) for part in text.split(","))
    if any(level % 1 for level in levels):
        raise typer.BadParameter(f"{text!r} is not made of whole numbers")
    return levels


def _rates(text: str) -> Levels:
    return Levels(_number(part, 0.001, MAX_RATE) for part in text.split(","))


def _rate(text: str) -> float:
    return _number(text.removesuffix("/s"), 0.001, 1e9)


def _seconds(text: str | float) -> float:
    return _number(str(text).removesuffix("s"), 0.001, MAX_SECONDS)


def _milliseconds(text: str) -> float:
    return _number(text.removesuffix("ms"), 0)


def _share(text: str | float) -> float:
    return _number(str(text)[:-1], 0, 100) / 100 if str(text).endswith("%") else _number(text, 0, 1)


def _growth(text: str) -> GrowthLimit:
    from oarlock_service.sizes import parse_size

    if text.endswith("%"):
        return GrowthLimit(_number(text[:-1], 0), percent=True)
    try:
        if text[-1:].isalpha():
            return GrowthLimit(parse_size(text), percent=False)
    except ValueError:
        pass
    raise typer.BadParameter(f"{text!r} is neither a share, such as 5%, nor a size with its unit, such as 50MiB")


def _in(panel: str, text: str, *names: str, **details: Any) -> Any:
    return typer.Option(*names, help=text, rich_help_panel=panel, **details)


def _read(panel: str, text: str) -> Any:
    return _in(panel, text, exists=True, dir_okay=False)


@dataclass(frozen=True)
class LoadTestOptions:
    url: Annotated[
        str | None,
        typer.Argument(
            metavar="URL", help="The server: http(s):// or grpc(s)://. Leave it out to only --compare results."
        ),
    ] = None

    model: Annotated[str | None, _in(WORKLOAD, "The model's name.", metavar="NAME")] = None
    shape: Annotated[
        list[str] | None,
        _in(WORKLOAD, "One input's sizes, each fixed or LOW:HIGH:STEP: x=1,3,64:320:32,64:320:32.", metavar="SHAPE"),
    ] = None
    shapes_file: Annotated[Path | None, _read(WORKLOAD, "Replay this file's shapes, one on each line.")] = None
    pictures: Annotated[
        Path | None, _in(WORKLOAD, "Post this folder's pictures and PDFs to the image route.", exists=True)
    ] = None
    drawn_pictures: Annotated[
        bool, _in(WORKLOAD, "Or post pictures of text and shapes, drawn at random.", "--drawn-pictures")
    ] = False
    encoding: Annotated[
        Literal["auto", "binary", "json"], _in(WORKLOAD, "Of tensors. auto is binary if the server announces it.")
    ] = "auto"
    seed: Annotated[int, _in(WORKLOAD, "Of shapes, values and arrival times.", min=0)] = 0

    concurrency: Annotated[
        Levels | None,
        _in(LOAD, "Closed loop: requests in flight. 1,2,4 sweeps.", parser=_concurrencies, metavar="N[,N...]"),
    ] = None
    rate: Annotated[
        Levels | None, _in(LOAD, "Open loop: requests a second. 10,20 sweeps.", parser=_rates, metavar="N[,N...]")
    ] = None
    requests: Annotated[
        int | None, _in(LOAD, "Requests at each level.", min=1, max=10**9, show_default="500, or the file once")
    ] = None
    duration: Annotated[float | None, _in(LOAD, "Or this long at each level.", parser=_seconds, metavar="SECONDS")] = (
        None
    )
    warmup: Annotated[
        int | None,
        _in(LOAD, "Requests of the largest shape, sent first.", min=0, max=10**9, show_default="3 for each client"),
    ] = None
    new_connections: Annotated[bool, _in(LOAD, "Open a connection for each request.", "--new-connections")] = False
    timeout: Annotated[float, _in(LOAD, "Give a request up after this.", parser=_seconds, metavar="SECONDS")] = 60

    max_p99: Annotated[float | None, _in(OBJECTIVES, "Of latency.", parser=_milliseconds, metavar="MS")] = None
    max_error_rate: Annotated[float, _in(OBJECTIVES, "Such as 1% or 0.01.", parser=_share, metavar="SHARE")] = 0
    max_memory_growth: Annotated[
        GrowthLimit | None,
        _in(OBJECTIVES, "Of the server, after the warm-up: 5% or 50MiB.", parser=_growth, metavar="LIMIT"),
    ] = None
    verify: Annotated[bool, _in(OBJECTIVES, "Resend some requests alone, and compare the answers.", "--verify")] = False

    target_rate: Annotated[
        float | None,
        _in(OUTPUT, "Print the chart's replicas, CPU and memory for N requests a second.", parser=_rate, metavar="N"),
    ] = None
    report: Annotated[Path | None, _in(OUTPUT, "Write one HTML page with plots.", dir_okay=False)] = None
    json: Annotated[Path | None, _in(OUTPUT, "Write the result as JSON.", dir_okay=False)] = None
    compare: Annotated[list[Path] | None, _read(OUTPUT, "Set an earlier --json result beside this one.")] = None
    label: Annotated[str | None, _in(OUTPUT, "This result's name.", show_default="the server's")] = None

    api_key_file: Annotated[Path | None, _read(ACCESS, "Send the key in this file; or set OARLOCK_API_KEY.")] = None
    ca_file: Annotated[Path | None, _read(ACCESS, "Trust these PEM certificates for HTTPS.")] = None
    metrics_url: Annotated[
        str | None, _in(ACCESS, "The server's Prometheus metrics.", metavar="URL", show_default="URL/metrics")
    ] = None

    def __post_init__(self) -> None:
        workloads = ("shape", "shapes_file", "pictures", "drawn_pictures")
        for group in (workloads, ("concurrency", "rate"), ("requests", "duration")):
            if len(given := [f"--{name.replace('_', '-')}" for name in group if getattr(self, name)]) > 1:
                raise typer.BadParameter(f"give only one of {' and '.join(given)}")
        if not (self.model if self.url else self.compare and not self.model):
            raise typer.BadParameter("give the server's URL and --model NAME, or only results to --compare")
        if self.json and not self.url:
            raise typer.BadParameter("--json writes the result of a test; a comparison goes to --report")
        outputs = [path.resolve() for path in (self.report, self.json) if path]
        read = (self.shapes_file, self.pictures, self.api_key_file, self.ca_file, *(self.compare or ()))
        inputs = {path.resolve() for path in read if path}
        for path in outputs:
            if path in inputs or outputs.count(path) > 1:
                raise typer.BadParameter(f"{path.name} is named twice, and would be overwritten")
