"""`oarlock predict`."""

from pathlib import Path
from typing import Annotated

import typer


def predict(
    path: Annotated[
        str,
        typer.Argument(
            metavar="PATH",
            help="A model's or a pipeline's folder, ocr, document, an official name, or hf://owner/name.",
        ),
    ],
    pictures: Annotated[list[Path], typer.Argument(metavar="PICTURE...", help="Pictures, PDFs, or folders of them.")],
    draw: Annotated[
        Path | None, typer.Option(metavar="DIR", file_okay=False, help="Save each page with its results here.")
    ] = None,
    threshold: Annotated[
        str | None,
        typer.Option(
            metavar="SCORE",
            help="The lowest score to report, or one by class: cat:0.3,dog:0.6.",
            show_default="the model's",
        ),
    ] = None,
    pages: Annotated[
        str, typer.Option("--pages", "--page", help="Of each PDF or TIFF, such as 1-3,7.", show_default="all")
    ] = "1-",
    format: Annotated[
        str | None,
        typer.Option(help="Each file as a whole document: json, ndjson, text, markdown or pdf.", show_default=False),
    ] = None,
    output: Annotated[
        Path | None, typer.Option(metavar="DIR", file_okay=False, help="With --format: save each document here.")
    ] = None,
    text_layer: Annotated[
        str, typer.Option(help="With --format: auto uses a PDF's own text where it is sound, and off never does.")
    ] = "auto",
    device: Annotated[
        str, typer.Option(envvar="OARLOCK_DEVICE", help="auto, cpu, cuda, cuda:N or reference.")
    ] = "auto",
) -> None:
    """Print what a model finds in pictures and PDFs, without a server: JSON for each page, or a whole document."""
    from oarlock_service.commands.predicting import report
    from oarlock_service.pictures.pages import parse_pages

    chosen, options = parse_pages(pages, typer.BadParameter), {} if threshold is None else {"threshold": threshold}
    if format and draw:
        raise typer.BadParameter("--draw does not go with --format")
    if output and not format:
        raise typer.BadParameter("--output needs --format")
    if format:
        options |= {"format": format, "text_layer": text_layer}
    if not report(path, pictures, chosen, device, options, draw or output):
        raise typer.Exit(1)
