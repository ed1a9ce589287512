"""Mistakes in a picture model's settings show when it loads, not at its first picture."""

import shutil

import pytest
from typer.testing import CliRunner

from oarlock.backends import select_backend
from oarlock.errors import ModelError
from oarlock.formats.config import Config
from oarlock_service.cli import app
from oarlock_service.images.recipes import check_dictionary, unused_keys
from oarlock_service.repository.model import open_model
from oarlock_service.repository.sources import Source
from tests.support.server import ROOT, Server


@pytest.fixture
def models(toy_models, tmp_path):
    return shutil.copytree(toy_models, tmp_path / "models")


def check(folder):
    return CliRunner().invoke(app, ["check", str(folder), "--device", "cpu"])


@pytest.mark.parametrize(
    ("folder", "settings", "cause"),
    [
        ("colours/3", "task: text-recognition\ndictionary: gone.txt", "gone.txt"),
        ("colours/3", "task: text-recognition\ndictionary: [a, b, c, d]", "the model has 3 classes"),
        ("colours/3", "task: text-recognition\ndictionary: [blank, a]", "leave the blank out"),
        ("shapes", "outputs: [boxes, counts]\nwidth: 320", "both width and height"),
    ],
)
def test_settings_that_cannot_work_stop_the_load_and_fail_the_check(models, folder, settings, cause):
    (models / folder / "oarlock.yaml").write_text(settings)
    with pytest.raises(ModelError, match=cause):
        open_model(Source.at("model", 1, models / folder), select_backend("cpu"))
    result = check(models / folder)
    assert (result.exit_code, cause in result.output) == (1, True)


def test_a_side_car_that_cannot_be_followed_leaves_tensors_working_whatever_the_settings(models):
    (models / "sheared/oarlock.yaml").write_text("threshold: 0.2")
    assert "Shear" in open_model(Source.at("model", 1, models / "sheared"), select_backend("cpu")).why_no_pictures


def test_an_empty_first_line_is_refused_only_where_it_could_be_one_too_many():
    check_dictionary(["", "a"], 4)
    with pytest.raises(ModelError, match="no character"):
        check_dictionary(["", "a"], 3)


def test_keys_of_another_task_are_found():
    assert unused_keys(Config(top_k=1, threshold=0, detector="x"), "detection") == ["detector", "top_k"]


def test_a_settings_file_with_the_short_suffix_is_not_passed_over(models):
    (models / "ink/oarlock.yaml").rename(models / "ink/oarlock.yml")
    assert "rename it to oarlock.yaml" in check(models / "ink").output


def test_the_check_of_a_pipeline_opens_its_models(models):
    assert "a pipeline of ink, colours" in check(models / "ocr").output
    shutil.rmtree(models / "ink")
    result = check(models / "ocr")
    assert (result.exit_code, "no model named 'ink'" in result.output) == (1, True)


def test_a_pipeline_counts_its_pictures_and_is_ready_only_with_its_models(toy_models):
    with Server(toy_models, "--model-control") as server:
        assert server.http.post("/v1/models/ocr/image", content=(ROOT / "models/sample.png").read_bytes()).is_success
        assert server.http.get("/v2/models/ocr/stats").json()["model_stats"][0]["inference_count"] == 1
        assert server.http.get("/v2/models/ocr/ready").status_code == 200
        assert server.http.post("/v2/repository/models/ink/unload").is_success
        assert server.http.get("/v2/models/ocr/ready").status_code == 503
