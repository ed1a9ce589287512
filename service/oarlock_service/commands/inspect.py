"""`oarlock inspect`."""

import re
from typing import Annotated

import typer


def inspect(
    path: Annotated[
        str | None,
        typer.Argument(
            metavar="PATH", help="A model's folder, an official name, or hf://owner/name.", show_default="the demo"
        ),
    ] = None,
    shape: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=1,3,640,480", help="An input's shape; repeat it for each. Adds sizes and costs."),
    ] = None,
    device: Annotated[
        str, typer.Option(help="cpu, cuda, cuda:N or reference. Only --profile needs the GPU to be there.")
    ] = "cpu",
    precision: Annotated[
        str | None, typer.Option(help="fp32, bf16 on a CPU, or fp16 on a GPU.", show_default="that of oarlock.yaml")
    ] = None,
    engine: Annotated[
        str | None, typer.Option(help="native, onnxruntime or tensorrt.", show_default="that of oarlock.yaml")
    ] = None,
    profile: Annotated[bool, typer.Option("--profile", help="Run it, and time each op.")] = False,
    threads: Annotated[int | None, typer.Option(min=1, help="For --profile.", show_default="all cores")] = None,
) -> None:
    """Show a model's inputs and outputs, what each pass did, and what a shape would cost."""
    from oarlock_service.inspection.report import print_report

    print_report(path, dict(map(_parse_shape, shape or ())), device, precision, engine, profile, threads)


def _parse_shape(text: str) -> tuple[str, tuple[int, ...]]:
    if not (match := re.fullmatch(r"(.+)=\[?((?:[0-9]{1,9}(?:(?:, ?|x)[0-9]{1,9})*)?)\]?", text)):
        raise typer.BadParameter(f"write it like x=1,3,640,480, not {text!r}", param_hint="--shape")
    return match[1], tuple(map(int, re.findall(r"[0-9]+", match[2])))
