"""Mistakes in a picture model's settings show when it loads, not at its first picture."""

import shutil

import pytest
from typer.testing import CliRunner

from oarlock import ModelError
from oarlock_service import opening
from oarlock_service.cli import app
from oarlock_service.core.sources import Source
from oarlock_service.pictures.tasks.text_recognition import fitted
from oarlock_service.settings import Settings
from tests.support.server import ROOT, Server


@pytest.fixture
def models(toy_models, tmp_path):
    return shutil.copytree(toy_models, tmp_path / "models")


def opened(folder):
    return opening.open_servable(Source.at("model", 1, folder), Settings(device="cpu"))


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
        opened(models / folder)
    result = check(models / folder)
    assert (result.exit_code, cause in result.output) == (1, True)


def test_a_side_car_that_cannot_be_followed_leaves_tensors_working_whatever_the_settings(models):
    (models / "sheared/oarlock.yaml").write_text("threshold: 0.2")
    assert "Shear" in opened(models / "sheared").why_no_pictures


def test_the_number_of_classes_tells_a_stray_empty_line_from_a_trimmed_space():
    assert fitted(("", "a"), 4) == ("", "a")
    assert fitted(("a", "", "b", "", "c"), 5) == ("a", "b", "c")
    for dictionary, line in [(("", "a", "b"), 1), (("a", "", "b"), 2)]:
        with pytest.raises(ModelError, match=f"line {line} of the dictionary is empty"):
            fitted(dictionary, 4)


def test_keys_of_another_task_get_a_warning(models, monkeypatch):
    monkeypatch.setattr(opening.log, "warning", lambda *words: warnings.append(words[-1]))
    warnings = []
    (models / "ink/oarlock.yaml").write_text("task: text-detection\ntop_k: 1\nthreshold: 0\ndetector: x")
    opened(models / "ink")
    assert warnings == ["detector, top_k"]


def test_values_are_read_as_people_write_them(models):
    settings = "task: Classification\nlabels: [no, 010, café]\nthreshold: 1e-3\nstd: 1./255.\ntop_k: 3.0\nchannels: BGR"
    (models / "tensors/oarlock.yaml").write_text(settings + "\nmax_side: null")
    task = opened(models / "tensors").task
    assert (task.labels, task.threshold, task.std) == (("no", "010", "café"), 0.001, (1 / 255,))
    assert (task.top_k, task.channels, task.max_side) == (3, "bgr", 0)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ("treshold: 0.5", "unknown key 'treshold'; did you mean threshold"),
        ("colour_space: x", "the keys are outputs, "),
        ("max_batch_size: many", "max_batch_size must be a whole number from 0 to 100000, not 'many'"),
        ("max_batch_size: 2.5", "a whole number"),
        ("task: painting", "task must be one of detection, "),
        ("task: detection\nthreshold: 0,5", "threshold must be a number from 0 to 1, .* not '0,5'"),
        ("task: ocr\nthreshold: nan", "from 0 to 1"),
        ("task: detection\nmean: [123.7, 116.3, 103.5]", "mean must be numbers from 0 to 1"),
        ("task: detection\nstd: [0.5, 0.5]", "one number, or three"),
        (
            "task: detection\nlabels:\n- &a0 [x]\n" + "".join(f"- &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60)),
            "a list of names",
        ),
    ],
)
def test_a_mistake_is_named_with_its_file(models, settings, cause):
    (models / "tensors/oarlock.yaml").write_text(settings)
    with pytest.raises(ModelError, match=rf"oarlock\.yaml.*{cause}"):
        opened(models / "tensors")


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
