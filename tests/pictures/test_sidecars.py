"""Families of models whose side-car or outputs look like another's."""

import numpy as np
import pytest

from oarlock import ModelError
from tests.pictures.stand_ins import WITH_SIZES, results_of, task_of
from tests.pictures.test_recipes import ORANGE, tensor
from tests.pictures.test_tasks import BLANK, DETECTION, giving, mask_of

SHEARED = "Preprocess: [{type: Shear}]\nlabel_list: [cat]"


def test_masks_may_be_floats(tmp_path):
    masks = np.zeros((1, 100, 200), np.float32)
    masks[0, 10:20, 50:80] = 1
    task = task_of(tmp_path, DETECTION, giving([[0, 0.9, 50, 10, 80, 20]], np.array([1]), masks), WITH_SIZES)
    np.testing.assert_array_equal([mask_of(result) for result in results_of(task, BLANK)], masks)


@pytest.mark.parametrize("places", [[[7], [2], [4], [0]], [[3, 1], [1, 5], [3, 2], [0, 0]]])
def test_a_layout_models_reading_order_is_kept(tmp_path, places):
    rows = [[0, score, 0, 0, 9, 9, *place] for score, place in zip([0.9, 0.6, 0.7, 0.1], places, strict=True)]
    results = results_of(task_of(tmp_path, DETECTION, giving(rows), WITH_SIZES), BLANK)
    assert [(result["order"], result["score"]) for result in results] == [(1, 0.6), (2, 0.7), (3, 0.9)]


def test_thresholds_by_class_add_up_and_a_number_replaces_them(tmp_path):
    files = {"oarlock.yaml": "task: classification\nlabels: [a, b, c]\nthreshold: {a: 0.6, 1: 0.4}"}
    task = task_of(tmp_path, files, giving([[0.5, 0.3, 0.2]]))
    found = [[each["label"] for each in results_of(task, BLANK, given)] for given in (None, {"b": 0.3}, 0.25)]
    assert found == [["c"], ["b", "c"], ["a", "b"]]


def test_an_anomaly_models_faint_scores_are_flaws_and_its_specks_are_not(tmp_path):
    def model(feeds):
        assert feeds["image"].shape == (1, 3, 100, 100)
        return [(feeds["image"][:, :1] < 0).astype(np.float32) * 0.02]

    file = "Global: {model_name: STFPM}\nDeploy: {transforms: [{type: Resize, target_size: 100}, {type: Normalize}]}"
    task, pixels = task_of(tmp_path, {"inference.yml": file}, model), BLANK.copy()
    pixels[80:84, 10:18] = 0
    assert results_of(task, pixels) == []
    pixels[20:60, 100:160] = 0
    [flaw] = results_of(task, pixels)
    assert (flaw["label"], flaw["score"], flaw["box"]) == ("anomaly", 0.02, [100, 20, 160, 60])


def test_keypoints_lie_in_the_picture_between_the_heat_maps_pixels(tmp_path):
    def model(feeds):
        y, x = np.mgrid[:256:4, :192:4]
        centres = [np.argwhere(plane > 200).mean(axis=0) + 0.5 for plane in feeds["image"][0, :2]]
        return [np.float32([[np.exp(-((y - row) ** 2 + (x - column) ** 2) / 128) for row, column in centres]])]

    pixels = np.zeros((300, 400, 3), np.uint8)
    pixels[40:60, 90:110, 0] = pixels[201:221, 303:323, 1] = 255
    file = "Preprocess: [{type: TopDownEvalAffine, trainsize: [192, 256]}, {type: Permute}]"
    [person] = results_of(task_of(tmp_path, {"infer_cfg.yml": file}, model), pixels)
    np.testing.assert_allclose(np.array(person["keypoints"])[:, :2], [(100, 50), (313, 211)], atol=1.5)


@pytest.mark.parametrize(
    "files",
    [
        {"oarlock.yaml": "task: line-orientation"},
        {
            "inference.yml": "PostProcess: {name: ClsPostProcess}\nPreProcess: {transform_ops: "
            "[DecodeImage: {img_mode: BGR}, ClsLabelEncode: null, ClsResizeImg: {image_shape: [3, 48, 192]}]}"
        },
    ],
)
def test_the_angle_classifier_gets_a_line_in_proportion_and_padded(tmp_path, files):
    image = tensor(tmp_path, files)
    assert image.shape == (1, 3, 48, 192)
    np.testing.assert_allclose(image[0, :, 0, 79:81].T, [[-1, -0.2, 1], [0, 0, 0]], atol=1e-3)
    assert results_of(task_of(tmp_path, files, giving([[0.25, 0.75]])), ORANGE)[0]["label"] == "180"


def test_complete_settings_do_without_an_unknown_step(tmp_path):
    files = {"infer_cfg.yml": SHEARED, "oarlock.yaml": "task: detection\nwidth: 20\nheight: 10\nmean: 0\nstd: 1"}
    image = tensor(tmp_path, files)
    assert (image.shape, task_of(tmp_path, files).labels) == ((1, 3, 10, 20), ("cat",))
    np.testing.assert_allclose(image[0, :, 0, 0], [1, 0.4, 0], atol=1e-6)


@pytest.mark.parametrize("settings", ["task: detection", "task: detection\nwidth: 20\nheight: 10"])
def test_partial_settings_do_not(tmp_path, settings):
    with pytest.raises(ModelError, match=r"'Shear'; to do without it, give task, width"):
        task_of(tmp_path, {"infer_cfg.yml": SHEARED, "oarlock.yaml": settings})
