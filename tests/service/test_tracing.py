"""Spans, as a collector on loopback receives them."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from oarlock_service.core.tracing import start_tracing
from tests.pictures.conftest import toy_models  # noqa: F401
from tests.pictures.pages import coloured_lines, saved
from tests.support.server import Server, wait_until

TRACE, UNSAMPLED, CALLER = "ab" * 16, "ef" * 16, "cd" * 8


@pytest.fixture
def collector():
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            export = ExportTraceServiceRequest.FromString(self.rfile.read(int(self.headers["content-length"])))
            server.spans += [
                span for each in export.resource_spans for scope in each.scope_spans for span in scope.spans
            ]
            self.send_response(200)
            self.end_headers()

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.spans = []
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def test_a_request_joins_its_callers_trace_with_its_stages_and_models(toy_models, collector):  # noqa: F811
    env = {"OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{collector.server_port}", "NO_PROXY": "127.0.0.1"}
    with Server(*(toy_models / name for name in ("ocr", "ink", "colours")), env=env) as server:
        for trace, flags in [(UNSAMPLED, "00"), (TRACE, "01")]:
            headers = {"traceparent": f"00-{trace}-{CALLER}-{flags}"}
            assert server.http.post("/v1/models/ocr/image", content=saved(coloured_lines()), headers=headers).is_success
        server.process.terminate()  # Stopping sends what is left.
        wait_until(lambda: any(span.name == "infer ocr" for span in collector.spans))
    spans = {span.name: span for span in collector.spans}
    assert {span.trace_id.hex() for span in collector.spans} == {TRACE}
    root = spans.pop("infer ocr")
    assert root.parent_span_id.hex() == CALLER
    assert spans.keys() >= {"receive", "decode", "preprocess", "compute", "postprocess", "model ink", "model colours"}
    assert spans["model ink"].end_time_unix_nano <= spans["model colours"].start_time_unix_nano
    for span in spans.values():
        assert span.parent_span_id == root.span_id
        assert root.start_time_unix_nano <= span.start_time_unix_nano <= span.end_time_unix_nano


@pytest.mark.parametrize("switch", [{}, {"OTEL_SDK_DISABLED": "true"}, {"OTEL_TRACES_EXPORTER": "none"}])
def test_it_is_off_unless_the_variables_ask_for_it(monkeypatch, switch):
    endpoint = {"OTEL_EXPORTER_OTLP_ENDPOINT": "http://127.0.0.1:1"} if switch else {}
    monkeypatch.setattr("os.environ", endpoint | switch)
    assert start_tracing() is None
