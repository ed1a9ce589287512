"""`oarlock loadtest`."""

import inspect
import os
import sys
from pathlib import Path
from typing import Any

import typer

from oarlock_service.loadtest.errors import LoadTestError
from oarlock_service.loadtest.plan import Plan

MISSED, UNUSABLE, INTERRUPTED = 1, 2, 130


def loadtest(**options: Any) -> None:
    """Load-test an Open Inference v2 server with variable shapes: latency, the cost of a new shape, memory growth.

    Exits with 0 if the objectives hold, 1 if one is missed, and 2 for a usage or connection error.
    """
    try:
        raise typer.Exit(_run(Plan(**options)))
    except (LoadTestError, OSError) as error:
        print(f"oarlock: {error}", file=sys.stderr)
        raise typer.Exit(UNUSABLE) from None


def _run(plan: Plan) -> int:
    import uvloop

    from oarlock_service.loadtest.result import read_result
    from oarlock_service.loadtest.session import run_test
    from oarlock_service.loadtest.terminal import print_summary

    for path in filter(None, [plan.json, plan.report]):
        _require_writable(path)
    results = [read_result(path) for path in plan.compare or ()]
    status = 0
    if plan.url:
        result = uvloop.run(run_test(plan))
        results.append(result)
        status = INTERRUPTED if result.interrupted else 0 if result.passed else MISSED
        if plan.json:
            plan.json.write_text(result.model_dump_json() + "\n", "utf-8")
    print_summary(results)
    if plan.report:
        from oarlock_service.loadtest.report import render_report

        plan.report.write_text(render_report(results), "utf-8")
    return status


def _require_writable(path: Path) -> None:
    """Found out after the test, this would lose its result."""
    if not (os.access(path, os.W_OK) if path.exists() else path.parent.is_dir() and os.access(path.parent, os.W_OK)):
        raise LoadTestError(f"cannot write {path}: its folder is missing or read-only")


# Typer reads a command's options from its signature, and these are declared once, as the fields of Plan.
loadtest.__signature__ = inspect.signature(Plan)  # type: ignore[attr-defined]
loadtest.__annotations__ = Plan.__annotations__
