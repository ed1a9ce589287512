"""OpenTelemetry spans, made from a request's stopwatch once it has ended, so that a request pays nothing meanwhile."""

import os
from collections.abc import Callable, Mapping
from importlib.util import find_spec

from oarlock_service.core.stopwatch import Stopwatch
from oarlock_service.logs import log

Report = Callable[[Mapping[str, str], Stopwatch, str, int, str], None]
"""Takes a request's headers, stopwatch, model, status and id."""


def start_tracing() -> Report | None:
    """None unless the standard variables ask for traces over OTLP."""
    variable = os.environ.get
    has_endpoint = variable("OTEL_EXPORTER_OTLP_ENDPOINT") or variable("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT")
    exporters = variable("OTEL_TRACES_EXPORTER") or ("otlp" if has_endpoint else "none")
    if "otlp" not in exporters.split(",") or variable("OTEL_SDK_DISABLED", "").lower() == "true":
        return None
    if not (find_spec("opentelemetry") and find_spec("opentelemetry.exporter")):
        log.warning("OTEL_* asks for traces, but none are sent: install Oarlock with its extra, oarlock[otel]")
        return None
    from oarlock_service.core.spans import SpanReporter

    return SpanReporter(variable("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL") or variable("OTEL_EXPORTER_OTLP_PROTOCOL"))
