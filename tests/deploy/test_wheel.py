"""Installing as a user does: the wheel of `make dist`, and a git URL. `make test-dist` builds it and runs this."""

import json
import os
import subprocess
import sys
from pathlib import Path

import httpx
import pytest

from tests.deploy.tools import free_port, running
from tests.pictures.conftest import colour_reader, ink_detector
from tests.pictures.pages import coloured_lines
from tests.support.hub import stand_in_hub
from tests.support.server import ROOT, wait_until

WHEEL = os.environ.get("OARLOCK_TEST_WHEEL")
pytestmark = [pytest.mark.slow, pytest.mark.skipif(not WHEEL, reason="run make test-dist")]


def install(folder, *arguments):
    """Into a new environment. Gives its programs, and how to run them with no compiler and no checkout in reach."""
    programs = folder / "venv/bin"
    subprocess.run([sys.executable, "-m", "venv", programs.parent], check=True)
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("OARLOCK_", "PYTHON"))}
    options = ["--quiet", "--no-compile", f"--constraint={ROOT / 'requirements.lock'}"]
    subprocess.run([programs / "pip", "install", *options, *arguments], check=True, env=environment, cwd=folder)
    return programs, {"env": environment | {"PATH": str(programs)}, "cwd": folder}


def assert_one_command_reads_a_page(programs, bare):
    folder, models = bare["cwd"], {}
    for name, make, settings in [
        ("det", ink_detector, "task: text-detection"),
        ("rec", colour_reader, "task: text-recognition\ndictionary: [R, B]"),
    ]:
        models[f"PaddlePaddle/PP-OCRv5_mobile_{name}"] = model = make(folder / "origin" / name)
        (model / "oarlock.yaml").write_text(settings)
    coloured_lines().save(folder / "page.png")
    with stand_in_hub(models, folder / "cache") as hub:
        command = [programs / "oarlock", "predict", "ocr", "page.png"]
        reply = subprocess.run(command, check=True, stdout=subprocess.PIPE, cwd=folder, env=bare["env"] | hub.env)
    assert [line["text"] for line in json.loads(reply.stdout)["results"]] == ["R", "BB"]


def test_it_installs_from_a_git_url(tmp_path):
    """This builds the last commit, and not the working tree."""
    assert_one_command_reads_a_page(*install(tmp_path, f"git+{ROOT.as_uri()}"))


def test_the_wheel_installs_and_serves_with_no_compiler_and_no_checkout(tmp_path):
    wheel = Path(WHEEL).resolve()
    assert "-py3-none-manylinux_" in wheel.name
    programs, bare = install(tmp_path, "--only-binary=:all:", wheel)
    assert_one_command_reads_a_page(programs, bare)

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
        # These need files of the package that are not Python.
        assert "<html" in httpx.get(url, headers={"accept": "text/html"}).text
        assert "SwaggerUIBundle" in httpx.get(f"{url}/docs").text
        test = ["loadtest", url, "--model=shapes", "--drawn-pictures", "--requests=3", "--report=report.html"]
        subprocess.run([programs / "oarlock", *test], check=True, **bare)
    assert "Load test of shapes" in (tmp_path / "report.html").read_text()
