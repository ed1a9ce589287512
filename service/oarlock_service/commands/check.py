"""`oarlock check`."""

from collections.abc import Callable
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

if TYPE_CHECKING:
    from oarlock_service.core.sources import Source
    from oarlock_service.settings import Settings

_VERDICTS = {"agrees": "agrees", "tipped": "agrees up to rounding", "differs": "DIFFERS", "skipped": "not compared"}


def check(
    path: Annotated[str, typer.Argument(metavar="PATH", help="Anything that `oarlock serve` takes.")],
    device: Annotated[
        str, typer.Option(envvar="OARLOCK_DEVICE", help="auto, cpu, cuda, cuda:N or reference.")
    ] = "auto",
    precision: Annotated[
        Literal["fp32", "bf16", "fp16"] | None,
        typer.Option(
            envvar="OARLOCK_PRECISION",
            help="bf16 is for a CPU, and fp16 for a GPU.",
            show_default="that of oarlock.yaml",
        ),
    ] = None,
) -> None:
    """Say whether a model is supported, and compare its answers on a device with the reference's at several shapes."""
    from oarlock.model import select_backend
    from oarlock_service.core.sources import Catalog, Source, locate
    from oarlock_service.settings import Settings

    select_backend(device, precision or "fp32")
    sources = [source for versions in Catalog([path]).scan().values() for source in versions]
    if not sources:  # A folder without a model is checked too, for the message that says what it lacks.
        name, folder = locate(path)
        sources = [Source.at(name, 1, folder)]
    passed: dict[Path, bool] = {}
    while sources:
        if (source := sources.pop(0)).folder not in passed:
            passed[source.folder] = _check(source, Settings(device=device, precision=precision), sources.append)
    if not all(passed.values()):
        raise typer.Exit(1)


def _check(source: "Source", settings: "Settings", check_later: Callable[["Source"], None]) -> bool:
    from oarlock import OarlockError
    from oarlock.model import compare_with_reference, read_config, select_backend
    from oarlock_service.local import Neighbours
    from oarlock_service.pipelines.pipeline import ServedPipeline

    verdicts: list[str] = []
    folder = source.folder
    title = folder if source.name in folder.parts else source.name  # A download's folder is named after its commit.
    try:
        neighbours = Neighbours(source, settings)  # as the server would, with its settings and engine
        neighbours.close()
        if isinstance(neighbours.main, ServedPipeline):
            members = list(chain(*neighbours.main.members.values()))
            print(f"{source.name} is a pipeline of {', '.join(members)}.")
            for name in members:
                check_later(neighbours.get(name).source)
            return True
        backend = select_backend(settings.device, settings.precision or read_config(folder).precision or "fp32")
        is_reference, is_exact = backend.name == "reference", backend.precision == "fp32"
        place = backend.name if is_exact else f"{backend.name} in {backend.precision}"
        for trial in compare_with_reference(folder, backend):
            if not verdicts:
                print(f"{title} is supported. On {place}{'' if is_reference else ', against the reference'}:")
            shapes = " ".join(f"{name}={','.join(map(str, shape))}" for name, shape in trial.shapes.items())
            only_ran = is_reference and trial.verdict == "agrees"
            outcome = "runs" if only_ran else f"{_VERDICTS[trial.verdict]} ({trial.detail})"
            print(f"  {shapes or 'no inputs'}: {outcome}", flush=True)
            verdicts.append(trial.verdict)
    except OarlockError as error:
        typer.echo(f"oarlock: {error}", err=True)
        return False
    if "differs" in verdicts and not is_exact:
        print(f"  This model loses too much in {backend.precision}. Serve it in fp32.")
    elif "differs" in verdicts:
        print("  This is a fault in Oarlock. Please report it; meanwhile --device reference serves the model, slowly.")
    elif set(verdicts) == {"skipped"}:
        print("  Nothing could be compared, because the model ran on none of the made-up inputs.")
    return "differs" not in verdicts and set(verdicts) != {"skipped"}
