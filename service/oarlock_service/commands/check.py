"""`oarlock check`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from oarlock.backends import Backend

_VERDICTS = {"agrees": "agrees", "tipped": "agrees up to rounding", "differs": "DIFFERS", "skipped": "not compared"}


def check(
    path: Annotated[
        str, typer.Argument(metavar="PATH", help="A model's folder, a folder of them, or hf://owner/name.")
    ],
    device: Annotated[
        str, typer.Option(envvar="OARLOCK_DEVICE", help="auto, cpu, cuda, cuda:N or reference.")
    ] = "auto",
) -> None:
    """Say whether a model is supported, and compare its answers on a device with the reference's at several shapes."""
    from oarlock.backends import select_backend
    from oarlock_service.repository.sources import Catalog, locate

    backend = select_backend(device)
    folders = [source.folder for versions in Catalog([path]).scan().values() for source in versions]
    # A folder without a model is checked too, for the message that says what it lacks.
    passed = [_check_folder(folder, backend) for folder in folders or [locate(path)[1]]]
    if not all(passed):
        raise typer.Exit(1)


def _check_folder(folder: Path, backend: "Backend") -> bool:
    from oarlock.comparison import compare_with_reference
    from oarlock.errors import ModelError
    from oarlock.formats.config import read_config

    verdicts: list[str] = []
    is_reference = backend.name == "reference"
    try:
        if read_config(folder).task == "ocr":
            print(f"{folder} is a pipeline, which has no program of its own.")
            return True
        for trial in compare_with_reference(folder, backend):
            if not verdicts:
                print(f"{folder} is supported. On {backend.name}{'' if is_reference else ', against the reference'}:")
            shapes = " ".join(f"{name}={','.join(map(str, shape))}" for name, shape in trial.shapes.items())
            only_ran = is_reference and trial.verdict == "agrees"
            outcome = "runs" if only_ran else f"{_VERDICTS[trial.verdict]} ({trial.detail})"
            print(f"  {shapes or 'no inputs'}: {outcome}", flush=True)
            verdicts.append(trial.verdict)
    except ModelError as error:
        typer.echo(f"oarlock: {error}", err=True)
        return False
    if "differs" in verdicts:
        print("  This is a fault in Oarlock. Please report it; meanwhile --device reference serves the model, slowly.")
    elif set(verdicts) == {"skipped"}:
        print("  Nothing could be compared, because the model ran on none of the made-up inputs.")
    return "differs" not in verdicts and set(verdicts) != {"skipped"}
