import re

import numpy as np
import pytest

from tests.service.scripted import BUG, NO_MEMORY, POISON
from tests.service.wire import assert_refused, occupy, row
from tests.support.server import ROOT

STAGES = ["receive", "decode", "infer_shape", "queue", "transfer", "compute", "encode"]


def test_requests_are_counted_by_status_size_and_stage(scripted):
    watched = [
        ("oarlock_requests_total", {"status": "200"}, 2),
        ("oarlock_requests_total", {"status": "400"}, 1),
        ("oarlock_request_seconds_count", {"size": "64KiB"}, 1),
        ("oarlock_request_seconds_count", {"size": "4MiB"}, 1),
        *(("oarlock_stage_seconds_count", {"stage": stage}, 2) for stage in STAGES),
        ("oarlock_stage_seconds_sum", {"stage": "compute"}, 0.004),
        ("oarlock_batch_size_count", {}, 2),
        ("oarlock_device_seconds_total", {}, 0.5),
        ("oarlock_transferred_bytes_total", {}, 4 + 2_000_000),
    ]

    def read():
        samples = [sample for sample in scripted.samples() if sample.labels.get("model") == "other"]
        return np.array(
            [sum(s.value for s in samples if s.name == n and ls.items() <= s.labels.items()) for n, ls, _ in watched]
        )

    before = read()
    for inputs in (row(1), row(POISON), {"x": np.ones((1, 500_000), np.float32)}):
        scripted.post_tensors("other", inputs)
    assert read() - before == pytest.approx([change for *_, change in watched])


def test_gauges_show_what_is_going_on(scripted, scripts):
    running = occupy(scripted, scripts["double"], "double")
    assert scripted.metric("oarlock_workers_busy") == scripted.metric("oarlock_requests_in_flight") == 1
    assert scripted.metric("oarlock_model_state", model="double", state="ready") == 1
    assert scripted.metric("process_resident_memory_bytes") == pytest.approx(scripted.resident_bytes(), rel=0.2)
    scripts["double"].release()
    running.answer()


def test_the_docs_list_exactly_the_metrics_that_exist(scripted):
    scripted.infer("double", row(1))
    served = set(re.findall(r"^# TYPE (oarlock_\w+)", scripted.http.get("/metrics").text, re.MULTILINE))
    assert served == set(re.findall(r"^\| `(oarlock_\w+)`", (ROOT / "docs/metrics.md").read_text(), re.MULTILINE))


def test_statistics_have_what_perf_analyzer_reads(scripted):
    def read():
        entries = scripted.http.get("/v2/models/stats").json()["model_stats"]
        return next(entry for entry in entries if entry["name"] == "other")

    before = read()
    for value in (1, 2, POISON):
        scripted.post_tensors("other", row(value))
    after = read()
    assert scripted.http.get("/v2/models/other/versions/1/stats").json() == {"model_stats": [after]}
    assert [after[key] - before[key] for key in ("inference_count", "execution_count")] == [2, 2]
    counts = {
        key: total["count"] - before["inference_stats"][key]["count"] for key, total in after["inference_stats"].items()
    }
    twice = ["success", "queue", "compute_input", "compute_infer", "compute_output"]
    assert counts == {**dict.fromkeys(twice, 2), "fail": 1, "cache_hit": 0, "cache_miss": 0}
    assert (
        after["inference_stats"]["compute_infer"]["ns"] - before["inference_stats"]["compute_infer"]["ns"] == 4 * 10**6
    )


def test_every_reply_has_its_times_and_an_id(scripted):
    timing = scripted.post_tensors("double", row(1)).headers["server-timing"]
    assert re.findall(r"(\w+);dur=[\d.]+", timing) == [*STAGES, "total"]
    for given, kept in [("trace-17", True), ('a"b<c>', False), ("a" * 200, False)]:
        headers = scripted.http.get("/nowhere", headers={"X-Request-Id": given}).headers
        assert re.fullmatch(given if kept else "[0-9a-f]{16}", headers["x-request-id"])
        assert headers["server-timing"].startswith("total;dur=")


def test_a_callers_text_reaches_no_label_and_forges_no_log_line(scripted):
    assert_refused(scripted.post_tensors("evil%0Aforged%1B%E2%80%A8", row(1)), 404)
    assert "evil" not in scripted.http.get("/metrics").text
    assert scripted.metric("oarlock_requests_total", model="", status="404") >= 1
    (line,) = [line for line in scripted.log.splitlines() if "forged" in line]
    assert "status=404" in line and line.isprintable()


def test_a_failed_run_leaves_the_server_working(scripted):
    assert_refused(scripted.post_tensors("double", row(NO_MEMORY)), 503)
    reply = scripted.post_tensors("double", row(BUG))
    assert_refused(reply, 500, reply.headers["x-request-id"])
    assert "ZeroDivisionError" in scripted.log and "ZeroDivisionError" not in reply.text
    assert scripted.infer("double", row(1))["x_out"] == 2
