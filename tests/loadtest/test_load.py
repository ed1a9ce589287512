"""Against servers with known delays and faults. A busy machine only adds time, so bounds from above are loose."""

import asyncio
import json
import signal
import socket
import ssl
import subprocess
import sys
import time
from pathlib import Path

import pytest
from aiohttp import web

from tests.loadtest.fake_server import FakeServer, answer, delayed
from tests.loadtest.reports import headline
from tests.support.server import wait_until

SMALL = "--shape x=1,3,4,4"


def test_percentiles_of_known_delays(loadtest):
    delays = [0.02] * 80 + [0.4] * 18 + [0.8] * 2
    with FakeServer(behaviour=delayed(lambda number, _: delays[number * 37 % 100])) as server:
        outcome = loadtest(server, f"{SMALL} --requests 100 --concurrency 20 --warmup 0")
    latency = outcome.level["latency_ms"]
    assert 20 <= latency["p50"] < 400 <= latency["p90"] < 800 <= latency["p99"] <= latency["max"]
    assert (outcome.status, len(server.received)) == (0, 100)
    assert server.most_in_flight <= 20
    assert outcome.level["throughput"] == pytest.approx(100 / outcome.level["seconds"])


def test_a_stall_shows_in_the_open_loops_tail(loadtest):
    stalled_until = []

    def delay(number, _):
        if number == 20:
            stalled_until.append(time.monotonic() + 2)
        return max([0] + [end - time.monotonic() for end in stalled_until])

    with FakeServer(behaviour=delayed(delay)) as server:
        outcome = loadtest(server, f"{SMALL} --rate 100 --requests 200 --warmup 0 --max-p99 500")
    assert outcome.level["latency_ms"]["p99"] > 1500
    assert outcome.level["latency_ms"]["p50"] > 500  # a closed loop would have met the stall with one request
    assert outcome.status == 1


def test_the_open_loop_keeps_its_rate_for_its_duration(loadtest):
    with FakeServer(behaviour=delayed(lambda *_: 0.1)) as server:
        outcome = loadtest(server, f"{SMALL} --rate 400 --duration 0.5")
    assert 160 < outcome.level["requests"] < 240
    assert outcome.level["seconds"] >= 0.5


def test_the_warm_up_is_the_largest_shape_and_is_kept_apart(loadtest):
    with FakeServer(behaviour=delayed(lambda number, _: 0.6 * (number == 0))) as server:
        outcome = loadtest(server, "--shape x=1,3,2:9,2:9 --requests 10 --warmup 2")
    assert server.shapes[:2] == [(1, 3, 9, 9)] * 2
    assert (outcome.result["warmup_requests"], outcome.level["requests"], len(server.received)) == (2, 10, 12)
    assert outcome.level["latency_ms"]["max"] < 600


@pytest.mark.parametrize(("option", "connections"), [("", 1), ("--new-connections", 8)])
def test_connections(loadtest, option, connections):
    with FakeServer() as server:
        loadtest(server, f"{SMALL} --requests 8 --warmup 0 {option}")
    assert len(server.ports) == connections


@pytest.mark.parametrize("concurrency", [1, 4])
def test_a_server_that_is_slow_on_new_shapes_is_named(loadtest, concurrency):
    seen = set()

    def delay(_, shape):
        new = shape not in seen
        seen.add(shape)
        return 0.04 if new else 0.001

    with FakeServer(behaviour=delayed(delay)) as server:
        outcome = loadtest(server, f"--shape x=1,3,2:5,2:5 --requests 90 --concurrency {concurrency}")
    ((verdict, text),) = outcome.said("new shapes")
    assert (verdict, outcome.status) == ("warning", 0)
    assert "New shapes are slow" in text
    assert "New shapes are slow" in outcome.output
    assert outcome.result["new_shapes"]["first_ms"] >= 40


def test_a_leak_is_named_and_misses_the_limit(loadtest):
    with FakeServer(behaviour=delayed(lambda *_: 0.01), resident_mib=lambda count: 100 + count) as server:
        outcome = loadtest(server, f"{SMALL} --requests 60 --warmup 20 --max-memory-growth 49%")
    assert "from 120 to 180 MiB" in outcome.said("memory")[0][1]
    assert "a leak" in outcome.output
    assert ("missed", "Memory growth is 50.0%, over the limit of 49%.") in outcome.said("objectives")
    assert outcome.status == 1
    assert [(stage["name"], stage["mean_ms"]) for stage in outcome.result["stages"]] == [("compute", 4)]


def test_memory_that_the_warm_up_took_is_no_growth(loadtest):
    with FakeServer(resident_mib=lambda count: 300 if count else 100) as server:
        outcome = loadtest(server, f"{SMALL} --requests 5 --max-memory-growth 1MiB")
    assert (outcome.status, outcome.said("memory")[0][0]) == (0, "ok")


async def unreliable(number, _):
    if number == 3:
        await asyncio.sleep(60)
    if number == 4:
        raise asyncio.CancelledError  # the connection is dropped
    if number in (5, 6):
        return web.json_response({"error": "busy"}, status=503)
    return web.Response(status=307, headers={"Location": "/v2/models/m/infer"}) if number == 7 else None


@pytest.mark.parametrize(("option", "status"), [("", 1), ("--max-error-rate 25%", 0)])
def test_errors_are_counted_by_cause_and_nothing_is_retried(loadtest, option, status):
    with FakeServer(behaviour=unreliable) as server:
        outcome = loadtest(server, f"{SMALL} --requests 20 --warmup 0 --timeout 0.5 {option}")
    counts = {error["cause"]: error["count"] for error in outcome.level["errors"]}
    assert counts == {"HTTP 503": 2, "HTTP 307": 1, "timeout": 1, "connection lost": 1}
    assert "2 of 20 failed with HTTP 503: busy" in outcome.output
    assert (outcome.status, outcome.level["succeeded"], len(server.received)) == (status, 15, 20)


@pytest.mark.parametrize(("code", "status", "sent"), [(400, 2, 3), (500, 1, 8), (429, 1, 8)])
def test_a_refused_warm_up_stops_the_test_but_a_failing_server_is_measured(loadtest, code, status, sent):
    async def refuse(*_):
        return web.json_response({"error": "sides must be multiples of 32"}, status=code)

    with FakeServer(behaviour=refuse) as server:
        outcome = loadtest(server, f"{SMALL} --requests 5")
    assert (outcome.status, len(server.received)) == (status, sent)
    assert f"HTTP {code}: sides must be multiples of 32" in outcome.output


@pytest.mark.parametrize(
    ("option", "best", "missed"), [("", 4, [False, False, True]), ("--max-p99 1", None, [True] * 3)]
)
def test_a_sweep_finds_the_highest_throughput_within_the_objectives(loadtest, option, best, missed):
    async def behaviour(number, _):
        await asyncio.sleep(0.1)
        return web.Response(status=429) if number == 20 else None

    with FakeServer(behaviour=behaviour) as server:
        outcome = loadtest(server, f"{SMALL} --concurrency 1,4,8 --requests 8 --warmup 0 {option}")
    assert [(level["load"], bool(level["missed"])) for level in outcome.result["levels"]] == list(
        zip([1, 4, 8], missed, strict=True)
    )
    assert outcome.status == (0 if best else 1)
    assert ("requests/s at concurrency 4" in outcome.output) == bool(best)
    assert "12.50% of the requests failed" in outcome.output


@pytest.mark.parametrize(("requests", "verdict", "status"), [(13, "missed", 1), (99, "missed", 1), (100, "ok", 0)])
def test_a_p99_is_approved_only_from_enough_answers(loadtest, requests, verdict, status):
    with FakeServer() as server:
        outcome = loadtest(server, f"{SMALL} --requests {requests} --warmup 0 --max-p99 60000")
    ((said, text),) = outcome.said("objectives")
    assert (said, outcome.status, "too few" in text) == (verdict, status, bool(status))


@pytest.mark.parametrize("fate", ["dies", "is restarted"])
def test_nothing_is_approved_of_a_server_that_is_lost_midway(loadtest, fate):
    async def behaviour(number, _):
        if number == 15 and fate == "dies":
            await server.die()

    def metrics(count):
        return {"process_start_time_seconds": time.time() if count > 15 else 1000}

    with FakeServer(behaviour=behaviour, resident_mib=lambda _: 100, metrics=metrics) as server:
        options = "--requests 10 --concurrency 1,2,4 --warmup 0 --verify --max-memory-growth 5% --target-rate 100"
        outcome = loadtest(server, f"{SMALL} {options} --report r.html")
    assert (outcome.status, len(outcome.result["levels"]), outcome.result["sizing"]) == (1, 2, None)
    assert "stopped answering, or was restarted, at concurrency 2" in outcome.said("server")[0][1]
    assert outcome.said("memory")[0][0] == "note"
    assert ("missed", "Memory growth could not be measured to the end.") in outcome.said("objectives")
    assert "differ" not in outcome.output
    assert headline("r.html")[0].items() >= {("objectives", "server lost"), ("memory growth", "not judged")}


def test_a_request_that_fails_when_it_is_sent_again_is_no_difference(loadtest):
    async def behaviour(number, _):
        if number == 7:
            await server.die()

    with FakeServer(behaviour=behaviour) as server:
        outcome = loadtest(server, f"{SMALL} --requests 5 --warmup 0 --verify")
    assert (outcome.status, outcome.result["verification"]["checked"]) == (1, 2)
    assert "failed with connection lost" in outcome.said("answers")[0][1]
    assert "differ" not in outcome.output


def test_the_tester_says_when_it_cannot_keep_up(loadtest):
    with FakeServer() as server:
        outcome = loadtest(server, "--shape x=1,3,8,8 --rate 100000 --requests 1500")
    assert outcome.said("tester")


@pytest.mark.parametrize("mixes_up", [False, True])
def test_verify_catches_answers_that_depend_on_other_traffic(loadtest, mixes_up):
    async def behaviour(*_):
        await asyncio.sleep(0.005)
        return answer(float(server.received[-1]["x"].sum())) if mixes_up else None

    with FakeServer(behaviour=behaviour) as server:
        outcome = loadtest(server, f"{SMALL} --requests 40 --concurrency 4 --warmup 0 --verify")
    assert (outcome.result["verification"]["checked"], len(server.received)) == (20, 60)
    assert outcome.status == mixes_up
    assert ("values of sum differ" in outcome.output) == mixes_up


def test_api_key_and_tls(loadtest, monkeypatch):
    make = "req -x509 -newkey ed25519 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1 -keyout key -out cert"
    subprocess.run(["openssl", *make.split()], check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain("cert", "key")
    Path("secret").write_bytes(b"\xef\xbb\xbfsesame\r\n")
    with FakeServer(api_key="sesame", tls=tls) as server:
        for options, message in [("", "--ca-file"), ("--ca-file secret", "no PEM"), ("--ca-file cert", "API_KEY")]:
            outcome = loadtest(server, f"{SMALL} {options}")
            assert (outcome.status, message in outcome.output) == (2, True)
        assert loadtest(server, f"{SMALL} --requests 2 --ca-file cert --api-key-file secret").status == 0
        monkeypatch.setenv("OARLOCK_API_KEY", "sesame")
        outcome = loadtest(server, f"{SMALL} --requests 2 --ca-file cert")
    assert outcome.status == 0
    assert "sesame" not in json.dumps(outcome.result)


def test_the_key_does_not_go_to_metrics_elsewhere(loadtest, monkeypatch):
    monkeypatch.setenv("OARLOCK_API_KEY", "sesame")
    with FakeServer() as server, FakeServer(api_key="sesame", resident_mib=lambda _: 1) as elsewhere:
        options = f"{SMALL} --requests 2 --metrics-url {elsewhere.url}/metrics"
        assert loadtest(server, options).result["memory"] is None
        elsewhere.api_key = None
        assert loadtest(server, options).result["memory"]["end_mib"] == 1


def test_a_server_out_of_reach(loadtest):
    with socket.socket() as bound:  # it holds the port, and does not listen
        bound.bind(("127.0.0.1", 0))
        outcome = loadtest(None, f"127.0.0.1:{bound.getsockname()[1]} --model m {SMALL}")
    assert outcome.status == 2
    assert "cannot reach http://127.0.0.1:" in outcome.output


@pytest.mark.parametrize("url", ["ftp://127.0.0.1", "http://", "http://127.0.0.1:99999"])
def test_a_bad_url(loadtest, url):
    outcome = loadtest(None, f"{url} --model m")
    assert (outcome.status, "is not a URL" in outcome.output) == (2, True)


def test_ctrl_c_writes_what_was_measured(tmp_path):
    with FakeServer(behaviour=delayed(lambda number, _: 60 * (number == 10))) as server:
        options = f"{server.url} --model m {SMALL} --duration 30 --warmup 0 --json r.json --report r.html"
        command = [sys.executable, "-m", "oarlock_service", "loadtest", *options.split()]
        with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE, text=True) as process:
            wait_until(lambda: len(server.received) > 10)
            process.send_signal(signal.SIGINT)
            assert "Traceback" not in process.communicate()[1]
    result = json.loads((tmp_path / "r.json").read_text())
    assert (process.returncode, result["interrupted"], result["levels"][0]["requests"]) == (130, True, 10)
    assert "was interrupted" in (tmp_path / "r.html").read_text()
