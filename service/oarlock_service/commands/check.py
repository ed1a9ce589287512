"""`oarlock check`."""

from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from oarlock.backends import Backend
    from oarlock_service.repository.sources import Source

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
    from oarlock_service.repository.sources import Catalog, Source, locate

    backend = select_backend(device)
    sources = [source for versions in Catalog([path]).scan().values() for source in versions]
    if not sources:  # A folder without a model is checked too, for the message that says what it lacks.
        name, folder = locate(path)
        sources = [Source.at(name, 1, folder)]
    passed = [_check(source, backend) for source in sources]
    if not all(passed):
        raise typer.Exit(1)


def _check(source: "Source", backend: "Backend") -> bool:
    from oarlock.comparison import compare_with_reference
    from oarlock.errors import OarlockError
    from oarlock_service.errors import UnavailableError
    from oarlock_service.images.members import members_on_disk
    from oarlock_service.repository.model import open_model

    verdicts: list[str] = []
    folder, is_reference = source.folder, backend.name == "reference"
    try:
        model = open_model(source, backend)  # as the server would, with the model's settings and engine
        model.close()
        if model.config.task == "ocr":
            names = ", ".join(member.name for member, _ in members_on_disk(model, backend))
            print(f"{folder} is a pipeline of {names}.")
            return True
        for trial in compare_with_reference(folder, backend):
            if not verdicts:
                print(f"{folder} is supported. On {backend.name}{'' if is_reference else ', against the reference'}:")
            shapes = " ".join(f"{name}={','.join(map(str, shape))}" for name, shape in trial.shapes.items())
            only_ran = is_reference and trial.verdict == "agrees"
            outcome = "runs" if only_ran else f"{_VERDICTS[trial.verdict]} ({trial.detail})"
            print(f"  {shapes or 'no inputs'}: {outcome}", flush=True)
            verdicts.append(trial.verdict)
    except (OarlockError, UnavailableError) as error:
        typer.echo(f"oarlock: {error}", err=True)
        return False
    if "differs" in verdicts:
        print("  This is a fault in Oarlock. Please report it; meanwhile --device reference serves the model, slowly.")
    elif set(verdicts) == {"skipped"}:
        print("  Nothing could be compared, because the model ran on none of the made-up inputs.")
    return "differs" not in verdicts and set(verdicts) != {"skipped"}
