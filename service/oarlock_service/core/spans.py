"""A request's spans. This module needs the extra `otel`."""

import time
from collections.abc import Mapping
from importlib.metadata import version

from opentelemetry import propagate, trace
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SpanExporter

from oarlock_service.core.stopwatch import Stopwatch


class SpanReporter:
    def __init__(self, protocol: str | None) -> None:
        resource = Resource.create({"service.version": version("oarlock")})
        if str(resource.attributes["service.name"]).startswith("unknown_service"):
            resource = resource.merge(Resource({"service.name": "oarlock"}))
        provider = TracerProvider(resource=resource)  # Not the global one, with which FastAPI would add its own spans.
        provider.add_span_processor(BatchSpanProcessor(_exporter(protocol)))
        self._tracer = provider.get_tracer("oarlock")

    def __call__(
        self, headers: Mapping[str, str], stopwatch: Stopwatch, model: str, status: int, identity: str
    ) -> None:
        epoch = time.time_ns() - time.monotonic_ns()

        def moment(seconds: float) -> int:
            return epoch + round(seconds * 1e9)

        root = self._tracer.start_span(
            f"infer {model}".strip(),
            propagate.extract(headers),
            trace.SpanKind.SERVER,
            {"oarlock.model": model, "oarlock.status": status, "oarlock.request_id": identity},
            start_time=moment(stopwatch.started),
        )
        if root.is_recording():
            parent, stages = trace.set_span_in_context(root), stopwatch.stages
            for name, (first, last) in list(stopwatch.extents.items()):
                attributes = {"oarlock.seconds": stages[name]} if name in stages else {}
                self._tracer.start_span(name, parent, attributes=attributes, start_time=moment(first)).end(moment(last))
        if status >= 500:
            root.set_status(trace.StatusCode.ERROR)
        root.end()


def _exporter(protocol: str | None) -> SpanExporter:
    if protocol == "grpc":
        from opentelemetry.exporter.otlp.proto.grpc.trace_exporter import OTLPSpanExporter as GrpcExporter

        return GrpcExporter()
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter

    return OTLPSpanExporter()
