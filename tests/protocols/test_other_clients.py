"""KServe's client and paddleocr-mcp, unmodified, each in an environment of its own."""

import json
import subprocess
from pathlib import Path

import pytest

from tests.protocols.samples import labels, two_lines
from tests.support.server import ROOT, Server

pytestmark = pytest.mark.slow


def run(environment, script, *arguments):
    if not (ROOT / environment / "installed").exists():
        pytest.skip(f"needs: make {environment}/installed")
    command = [ROOT / environment / "bin/python", Path(__file__).with_name(script), *arguments]
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE, timeout=280).stdout)


def test_kserves_client_sends_pictures_and_its_paddle_servers_tensors(server):
    with Server("--compat", "kserve-paddle") as compat:
        seen = run(".venv-kserve", "kserve_client.py", server.url, compat.url, ROOT / "models/sample.png")
    assert [labels(each["results"]) for each in seen["pictures"].values()] == [["circle", "square", "triangle"]] * 3
    assert seen["compat"] == [["output-0", [0, 6]]]


def test_paddleocr_mcp_reads_a_picture_and_a_pdf(server, tmp_path):
    two_lines().save(tmp_path / "a.png")
    two_lines().save(tmp_path / "b.pdf", save_all=True, append_images=[two_lines()], resolution=144)
    picture, pdf = run(".venv-mcp", "mcp_client.py", server.url, tmp_path / "a.png", tmp_path / "b.pdf")
    assert (picture["text"], pdf["text"]) == ("R R\nR", "R R\nR\nR R\nR")
    assert [len(line["bbox"]) for line in picture["text_lines"]] == [4, 4]
