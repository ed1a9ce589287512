"""However a request is framed, its reply is the right one for it, or a refusal."""

import asyncio
import gzip
import http.client
import json
import random
import shutil
import socket
import subprocess
import time
from contextlib import ExitStack, suppress
from itertools import chain, pairwise
from unittest.mock import Mock

import numpy as np
import pytest
import trustme
import uvicorn
from uvicorn.server import ServerState

from oarlock_service.http.buffers import AlignedBuffer
from oarlock_service.http.connection import Connection, Crowd
from tests.service.pictures import sample
from tests.service.scripted import Script, ScriptedServer
from tests.service.wire import Pending, occupy, row
from tests.support.server import ROOT, binary_request, read_outputs, wait_until

UPGRADE = {"Connection": "Upgrade, HTTP2-Settings", "Upgrade": "h2c", "HTTP2-Settings": "AAMAAABkAAQAAP__"}
PROBE = b"GET /v2/health/live HTTP/1.1\r\nHost: localhost\r\n\r\n"
MIB = 2**20


class Replies:
    """The replies of one connection, in order. None once it has ended."""

    def __init__(self, connection):
        self._file = connection.makefile("rb")

    def next(self):
        with suppress(ConnectionResetError):
            while line := self._file.readline():
                status, headers = int(line.split()[1]), http.client.parse_headers(self._file)
                if status != 100:
                    return status, headers, self._file.read(int(headers["content-length"]))
        return None


class Framed:
    """A request whose every number is its own, so that a byte of another's would show in its answer."""

    def __init__(self, number, length, *, binary=True, upgrade=False, chunked=False, gzipped=False, expect=False):
        self.x = np.full((1, length), number, np.float32)
        body, headers = binary_request({"x": self.x})
        if not binary:
            entry = {"name": "x", "datatype": "FP32", "shape": self.x.shape, "data": [number] * length}
            body, headers = json.dumps({"inputs": [entry]}).encode(), {}
        if gzipped:
            body, headers["Content-Encoding"] = gzip.compress(body, 1), "gzip"
        if chunked:
            pieces = [body[start : start + 70_000] for start in range(0, len(body), 70_000)]
            body = b"".join(b"%x\r\n%s\r\n" % (len(piece), piece) for piece in [*pieces, b""])
        headers |= {"Transfer-Encoding": "chunked"} if chunked else {"Content-Length": len(body)}
        headers |= (UPGRADE if upgrade else {}) | ({"Expect": "100-continue"} if expect else {})
        lines = ["POST /v2/models/double/infer HTTP/1.1", "Host: localhost", *(f"{k}: {v}" for k, v in headers.items())]
        self.head, self.body = "\r\n".join([*lines, "", ""]).encode(), body

    def assert_answered(self, reply):
        status, headers, body = reply
        assert status == 200, body
        np.testing.assert_array_equal(read_outputs(body, headers)["x_out"], 2 * self.x)


def test_an_upgrade_that_is_declined_is_an_ordinary_request(scripted):
    for number in range(1, 4):
        request = Framed(number, 75_000, upgrade=number > 1)
        with scripted.connect() as connection:
            connection.sendall(request.head)
            wait_until(lambda: scripted.metric("oarlock_requests_in_flight"))
            connection.sendall(request.body)
            request.assert_answered(Replies(connection).next())


@pytest.mark.parametrize("seeds", [range(25), pytest.param(range(25, 400), marks=pytest.mark.slow)])
def test_every_framing_gets_its_own_answer_or_a_refusal(scripted, seeds):
    for seed in seeds:
        dice = random.Random(seed)
        ways = ("binary", "upgrade", "chunked", "gzipped", "expect")
        # Only the last is large, since a client that pipelines must otherwise read while it writes.
        lengths = [*dice.choices([1, 300], k=dice.randrange(4)), dice.choice([1, 20_000, 75_000, 200_000])]
        requests = [
            Framed(10 * seed + index + 1, length, **{way: dice.random() < 0.5 for way in ways})
            for index, length in enumerate(lengths)
        ]
        gaps = dice.choices([b"", b"", b"\r\n"], k=len(requests))
        stream = b"".join(gap + each.head + each.body for gap, each in zip(gaps, requests, strict=True))
        ending = dice.choice(["whole", "whole", "short", "aborted"])
        if ending != "whole":
            stream = stream[: -dice.randint(1, len(requests.pop().body))]
        cuts = [0, *sorted(dice.choices(range(len(stream)), k=3)), len(stream)]
        with scripted.connect() as connection:
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            for start, end in pairwise(cuts):
                connection.sendall(stream[start:end])
                time.sleep(0.001)
            if ending == "aborted":
                continue
            replies = Replies(connection)
            for request in requests:
                request.assert_answered(replies.next())
            if ending == "short":
                connection.shutdown(socket.SHUT_WR)
                assert (reply := replies.next()) is None or reply[0] >= 400, seed
    wait_until(lambda: scripted.metric("oarlock_request_bytes") == scripted.metric("oarlock_requests_in_flight") == 0)


def test_a_buffer_shows_only_what_was_put_in_it():
    first = AlignedBuffer(MIB, 0)
    first.extend(b"\xff" * MIB)
    del first
    second = AlignedBuffer(MIB, 0)
    second.extend(b"own")
    assert second.contents() == b"own"
    assert bytes(second.contents().obj).count(0xFF) == 0


@pytest.mark.parametrize("flood", [PROBE, b"".join(vars(Framed(1, 1))[part] for part in ("head", "body"))])
def test_pipelined_requests_are_not_read_faster_than_they_are_answered(scripted, scripts, flood):
    before, sent = scripted.resident_bytes(), 0
    with occupy(scripted, scripts["double"], "double").socket as connection:
        connection.settimeout(0.2)
        for is_held in (True, False):
            with suppress(TimeoutError):
                while sent < 64 * MIB:
                    connection.sendall(flood * 1000)
                    sent += len(flood) * 1000
            assert sent < 64 * MIB or not is_held
            assert scripted.resident_bytes() < before + 16 * MIB
            scripts["double"].release()


@pytest.mark.parametrize(("count", "status"), [(99, 200), (100, 431), (10_000, 431)])
def test_the_number_of_headers_is_bounded(scripted, count, status):
    with scripted.connect() as connection:
        connection.sendall(PROBE[:-2] + b"a:b\r\n" * count + b"\r\n")
        assert Replies(connection).next()[0] == status


def test_unfinished_headers_share_one_bound(scripted):
    with ExitStack() as stack:
        connections = [stack.enter_context(scripted.connect()) for _ in range(450)]
        for connection in connections:
            connection.sendall(PROBE[:-2] + b"a: " + b"b" * 60_000)
        assert scripted.http.get("/v2/health/live").status_code == 200
        assert Replies(connections[-1]).next()[0] == 503


def test_unfinished_bodies_take_only_the_memory_that_is_counted(tmp_path):
    inputs, count = {"x": np.zeros((1, 60_000), np.float32)}, 200
    size = count * inputs["x"].nbytes
    with ScriptedServer(Script(tmp_path / "double").folder) as server, ExitStack() as stack:
        server.infer("double", inputs)
        before = server.resident_bytes()
        sockets = [stack.enter_context(Pending(server, "double", inputs, withhold=MIB).socket) for _ in range(count)]
        wait_until(lambda: server.metric("oarlock_requests_in_flight") == count)
        assert server.resident_bytes() < before + size / 2
        for connection in sockets:
            connection.sendall(inputs["x"].tobytes())  # All but as many bytes as the JSON takes.
        wait_until(lambda: server.metric("oarlock_request_bytes") >= size)
        assert server.resident_bytes() < before + size * 1.5


def test_a_client_that_never_takes_its_400_is_dropped():
    async def send_nonsense():
        aborted = asyncio.Event()
        transport = Mock(abort=aborted.set, get_extra_info=lambda *_: None, is_closing=lambda: transport.close.called)
        connection = Connection(uvicorn.Config(Mock(), log_config=None), ServerState(), Crowd(1, patience=600))
        connection.connection_made(transport)
        connection.data_received(b"nonsense\r\n\r\n")
        await asyncio.wait_for(aborted.wait(), 30)

    asyncio.run(send_nonsense())


def test_silent_tls_handshakes_are_bounded_and_stop_nobody(tmp_path):
    trustme.CA().issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(pem := tmp_path / "server.pem")
    options = ["--tls-cert", pem, "--max-connections", 2]
    with ScriptedServer(Script(tmp_path / "double").folder, *options) as server, ExitStack() as stack:
        silent = [stack.enter_context(server.connect()) for _ in range(5)]
        for connection in silent[:3]:
            connection.settimeout(30)  # less than the handshake's own limit
            assert connection.recv(1) == b""
        assert server.infer("double", row(1))["x_out"] == 2
        assert "Traceback" not in server.log


def test_a_new_connection_replaces_the_longest_idle_one_or_is_refused(tmp_path):
    script = Script(tmp_path / "double")
    with ScriptedServer(script.folder, "--max-connections", 2, "--workers", 2) as server, server.connect() as idle:
        busy = [occupy(server, script, "double") for _ in range(2)]
        assert idle.recv(1) == b""
        with server.connect() as third:
            status, _, body = Replies(third).next()
        assert status == 503 and b"--max-connections" in body
        script.release()
        assert [each.answer() for each in busy] == [[[0]], [[0]]]
        assert Pending(server, "double", row(1)).answer() == [[2]]


@pytest.mark.parametrize("with_the_request", [True, False])
def test_a_stray_line_break_does_not_keep_a_connection_alive(tmp_path, with_the_request):
    script = Script(tmp_path / "double")
    with ScriptedServer(script.folder, env={"KEEP_ALIVE_SECONDS": "0.2"}) as server, server.connect() as connection:
        connection.sendall(PROBE + b"\r\n" * with_the_request)
        replies = Replies(connection)
        assert replies.next()[0] == 200
        with suppress(OSError):
            connection.sendall(b"\r\n")
        assert replies.next() is None


@pytest.mark.slow
@pytest.mark.parametrize("program", ["curl", "java"])
@pytest.mark.parametrize("form", ["binary", "json", "picture"])
def test_clients_that_offer_http2_get_their_own_answers(demo, tmp_path, program, form):
    if not shutil.which(program):
        pytest.skip(f"needs {program}")
    path, (body, headers) = "/v2/models/shapes/infer", binary_request({"image": sample()})
    if form == "json":
        path, body, headers = "/v1/models/shapes:predict", json.dumps({"inputs": sample().tolist()}).encode(), {}
    elif form == "picture":
        path, body, headers = "/v1/models/shapes/image", (ROOT / "models/sample.png").read_bytes(), {}
    (file := tmp_path / "body").write_bytes(body)
    expected = demo.http.post(path, content=body, headers=headers)
    demo.infer("shapes", {"image": np.zeros_like(sample())})  # another caller, in between
    if program == "curl":
        options = [f"-H{name}: {value}" for name, value in headers.items()]
        command = ["curl", "-s", "--noproxy", "*", "--http2", "--data-binary", f"@{file}", *options, demo.url + path]
    else:
        command = ["java", ROOT / "tests/service/Post.java", demo.url + path, file, *chain(*headers.items())]
    answer = subprocess.run(command, check=True, stdout=subprocess.PIPE, timeout=120).stdout
    assert (expected.status_code, answer) == (200, expected.content)
