"""`oarlock predict`."""

from pathlib import Path
from typing import Annotated

import typer


def predict(
    path: Annotated[str, typer.Argument(metavar="PATH", help="A model's or a pipeline's folder, or hf://owner/name.")],
    pictures: Annotated[list[Path], typer.Argument(metavar="PICTURE...", help="Pictures or PDFs.")],
    draw: Annotated[
        Path | None, typer.Option(metavar="DIR", file_okay=False, help="Save each picture with its results here.")
    ] = None,
    threshold: Annotated[
        float | None, typer.Option(min=0, max=1, help="The lowest score to report.", show_default="the model's")
    ] = None,
    page: Annotated[int, typer.Option(min=1, help="The page of a PDF or TIFF.")] = 1,
    device: Annotated[
        str, typer.Option(envvar="OARLOCK_DEVICE", help="auto, cpu, cuda, cuda:N or reference.")
    ] = "auto",
) -> None:
    """Print what a model finds in pictures, without a server: one line of JSON for each."""
    from oarlock_service.commands.predicting import report

    options = {"page": page} | ({} if threshold is None else {"threshold": threshold})
    if not report(path, pictures, device, options, draw):
        raise typer.Exit(1)
