"""The wheel of `make dist`, as a user installs it. `make test-dist` builds it and runs this."""

import os
import subprocess
import sys
from pathlib import Path

import httpx
import pytest

from tests.deploy.tools import free_port, running
from tests.support.server import ROOT, wait_until

WHEEL = os.environ.get("OARLOCK_TEST_WHEEL")
pytestmark = [pytest.mark.slow, pytest.mark.skipif(not WHEEL, reason="run make test-dist")]


def test_it_installs_and_serves_with_no_compiler_and_no_checkout(tmp_path):
    wheel, programs = Path(WHEEL).resolve(), tmp_path / "venv/bin"
    assert "-py3-none-manylinux_" in wheel.name
    subprocess.run([sys.executable, "-m", "venv", programs.parent], check=True)
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("OARLOCK_", "PYTHON"))}
    bare = {"env": environment | {"PATH": str(programs)}, "cwd": tmp_path}
    options = ["--quiet", "--no-compile", "--only-binary=:all:", f"--constraint={ROOT / 'requirements.lock'}"]
    subprocess.run([programs / "pip", "install", *options, wheel], check=True, **bare)

    url, log = f"http://127.0.0.1:{(port := free_port())}", tmp_path / "log"
    with running([programs / "oarlock", "serve", f"--port={port}"], log, **bare) as server:
        wait_until(lambda: server.poll() is not None or "start-up finished" in log.read_text())
        assert server.poll() is None, log.read_text()
        assert httpx.get(f"{url}/v2").json()["name"] == "oarlock"
        assert 'device="cpu"' in httpx.get(f"{url}/metrics").text  # the kernels, and not the NumPy reference
        reply = httpx.post(
            f"{url}/v1/models/shapes/image", content=(ROOT / "models/sample.png").read_bytes(), timeout=60
        )
        assert {each["label"] for each in reply.json()["results"]} == {"circle", "square", "triangle"}
        # These two need files of the package that are not Python.
        assert "<html" in httpx.get(url, headers={"accept": "text/html"}).text
        test = ["loadtest", url, "--model=shapes", "--drawn-pictures", "--requests=3", "--report=report.html"]
        subprocess.run([programs / "oarlock", *test], check=True, **bare)
    assert "Load test of shapes" in (tmp_path / "report.html").read_text()
