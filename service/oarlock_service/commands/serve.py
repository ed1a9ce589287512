"""`oarlock serve`."""

import inspect
from typing import Any

from oarlock_service.settings import Settings


def serve(**options: Any) -> None:
    """Serve models over REST. Each option can also be set as OARLOCK_* in the environment."""
    from oarlock_service.server import run_server

    run_server(Settings(**options))


# Typer reads a command's options from its signature, and these are declared once, as the fields of Settings.
serve.__signature__ = inspect.signature(Settings)  # type: ignore[attr-defined]
serve.__annotations__ = Settings.__annotations__
