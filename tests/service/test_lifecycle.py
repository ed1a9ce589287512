"""Starting, access, faults and stopping."""

import json
import signal
import socket
import ssl

import pytest
import trustme
from typer.testing import CliRunner

from oarlock.errors import OarlockError
from oarlock_service import cli, server
from oarlock_service.settings import Settings
from tests.service.scripted import FAULT, Script, ScriptedServer
from tests.service.wire import Pending, assert_refused, enqueue, occupy, row
from tests.support.server import Server, binary_request, wait_until


@pytest.fixture
def parse(monkeypatch):
    def run(*arguments, **env):
        seen = []
        monkeypatch.setattr(server, "run_server", seen.append)
        result = CliRunner().invoke(cli.app, ["serve", *arguments], env={"COLUMNS": "200", **env})
        return seen[0] if seen else result

    return run


def test_the_defaults_are_safe(parse):
    settings = parse()
    assert (settings.host, settings.port, settings.model_control) == ("127.0.0.1", 8000, False)
    assert settings.max_queue >= 16


def test_options_come_from_the_environment_unless_given(parse):
    settings = parse("--workers", "3", OARLOCK_WORKERS="5", OARLOCK_MEMORY_LIMIT="2Gi", OARLOCK_WATCH="true")
    assert (settings.workers, settings.memory_limit, settings.watch) == (3, 2 * 2**30, True)
    assert parse(OARLOCK_PORT="9000").port == 9000


def test_the_variables_that_kubernetes_injects_are_harmless(parse):
    assert parse(OARLOCK_PORT="tcp://10.96.0.7:80", OARLOCK_SERVICE_HOST="10.96.0.7") == parse()


@pytest.mark.parametrize(
    "option", ["--memory-limit=lots", "--max-body-size=0", "--port=70000", "--workers=0", "--precision=int8"]
)
def test_a_bad_option_is_named(parse, option):
    result = parse(option)
    assert (result.exit_code, option.partition("=")[0] in result.output) == (2, True)


def test_a_taken_port_is_one_line_without_a_traceback():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        status, log = Server("--port", taken.getsockname()[1]).exit_status_and_log()
    assert (status, log.count("\n"), "another --host or --port" in log) == (1, 1, True), log


def test_cuda_without_a_gpu_is_one_line_without_a_traceback():
    status, log = Server("--device", "cuda", env={"CUDA_VISIBLE_DEVICES": ""}).exit_status_and_log()
    assert (status, log.count("\n"), log.startswith("oarlock: ")) == (1, 1, True), log


def test_an_empty_key_is_an_error_and_not_an_open_door(monkeypatch):
    monkeypatch.setenv("OARLOCK_API_KEY", " ")
    with pytest.raises(OarlockError, match="OARLOCK_API_KEY must hold"):
        Settings().read_api_key()
    monkeypatch.setenv("OARLOCK_API_KEY", "secret")
    assert Settings().read_api_key() == "secret"


def test_the_key_guards_all_but_the_probes_over_tls(tmp_path):
    authority, trust = trustme.CA(), ssl.create_default_context()
    authority.configure_trust(trust)
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(tmp_path / "tls.pem")
    (tmp_path / "key").write_bytes("s3cret\r\n".encode("utf-8-sig"))
    access = ["--tls-cert", tmp_path / "tls.pem", "--api-key-file", tmp_path / "key"]
    body, framing = binary_request(row(*range(50_000)))

    with ScriptedServer(Script(tmp_path / "private").folder, *access, verify=trust) as secure:
        assert secure.url.startswith("https://")
        for path in ("/", "/v2/health/live", "/v2/health/ready", "/v2/models/private/ready", "/docs", "/openapi.json"):
            assert secure.http.get(path).status_code == 200
        assert "private" not in secure.http.get("/openapi.json").text
        for path in ("/v2", "/v2/models/private", "/v2/models/stats", "/v1/models", "/metrics"):
            assert_refused(secure.http.get(path), 401, "API key")
        for headers, status in [
            ({}, 401),
            ({"Authorization": "Bearer s3cre"}, 401),
            ({"Authorization": "Bearer é".encode()}, 401),
            ({"Authorization": "bearer s3cret"}, 200),
            ({"X-API-Key": "s3cret"}, 200),
        ]:
            reply = secure.http.post("/v2/models/private/infer", content=body, headers=framing | headers)
            assert reply.status_code == status
        assert "s3cre" not in secure.log


def test_a_sticky_device_error_fails_the_probes_and_the_log_can_be_json(tmp_path):
    with ScriptedServer(Script(tmp_path / "m").folder, "--log-format", "json") as faulty:
        assert_refused(faulty.post_tensors("m", row(FAULT)), 503, "illegal memory access")
        assert_refused(faulty.http.get("/v2/health/live"), 503, "illegal memory access")
        assert {faulty.http.get(path).status_code for path in ("/", "/v2/health/ready", "/v2/models/m/ready")} == {503}
        events = [json.loads(line) for line in faulty.log.splitlines()]
        assert [event["status"] for event in events if event["message"] == "request"] == [503]


def test_sigterm_turns_readiness_off_finishes_every_request_and_exits_0(tmp_path):
    script = Script(tmp_path / "m")
    with ScriptedServer(script.folder, "--workers", 1) as stopping:
        running, waiting = occupy(stopping, script, "m", row(1)), enqueue(stopping, "m", row(2))
        headers_only = Pending(stopping, "m", row(3), withhold=10_000)
        wait_until(lambda: stopping.metric("oarlock_requests_in_flight") == 3)

        stopping.process.send_signal(signal.SIGTERM)
        wait_until(lambda: stopping.http.get("/v2/health/ready").status_code == 503)
        live = stopping.http.get("/v2/health/live")
        assert (live.status_code, live.headers["connection"]) == (200, "close")

        script.release()
        assert [running.answer(), waiting.answer(), headers_only.finish().answer()] == [[[2]], [[4]], [[6]]]
        assert stopping.process.wait(30) == 0
        assert "Traceback" not in stopping.log
