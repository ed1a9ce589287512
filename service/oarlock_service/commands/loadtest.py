"""`oarlock loadtest`."""

import inspect
import os
import sys
from pathlib import Path
from typing import Any

import typer

from oarlock_service.loadtest.errors import LoadTestError
from oarlock_service.loadtest.options import LoadTestOptions

MISSED, UNUSABLE, INTERRUPTED = 1, 2, 130


def loadtest(**given: Any) -> None:
    """Load-test an Open Inference v2 server with variable shapes: latency, new shapes, memory, replicas needed.

    Exits with 0 if the objectives hold, 1 if one is missed, and 2 for a usage or connection error.
    """
    try:
        raise typer.Exit(_run(LoadTestOptions(**given)))
    except (LoadTestError, OSError) as error:
        print(f"oarlock: {error}", file=sys.stderr)
        raise typer.Exit(UNUSABLE) from None


def _run(options: LoadTestOptions) -> int:
    import uvloop

    from oarlock_service.loadtest.session import run_test
    from oarlock_service.loadtest.sizing import with_sizing
    from oarlock_service.loadtest.stored import named_apart, read_result
    from oarlock_service.loadtest.terminal import print_summary

    for path in filter(None, [options.json, options.report]):
        _require_writable(path)
    results = [read_result(path) for path in options.compare or ()]
    paths: list[Path | None] = [*(options.compare or ())]
    if options.url:
        results.append(uvloop.run(run_test(options)))
        paths.append(options.json)
    if options.target_rate:
        results = [with_sizing(result, options.target_rate) for result in results]
    if options.json:
        options.json.write_text(results[-1].model_dump_json() + "\n", "utf-8")
    results = named_apart(results, paths)
    print_summary(results)
    if options.report:
        from oarlock_service.loadtest.report import render_report

        options.report.write_text(render_report(results), "utf-8")
    if not options.url:
        return 0
    return INTERRUPTED if results[-1].interrupted else 0 if results[-1].passed else MISSED


def _require_writable(path: Path) -> None:
    """Found out after the test, this would lose its result."""
    if not (os.access(path, os.W_OK) if path.exists() else path.parent.is_dir() and os.access(path.parent, os.W_OK)):
        raise LoadTestError(f"cannot write {path}: its folder is missing or read-only")


# Typer reads a command's options from its signature, and these are declared once, as the fields of LoadTestOptions.
loadtest.__signature__ = inspect.signature(LoadTestOptions)  # type: ignore[attr-defined]
loadtest.__annotations__ = LoadTestOptions.__annotations__
