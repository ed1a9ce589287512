"""Replies stay within the memory limit, and no client stops another. The models are real programs."""

import json
import socket
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pytest

from tests.service.wire import Pending, assert_refused
from tests.support.programs import ProgramBuilder
from tests.support.server import Server, wait_until

MIB = 2**20
LIMIT = 96 * MIB


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """`swell` answers each number with 1,024. `grind` is a long list of launches, with no loop in it."""
    root = tmp_path_factory.mktemp("isolation")
    weights = np.random.default_rng(0).random((1024, 1024), np.float32) / 512
    program = ProgramBuilder()
    program.save(root / "swell", y=program.binary("matmul_v2", program.input("x", [-1, 1]), weights[:1]))
    program = ProgramBuilder()
    x, square = program.binary("matmul_v2", program.input("x", [-1, 1]), weights[:1]), program.parameter(weights)
    for _ in range(60):
        x = program.op("relu", program.binary("matmul_v2", x, square))
    program.save(root / "grind", y=x)
    with Server(root, "--memory-limit", LIMIT, "--workers", 1, "--threads", 1) as server:
        yield server


@pytest.fixture(autouse=True)
def leaves_nothing_behind(server):
    yield
    wait_until(lambda: server.metric("oarlock_request_bytes") == server.metric("oarlock_requests_in_flight") == 0)


def rows(mib):
    """An input whose answer has this size."""
    return {"x": np.ones((int(mib * 256), 1), np.float32)}


def growth(server):
    """Gives how far the server's peak has risen above its present size."""
    Path(f"/proc/{server.process.pid}/clear_refs").write_text("5")
    start, status = server.resident_bytes(), Path(f"/proc/{server.process.pid}/status")
    return lambda: int(status.read_text().partition("VmHWM:")[2].split()[0]) * 1024 - start


def unread(server, inputs, **parameters):
    """A connection whose reply has begun and is not being read, and the reply's status."""
    connection = Pending(server, "swell", inputs, **parameters).socket
    return connection, int(connection.recv(12, socket.MSG_WAITALL)[9:])


def test_a_json_reply_is_streamed_within_the_limit(server):
    grown = growth(server)
    with server.http.stream("POST", "/v1/models/swell:predict", json={"inputs": rows(24)["x"].tolist()}) as reply:
        commas = sum(chunk.count(b",") for chunk in reply.iter_bytes())
    assert (reply.status_code, commas) == (200, 24 * MIB // 4 - 1)
    assert grown() < 2 * 24 * MIB + 16 * MIB  # the arena and the outputs; their text alone is 75 MiB


def test_a_short_json_reply_has_a_length(server):
    reply = server.http.post("/v1/models/swell:predict", json={"inputs": rows(0.5)["x"].tolist()})
    assert int(reply.headers["content-length"]) == len(reply.content) > MIB


def test_outputs_that_could_never_fit_are_refused_before_they_are_computed(server):
    runs = server.metric("oarlock_batch_size_count")
    assert_refused(server.post_tensors("swell", rows(60)), 413)
    assert server.metric("oarlock_batch_size_count") == runs


def test_slow_readers_are_counted_and_leave_room_for_small_requests(server):
    grown = growth(server)
    with ExitStack() as stack:
        connections, statuses = zip(*(unread(server, rows(20)) for _ in range(8)), strict=True)
        for connection in connections:
            stack.enter_context(connection)
        assert statuses == (200,) * 3 + (503,) * 5
        assert server.metric("oarlock_request_bytes") >= 60 * MIB
        assert server.infer("swell", rows(0.25))["y"].shape == (64, 1024)
    assert grown() < LIMIT


def test_declared_lengths_take_no_memory(server):
    with ExitStack() as stack:
        for _ in range(3):
            head = b"POST /v2/models/swell/infer HTTP/1.1\r\nHost: x\r\nInference-Header-Content-Length: 9\r\n"
            stack.enter_context(server.connect()).sendall(head + b"Content-Length: %d\r\n\r\n" % (40 * MIB))
        wait_until(lambda: server.metric("oarlock_requests_in_flight") == 3)
        assert server.metric("oarlock_request_bytes") == 0
        assert server.post_tensors("swell", rows(8)).status_code == 200


def test_json_stops_being_written_when_its_client_leaves(server):
    before = {status: server.metric("oarlock_requests_total", status=status) for status in ("200", "499")}
    for _ in range(5):
        connection, status = unread(server, rows(16), binary_data_output=False)
        connection.close()
        assert status == 200
        wait_until(lambda: server.metric("oarlock_requests_in_flight") == 0)
    assert [server.metric("oarlock_requests_total", status=status) - before[status] for status in before] == [0, 5]


@pytest.mark.parametrize("cause", ["timeout", "leaving"])
def test_a_run_ends_early_with_its_request(server, cause):
    pending = Pending(server, "grind", rows(16), **({"timeout": 200_000} if cause == "timeout" else {}))
    if cause == "timeout":
        status, _, error = pending.reply()
        assert (status, "timeout passed" in error) == (503, True)
    else:
        wait_until(lambda: server.metric("oarlock_scopes", state="leased"))
        pending.socket.close()
    wait_until(lambda: server.metric("oarlock_workers_busy") == 0)
    assert server.metric("oarlock_batch_size_count", model="grind") == 0  # No run of it was finished.


def test_a_binary_body_without_its_header_is_told_so(server):
    entry = {"name": "x", "datatype": "FP32", "shape": [1, 1], "parameters": {"binary_data_size": 4}}
    reply = server.http.post("/v2/models/swell/infer", content=json.dumps({"inputs": [entry]}).encode() + bytes(4))
    assert_refused(reply, 400, "Inference-Header-Content-Length")
