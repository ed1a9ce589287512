"""`oarlock serve`."""

import inspect
from typing import Annotated, Any

import typer

from oarlock_service.settings import Settings


def serve(**options: Any) -> None:
    """Serve models over REST and gRPC. Each option can also be set as OARLOCK_* in the environment."""
    from oarlock_service.server import run_server

    kserve = {name: options.pop(f"kserve_{name}") for name in _KSERVE_ARGUMENTS}
    if given := {name: value for name, value in kserve.items() if value is not None}:
        options |= _from_kserve(given, Settings(**options))
    run_server(Settings(**options))


def _from_kserve(given: dict[str, Any], settings: Settings) -> dict[str, Any]:
    if not settings.is_kserve_paddle:
        name = next(iter(given))
        ours = "PATH" if name == "model_dir" else f"--{_KSERVE_ARGUMENTS[name][0].replace('_', '-')}"
        raise typer.BadParameter(f"--{name} is KServe's, and needs --compat kserve-paddle; Oarlock's own is {ours}")
    options = {_KSERVE_ARGUMENTS[name][0]: value for name, value in given.items()}
    if "model_dir" in given:
        if settings.paths:
            raise typer.BadParameter("give either PATH or --model_dir")
        options["paths"] = [given["model_dir"].removeprefix("file://")]
    return options


# The arguments of KServe's paddleserver: the setting that each stands for, its type and its bounds.
_PORTS = {"min": 0, "max": 65535}
_KSERVE_ARGUMENTS: dict[str, tuple[str, Any, dict[str, Any]]] = {
    "model_name": ("model_name", str | None, {}),
    "model_dir": ("paths", str | None, {}),
    "http_port": ("port", int | None, _PORTS),
    "grpc_port": ("grpc_port", int | None, _PORTS),
}
_HIDDEN = {
    f"kserve_{name}": Annotated[kind, typer.Option(f"--{name}", hidden=True, allow_from_autoenv=False, **bounds)]
    for name, (_, kind, bounds) in _KSERVE_ARGUMENTS.items()
}

# Typer reads a command's options from its signature, and these are declared once, as the fields of Settings.
serve.__annotations__ = Settings.__annotations__ | _HIDDEN
serve.__signature__ = inspect.Signature(  # type: ignore[attr-defined]
    [
        *inspect.signature(Settings).parameters.values(),
        *(
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=hint)
            for name, hint in _HIDDEN.items()
        ),
    ]
)
