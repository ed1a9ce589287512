from dataclasses import replace

import numpy as np
import pytest

from oarlock.errors import ModelError
from oarlock_service.pictures.tasks.task import label_of
from tests.pictures.agreement.cases import CASES
from tests.pictures.stand_ins import IMAGE, Input, task_of

DETECTOR = CASES["paddledetection-interp-1"].sidecar()
RECOGNIZER = {"oarlock.yaml": "task: text-recognition\ndictionary: keys.txt"}
ORANGE = np.full((300, 500, 3), (255, 102, 0), np.uint8)


def tensor(folder, files, pixels=ORANGE, image=IMAGE):
    task = task_of(folder, files, None, [image])
    return task.model.model.tensors(task.inputs_for(pixels)[0])["image"]


def test_a_model_that_nothing_describes_has_no_recipe(tmp_path):
    assert task_of(tmp_path, {"oarlock.yaml": "outputs: [x]"}) is None


@pytest.mark.parametrize(
    ("task", "shape", "first_pixel"),
    [
        ("detection", (300, 500), [2.249, -0.25, -1.804]),
        ("classification", (224, 224), [2.249, -0.25, -1.804]),
        ("segmentation", (300, 500), [1, -0.2, -1]),
        ("text-detection\nmax_side: 960", (288, 512), [-2.118, -0.25, 2.64]),
        ("text-recognition\ndictionary: [a]", (48, 320), [-1, -0.2, 1]),
    ],
)
def test_the_task_alone_gives_the_documented_defaults(tmp_path, task, shape, first_pixel):
    image = tensor(tmp_path, {"oarlock.yaml": f"task: {task}"})
    assert image.shape == (1, 3, *shape)
    np.testing.assert_allclose(image[0, :, 0, 0], first_pixel, atol=1e-3)


def test_oarlock_yaml_wins_over_the_sidecar_key_by_key(tmp_path):
    files = {"infer_cfg.yml": DETECTOR.replace("0.5", "0.25"), "oarlock.yaml": "labels: [x]"}
    recipe = task_of(tmp_path, files)
    assert (recipe.threshold, label_of(recipe.labels, 0)["label"], label_of(recipe.labels, 1)["label"]) == (
        0.25,
        "x",
        "1",
    )
    files["oarlock.yaml"] = "threshold: 0\nwidth: 20\nheight: 10\nchannels: bgr\nmean: 0\nstd: [1, 1, 0.5]"
    assert task_of(tmp_path, files).threshold == 0
    image = tensor(tmp_path, files)
    assert image.shape == (1, 3, 10, 20)
    np.testing.assert_allclose(image[0, :, 0, 0], [0, 0.4, 2], atol=1e-6)


@pytest.mark.parametrize(
    ("config", "shape"),
    [("max_side: 128", (64, 128)), ("min_side: 576\nmax_side: 960", (576, 960)), ("width: 64\nheight: 96", (96, 64))],
)
def test_a_text_detectors_size_can_be_overridden(tmp_path, config, shape):
    assert tensor(tmp_path, {"inference.yml": CASES["text-limit"].sidecar(), "oarlock.yaml": config}).shape[2:] == shape


def test_limits_in_a_text_detectors_own_file_are_kept(tmp_path):
    file = CASES["text-limit"].sidecar().replace("resize_long: 960", "{limit_side_len: 256, limit_type: max}")
    assert tensor(tmp_path, {"inference.yml": file}).shape[2:] == (160, 256)


@pytest.mark.parametrize("shape", [(-1, 1, 28, 20), (-1, 28, 20, 3), (-1, 28, 20, 1)])
def test_a_programs_own_size_and_layout_are_the_default(tmp_path, shape):
    image = tensor(tmp_path, {"oarlock.yaml": "task: classification\nmean: 0\nstd: 1"}, image=Input("image", shape))
    assert image.shape == (1, *shape[1:])
    assert image.flat[0] == pytest.approx(1 if 3 in shape else 136 / 255)


@pytest.mark.parametrize("title", [title for title, case in CASES.items() if not case.model])
@pytest.mark.parametrize("size", [(1, 1), (1, 5000), (5000, 1)])
def test_every_recipe_takes_a_sliver_in_bounded_memory(tmp_path, title, size):
    image = tensor(tmp_path, {CASES[title].file_name: CASES[title].sidecar()}, np.zeros((*size, 3), np.uint8))
    assert min(image.shape[2:]) >= 32
    assert image.nbytes < 30e6


@pytest.mark.parametrize("shape", [(-1, 3, -1, -1), (-1, 1, -1, -1), (-1, -1, -1, 3)])
@pytest.mark.parametrize(
    ("steps", "as_bytes"),
    [
        ("{type: NormalizeImage}, {type: PadStride, stride: 32}", True),
        (
            "{type: Pad, size: [64, 80], fill_value: 114}, {type: NormalizeImage}, {type: PadStride, stride: 32}",
            True,
        ),
        ("{type: Pad, size: [64, 80], fill_value: [127.5, 9, 0]}, {type: NormalizeImage}", True),
        ("{type: NormalizeImage}, {type: Pad, size: [64, 80], fill_value: [1, 2, 3]}", True),
        (
            "{type: Pad, size: [64, 80], fill_value: 127.5}, {type: NormalizeImage}, {type: PadStride, stride: 32}",
            False,
        ),
        ("{type: NormalizeImage}, {type: Resize, target_size: [64, 80]}", False),
    ],
)
def test_a_picture_goes_as_bytes_wherever_the_model_gets_the_same_floats(tmp_path, steps, as_bytes, shape):
    pixels = np.random.default_rng(0).integers(256, size=(37, 51, 3), dtype=np.uint8)
    files, image = {"infer_cfg.yml": f"Preprocess: [{steps}]", "oarlock.yaml": "channels: bgr"}, Input("image", shape)
    task = task_of(tmp_path, files, None, [image])
    assert (task.inputs_for(pixels)[0]["image"].dtype == np.uint8) == as_bytes
    floats = replace(task, sends_bytes=False).prepare(pixels)[0]["image"]
    # Grey is rounded to a byte.
    np.testing.assert_allclose(tensor(tmp_path, files, pixels, image), floats, atol=0.01 if 1 in shape else 1e-5)


@pytest.mark.parametrize(
    "saved",
    [
        "a \n\u3000 \n\u2028\t\n #  \n",
        "a\n\u3000\n\u2028\n#\n",
        "\ufeffa\r\n\u3000\r\n\u2028\r\n#",
        "a\r\u3000\r\u2028\r#\r\r",
    ],
)
def test_a_dictionary_reads_the_same_however_it_was_saved(tmp_path, saved):
    assert task_of(tmp_path, {**RECOGNIZER, "keys.txt": saved}).dictionary == ("a", "\u3000", "\u2028", "#")


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        (
            {"infer_cfg.yml": DETECTOR.replace("Permute", "Shear")},
            r"infer_cfg.yml: Preprocess\[2\]: unknown .* 'Shear'",
        ),
        ({"deploy.yaml": "Deploy: {transforms: [{type: Blur}]}"}, "unknown processing step 'Blur'"),
        ({"inference.yml": "PostProcess: {name: SARLabelDecode}"}, "unknown post-processing 'SARLabelDecode'"),
        ({"inference.yml": CASES["text-limit"].sidecar().replace("1./255.", "exit()")}, "scale must be a number"),
        ({"infer_cfg.yml": "Preprocess: [{type: Resize}]"}, "target_size must be a size, and is missing"),
        ({"infer_cfg.yml": "Preprocess: [{type: NormalizeImage}, {type: NormalizeImage}]"}, "normalised twice"),
        ({"infer_cfg.yml": "Preprocess: Resize"}, "Preprocess must be a list"),
        ({"infer_cfg.yml": ""}, "describes no task"),
        ({"oarlock.yaml": "task: detection\nwidth: 64"}, "both width and height"),
        ({"oarlock.yaml": "task: text-recognition"}, "needs `dictionary"),
        (RECOGNIZER, "keys.txt: No such file"),
        ({**RECOGNIZER, "keys.txt": "中".encode("gbk")}, "keys.txt: not UTF-8"),
        ({"oarlock.yaml": "task: classification\nlabels: ../labels.txt"}, "outside the model's folder"),
    ],
)
def test_a_description_that_cannot_work_is_refused_with_its_cause(tmp_path, files, cause):
    with pytest.raises(ModelError, match=cause):
        task_of(tmp_path, files)


def test_a_model_with_inputs_that_no_picture_fills_is_refused(tmp_path):
    with pytest.raises(ModelError, match=r"this model takes image .*, trimap"):
        task_of(tmp_path, {"oarlock.yaml": "task: segmentation"}, None, [IMAGE, Input("trimap", (-1, 1, -1, -1))])
