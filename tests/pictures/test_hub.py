"""Built-in pipelines, official names and hf:// addresses, against a stand-in hub."""

import json
import os
import shutil
import subprocess
import sys

import pytest

from oarlock import ModelError
from oarlock_service.core import sources
from oarlock_service.core.hub import Address
from oarlock_service.core.sources import Catalog
from oarlock_service.opening import hub_members, open_servable
from oarlock_service.settings import Settings
from tests.pictures.pages import coloured_lines, saved
from tests.support.hub import stand_in_hub
from tests.support.server import Server, wait_until

DETECTOR, RECOGNIZER = "PP-OCRv5_mobile_det", "PP-OCRv5_mobile_rec"
LINES = ["<b>R</b>", "BB"]


@pytest.fixture
def hub(toy_models, tmp_path):
    ink = shutil.copytree(toy_models / "ink", tmp_path / "origin/ink")
    colours = shutil.copytree(toy_models / "colours/3", tmp_path / "origin/colours")
    (colours / "oarlock.yaml").write_text("task: text-recognition\ndictionary: words/[keys].txt")
    (colours / "words").mkdir()
    (colours / "words/[keys].txt").write_text("<b>R</b>\nB\n")
    for needless in ("README.md", "config.json", "best.pdparams", "model.onnx", "words/other.txt"):
        (colours / needless).write_text("needless")
    repositories = {f"PaddlePaddle/{DETECTOR}": ink, f"PaddlePaddle/{RECOGNIZER}": colours, "owner/ink": ink}
    with stand_in_hub(repositories, tmp_path / "cache") as hub:
        yield hub


def oarlock(*arguments, cwd, env):
    command = [sys.executable, "-m", "oarlock_service", *arguments, "--device=cpu"]
    return subprocess.run(command, cwd=cwd, env=os.environ | env, capture_output=True, text=True, timeout=300)


def predict(path, cwd, env):
    (cwd / "page.png").write_bytes(saved(coloured_lines(), "PNG"))
    return oarlock("predict", path, "page.png", cwd=cwd, env=env)


def texts(reply):
    return [line["text"] for line in reply["results"]]


def pipeline(folder, detector, recognizer):
    folder.mkdir(parents=True)
    (folder / "oarlock.yaml").write_text(f"task: ocr\ndetector: {detector}\nrecognizer: {recognizer}")
    return folder


@pytest.fixture
def downloads(monkeypatch, tmp_path, toy_models):
    """What a catalogue asks the hub for. Whatever is owned by `absent` fails."""
    asked = []

    def download(addresses, place=None):
        asked.extend(address.written for address in addresses)
        if any(address.repository.startswith("absent/") for address in addresses):
            raise ModelError("cannot download")
        folders = {address: tmp_path / "cache" / address.repository for address in addresses}
        return {key: shutil.copytree(toy_models / "ink", path, dirs_exist_ok=True) for key, path in folders.items()}

    monkeypatch.setattr(sources, "download", download)
    monkeypatch.chdir(tmp_path)
    return asked


def names(*paths, model_name=None):
    return set(Catalog(list(map(str, paths)), model_name, hub_members).scan())


@pytest.mark.parametrize(
    "name",
    ["latin_PP-OCRv5_mobile_rec", "PP-DocLayout_plus-L", "SLANet_plus", "PP-LCNet_x1_0_doc_ori", "ch_SVTRv2_rec"],
)
def test_official_names_are_paddles_repositories(name):
    assert Address.parse(name).repository == f"PaddlePaddle/{name}"


@pytest.mark.parametrize("name", ["detector", "models/PP-OCRv5_mobile_det", "PP-OCRv5_mobile_det/1", "", "PP-LCNet"])
def test_no_other_name_goes_to_the_hub(name):
    assert Address.parse(name) is None


def test_a_built_in_pipeline_brings_its_models_and_can_be_renamed(downloads, tmp_path):
    (tmp_path / "ocr").mkdir()  # somebody's package, say
    assert names("ocr", model_name="read") == {"read", DETECTOR, RECOGNIZER}
    assert downloads == [DETECTOR, RECOGNIZER]


@pytest.mark.parametrize("name", ["ocr", "document"])
def test_a_built_in_pipeline_has_only_official_models(downloads, name):
    found = Catalog([name], None, hub_members).scan()
    members = open_servable(found.pop(name)[0], Settings()).members
    assert {model for models in members.values() for model in models} == set(found) == set(downloads)


def test_a_local_folder_wins(downloads, tmp_path, toy_models):
    shutil.copytree(toy_models / "ink", tmp_path / DETECTOR)
    shutil.copytree(toy_models / "colours", tmp_path / "models" / RECOGNIZER)
    assert names(DETECTOR) == {DETECTOR}
    assert names("ocr", "models") == {"ocr", DETECTOR, RECOGNIZER}
    assert names(pipeline(tmp_path / "models/mine", DETECTOR, RECOGNIZER)) == {"mine", DETECTOR, RECOGNIZER}
    shutil.copytree(toy_models / "ink", tmp_path / "ocr")
    assert names("ocr") == {"ocr"}
    assert downloads == []


def test_two_hub_models_cannot_share_a_name(downloads, tmp_path):
    mine = pipeline(tmp_path / "mine", "hf://a/ink", RECOGNIZER)
    assert names(mine, "hf://a/ink") == {"mine", "ink", RECOGNIZER}
    with pytest.raises(ModelError, match="two models from the hub are named 'ink'"):
        names(mine, "hf://b/ink")


def test_a_failed_download_stops_no_other_model_and_is_not_repeated_at_each_scan(downloads, tmp_path, toy_models):
    mine = pipeline(tmp_path / "models/mine", "hf://absent/det", "colours")
    shutil.copytree(toy_models / "colours", tmp_path / "models/colours")
    catalog = Catalog(["models"], None, hub_members)
    assert set(catalog.scan()) == set(catalog.scan()) == {"mine", "colours"}
    assert downloads == ["hf://absent/det"]
    with pytest.raises(ModelError, match="cannot download"):
        names(mine)


@pytest.mark.slow
def test_one_command_reads_a_page_and_downloads_what_it_needs_once(hub, tmp_path):
    first = predict("ocr", tmp_path, hub.env)
    assert (first.returncode, first.stderr) == (0, "")  # Progress bars are for terminals.
    assert texts(json.loads(first.stdout)) == LINES
    sent = {name.split("/", 2)[2] for name in hub.sent}
    assert sent == {"model.pdmodel", "model.pdiparams", "oarlock.yaml", "words/[keys].txt"}
    hub.asked.clear()
    with Server("ocr", env=hub.env) as server:
        assert texts(server.http.post("/v1/models/ocr/image", content=saved(coloured_lines(), "PNG")).json()) == LINES
    assert hub.asked == []


@pytest.mark.slow
def test_a_built_in_pipeline_is_checked_through_its_models_and_inspect_names_them(hub, tmp_path):
    checked = oarlock("check", "ocr", cwd=tmp_path, env=hub.env)
    assert checked.returncode == 0, checked.stderr
    assert [line.split()[0] for line in checked.stdout.splitlines() if line[0] != " "] == ["ocr", DETECTOR, RECOGNIZER]
    refused = oarlock("inspect", "ocr", cwd=tmp_path, env=hub.env)
    assert (refused.returncode, f"{DETECTOR}, {RECOGNIZER}" in refused.stderr) == (1, True)


@pytest.mark.slow
def test_offline_the_error_names_the_folders_and_they_are_enough(tmp_path, toy_models):
    offline = {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(tmp_path / "cache"), "HF_ENDPOINT": "http://127.0.0.1"}
    refused = predict("ocr", tmp_path, offline)
    (line,) = refused.stderr.splitlines()
    assert (refused.returncode, refused.stdout) == (1, "")
    for name, model in [(DETECTOR, "ink"), (RECOGNIZER, "colours")]:
        assert str(tmp_path / name) in line
        shutil.copytree(toy_models / model, tmp_path / name)
    assert texts(json.loads(predict("ocr", tmp_path, offline).stdout)) == LINES


@pytest.mark.slow
def test_a_watched_pipeline_brings_its_hub_models_and_takes_them_away(hub, tmp_path, toy_models):
    shutil.copytree(toy_models / "shapes", tmp_path / "models/shapes")
    with Server(tmp_path / "models", "--watch", env=hub.env) as server:
        mine = pipeline(tmp_path / "models/mine", "hf://owner/ink@v1", RECOGNIZER)
        wait_until(lambda: server.http.get("/v2/models/mine/ready").status_code == 200)
        assert texts(server.http.post("/v1/models/mine/image", content=saved(coloured_lines(), "PNG")).json()) == LINES
        assert texts(json.loads(predict(mine, tmp_path, hub.env).stdout)) == LINES
        shutil.rmtree(mine)
        wait_until(lambda: server.http.get("/v1/models").json() == {"models": ["shapes"]})
