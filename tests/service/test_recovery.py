"""The server carries on through trouble around it, or recovers by itself."""

import os
import resource
import shutil
import socket
import subprocess
import sys

import httpx
import pytest

from tests.pictures.conftest import toy_models  # noqa: F401
from tests.service.scripted import Script, ScriptedServer
from tests.service.test_limits import MIB, of_size
from tests.service.test_repository import factor, index
from tests.service.wire import Pending, assert_refused
from tests.support.server import ROOT, Server, wait_until


@pytest.fixture(scope="module")
def watching(tmp_path_factory):
    root = tmp_path_factory.mktemp("recovery") / "models"
    Script(root / "first")
    with ScriptedServer(root, "--watch", "--memory-limit", "24MiB") as server:
        server.root = root
        yield server


def publish(server, name, **script):
    (server.root / name).parent.mkdir(exist_ok=True)
    Script(server.root / ".staging", **script).folder.rename(server.root / name)


def is_served(server, name):
    return server.http.get(f"/v2/models/{name}/ready").status_code == 200


def test_a_moment_without_file_descriptors_passes(watching):
    limits = resource.prlimit(watching.process.pid, resource.RLIMIT_NOFILE)
    resource.prlimit(watching.process.pid, resource.RLIMIT_NOFILE, (3, limits[1]))
    try:
        publish(watching, "later", factor=5)
        watching.wait_for_log("cannot follow the model folders.*Too many open files")
    finally:
        resource.prlimit(watching.process.pid, resource.RLIMIT_NOFILE, limits)
    wait_until(lambda: is_served(watching, "later"))
    assert (factor(watching, "first"), factor(watching, "later")) == (2, 5)


def test_a_version_that_came_while_memory_was_short_loads_once_there_is_room(watching):
    with Pending(watching, "first", of_size(20), withhold=1).socket:
        wait_until(lambda: watching.metric("oarlock_request_bytes") > 19 * MIB)
        publish(watching, "heavy/1", factor=3, weights=8 * MIB)
        wait_until(lambda: "other requests hold" in index(watching, "heavy").get("1", ("", ""))[1])
    wait_until(lambda: is_served(watching, "heavy"))
    assert factor(watching, "heavy") == 3


def test_a_folder_whose_name_is_not_utf8_is_served_under_an_escaped_name(watching):
    publish(watching, os.fsdecode(b"caf\xe9"), factor=4)
    broken = watching.root / os.fsdecode(b"bris\xe9")
    broken.mkdir()
    (broken / "model.pdmodel").write_text("{")
    wait_until(lambda: is_served(watching, r"caf\xe9") and "damaged" in str(index(watching, r"bris\xe9")))
    assert factor(watching, r"caf\xe9") == 4
    for path in ("/metrics", "/v2/models", "/v2/models/stats", "/openapi.json"):
        assert watching.http.get(path).status_code == 200
    assert_refused(watching.post_tensors(r"bris\xe9", of_size(0)), 503, "damaged")


@pytest.mark.parametrize("place", ["unpacked/export", "versioned/1/export"])
def test_a_model_one_folder_too_deep_is_named(watching, place):
    Script(watching.root / place)
    watching.wait_for_log(f"{place} holds a model that is not served: it lies one folder too deep")


@pytest.mark.parametrize("volume", [".", "first"])
def test_a_volume_that_is_briefly_empty_unloads_nothing(tmp_path, volume):
    root, witness = tmp_path / "models", tmp_path / "others"
    Script(root / "first")
    Script(root / "second")
    witness.mkdir()
    with ScriptedServer(root, witness, "--watch") as server:
        (root / volume).rename(tmp_path / "away")
        (root / volume).mkdir()
        server.root = witness
        publish(server, "witness")  # Once this is served, the empty folder has been seen twice.
        wait_until(lambda: is_served(server, "witness"))
        assert (factor(server, "first"), factor(server, "second")) == (2, 2)
        assert "unloaded" not in server.log


def test_a_pipeline_is_served_once_its_missing_model_arrives(toy_models, tmp_path):  # noqa: F811
    for name in ("ocr", "ink"):
        shutil.copytree(toy_models / name, tmp_path / name)
    with Server(tmp_path, "--watch") as server:
        assert server.http.get("/v2/health/ready").status_code == 503
        assert "the recognizer of 'ocr' is missing" in index(server, "ocr")["1"][1]
        shutil.copytree(toy_models / "colours", tmp_path / ".staging").rename(tmp_path / "colours")
        wait_until(lambda: server.http.get("/v2/health/ready").status_code == 200)
        assert server.http.post("/v1/models/ocr/image", content=(ROOT / "models/sample.png").read_bytes()).is_success


def test_a_full_disk_under_the_log_stops_nothing():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [sys.executable, "-m", "oarlock_service", "serve", "--device", "cpu", "--port", str(port)]

    def status(path):
        assert server.poll() is None
        try:
            return httpx.get(f"http://127.0.0.1:{port}{path}", trust_env=False).status_code
        except httpx.TransportError:
            return None

    with open("/dev/full", "w") as full, subprocess.Popen(command, stdout=full, stderr=full) as server:  # noqa: PTH123
        try:
            wait_until(lambda: status("/v2/health/ready") == 200)
            assert (status("/v2/models/nothing"), status("/v2/health/ready")) == (404, 200)
        finally:
            server.terminate()
    assert server.returncode == 0


def test_a_full_disk_under_predict_is_one_message():
    command = [
        sys.executable,
        "-m",
        "oarlock_service",
        "predict",
        "--device",
        "cpu",
        "models/shapes",
        "models/sample.png",
    ]
    with open("/dev/full", "w") as full:  # noqa: PTH123
        done = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True, cwd=ROOT)
    assert (done.returncode, done.stderr) == (1, "oarlock: cannot write the results: No space left on device\n")
