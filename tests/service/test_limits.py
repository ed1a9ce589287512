import gzip

import numpy as np
import pytest

from oarlock_service.core.process import available_memory
from tests.service.scripted import Script, ScriptedServer
from tests.service.wire import Pending, assert_refused, enqueue, occupy, row, tensor
from tests.support.server import LENGTH_HEADER, wait_until

INFER = "/v2/models/double/infer"
MIB = 2**20


def of_size(mib):
    return {"x": np.zeros((1, int(mib * MIB) // 4), np.float32)}


@pytest.fixture(scope="module")
def tight(tmp_path_factory):
    """Little memory."""
    script = Script(tmp_path_factory.mktemp("tight") / "double")
    with ScriptedServer(script.folder, "--memory-limit", "24MiB", "--workers", 1) as server:
        server.script = script
        yield server


@pytest.fixture(scope="module")
def impatient(tmp_path_factory):
    with ScriptedServer(
        Script(tmp_path_factory.mktemp("impatient") / "double").folder, "--body-timeout", 0.3
    ) as server:
        yield server


def test_a_body_over_the_limit_is_refused_before_it_is_sent(scripted):
    status, _, error = Pending(scripted, "double", of_size(9), withhold=9 * MIB).reply()
    assert (status, error) == (413, "the body is over the limit of 8 MiB; send less or raise --max-body-size")


def test_a_client_that_sends_it_all_first_still_gets_the_refusal(scripted):
    assert Pending(scripted, "double", of_size(20), headers={"Connection": "close"}).reply()[0] == 413
    assert_refused(scripted.post_tensors("double", of_size(20)), 413, "--max-body-size")
    assert scripted.infer("double", row(1))["x_out"] == 2


def test_a_client_that_expects_100_continue_is_not_invited_to_send_too_much(scripted):
    pending = Pending(scripted, "double", of_size(9), withhold=10 * MIB, headers={"Expect": "100-continue"})
    reply = pending.socket.recv(4096)
    pending.socket.close()
    assert reply.startswith(b"HTTP/1.1 413") and b"connection: close" in reply


@pytest.mark.parametrize(
    ("body", "headers"),
    [(lambda: gzip.compress(bytes(50 * MIB), 1), {"Content-Encoding": "gzip"}), (lambda: iter([bytes(MIB)] * 9), {})],
)
def test_the_limit_also_holds_after_decompression_and_without_a_length(scripted, body, headers):
    reply = scripted.http.post(INFER, content=body(), headers={**headers, LENGTH_HEADER: "2"})
    assert_refused(reply, 413, "--max-body-size")


@pytest.mark.parametrize("path", [INFER, "/v1/models/double:predict"])
def test_json_has_a_lower_limit_and_the_refusal_says_so(scripted, path):
    assert_refused(scripted.http.post(path, content=b" " * 6 * MIB), 413, "5 MiB", "binary tensors may be larger")
    assert scripted.post_tensors("double", of_size(6)).status_code == 200


@pytest.mark.parametrize("shape", [[1, 2 * MIB], [0, 2**62], [2**62, 2**62]])
def test_a_tensor_over_the_limit_is_refused_by_its_shape(scripted, shape):
    assert_refused(scripted.http.post(INFER, json={"inputs": [tensor([], shape)]}), 413, "--max-tensor-size")


def test_deep_json_is_refused(scripted):
    assert_refused(scripted.http.post(INFER, content=b'{"inputs":' + b"[" * 100_000), 400, "--max-json-depth")


@pytest.mark.parametrize(
    ("path", "body", "cause"),
    [
        ("/v2/models/double/infer", '{"id": "1", LIST: 1}', "where a key must be"),
        ("/v1/models/double:predict", '{"inputs": [[1]], "signature_name": LIST}', "signature_name"),
    ],
)
def test_a_long_list_in_the_wrong_place_is_refused(scripted, path, body, cause):
    assert_refused(scripted.http.post(path, content=body.replace("LIST", str([0] * 20_000))), 400, cause)


def test_endless_headers_are_refused(scripted):
    with scripted.connect() as connection:
        connection.sendall(b"GET / HTTP/1.1\r\nCookie: ".ljust(64 * 1024, b"a"))
        assert b'{"error":"The headers are over the limit' in connection.recv(4096)


def test_waiting_bodies_count_against_the_memory_limit_and_leave_half_for_scopes(tight):
    running = occupy(tight, tight.script, "double", of_size(3))
    waiting = enqueue(tight, "double", of_size(3))
    assert tight.metric("oarlock_request_bytes") == pytest.approx(9 * MIB, abs=1000)  # with the first one's outputs
    reply = tight.post_tensors("double", of_size(5))
    tight.script.release()
    assert_refused(reply, 503, "no memory")
    assert reply.headers["retry-after"] == "1"
    assert (running.reply()[0], waiting.reply()[0]) == (200, 200)


def test_a_request_alone_may_have_most_of_the_memory_but_no_more(tight):
    wait_until(lambda: tight.metric("oarlock_request_bytes") == 0)
    assert tight.post_tensors("double", of_size(10)).status_code == 200
    assert_refused(tight.post_tensors("double", of_size(13)), 413, "needs 26 MiB", "--memory-limit")
    assert_refused(tight.post_tensors("double", of_size(25)), 413, "needs 25 MiB", "--memory-limit")


def test_a_client_that_leaves_halfway_through_its_body_leaves_nothing_behind(tight):
    with Pending(tight, "double", of_size(4), withhold=MIB).socket:
        wait_until(lambda: tight.metric("oarlock_request_bytes") > 3 * MIB)
    wait_until(lambda: tight.metric("oarlock_request_bytes") == tight.metric("oarlock_requests_in_flight") == 0)


def test_a_stalled_body_gives_way_to_requests_that_need_its_memory(tight):
    stalled = Pending(tight, "double", of_size(11), withhold=1)
    wait_until(lambda: tight.metric("oarlock_request_bytes") > 10 * MIB)
    wait_until(lambda: tight.post_tensors("double", of_size(2)).status_code == 200, seconds=30)
    status, _, error = stalled.reply()
    assert (status, "stalled while other requests needed" in error) == (408, True)


def test_a_body_that_stalls_gets_408(impatient):
    status, _, error = Pending(impatient, "double", row(1), withhold=1).reply()
    assert (status, error) == (408, "the body did not arrive within 0.3 s (--body-timeout)")


def test_connections_that_stall_before_a_request_are_closed(impatient):
    with impatient.connect() as silent, impatient.connect() as slow:
        slow.sendall(b"POST /v2/models")
        assert (silent.recv(1), slow.recv(1)) == (b"", b"")


def test_a_client_that_never_takes_its_reply_is_dropped(impatient):
    with Pending(impatient, "double", of_size(8)).socket as connection:
        assert connection.recv(5) == b"HTTP/"
        wait_until(lambda: impatient.metric("oarlock_request_bytes") == 0)


@pytest.mark.parametrize(
    ("groups", "files"),
    [
        ("0::/", {"memory.max": "1048576"}),
        ("0::/pod/box", {"pod/memory.max": "1048576", "pod/box/memory.max": "max"}),
        ("4:memory:/docker/1\n1:cpu:/", {"memory/memory.limit_in_bytes": "1048576"}),
    ],
)
def test_the_default_budget_follows_the_container(tmp_path, groups, files):
    assert available_memory(tmp_path) > MIB
    for name, text in {"proc/self/cgroup": groups, **{f"sys/fs/cgroup/{k}": v for k, v in files.items()}}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert available_memory(tmp_path) == MIB
