"""The `oarlock` command. Each subcommand is a module in `commands/` that imports what it needs only when it runs."""

import sys
from importlib.metadata import version
from typing import Annotated

import typer

from oarlock import OarlockError
from oarlock_service.commands import check, inspect, loadtest, predict, serve

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
app.command("serve", context_settings={"auto_envvar_prefix": "OARLOCK"})(serve.serve)
app.command("check")(check.check)
app.command("inspect")(inspect.inspect)
app.command("loadtest")(loadtest.loadtest)
app.command("predict")(predict.predict)


def _print_version(wanted: bool) -> None:
    if wanted:
        print("oarlock", version("oarlock"))
        raise typer.Exit


@app.callback()
def _oarlock(
    _version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Serve PaddlePaddle models over REST and gRPC, at any input shape, without the Paddle runtime."""


def main() -> None:
    try:
        app(prog_name="oarlock")
    except OarlockError as error:
        sys.exit(f"oarlock: {error}")
