"""One HTML page that needs nothing else: no script, no font, no request."""

import base64
from collections.abc import Sequence
from importlib import resources

import jinja2

from oarlock_service.loadtest.plots import colour, plots
from oarlock_service.loadtest.result import LoadTestResult
from oarlock_service.loadtest.terminal import COLUMNS, cells, chart_values
from oarlock_service.loadtest.text import ms


def render_report(results: Sequence[LoadTestResult]) -> str:
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters.update(ms=ms, cells=cells, colour=colour, chart_values=chart_values)
    environment.filters.update(base64=lambda data: base64.b64encode(data).decode())
    template = environment.from_string((resources.files(__package__) / "report.html").read_text("utf-8"))
    return template.render(results=results, columns=COLUMNS, plots=list(plots(results)))
