import base64
import io
import math
import random

import numpy as np
import pytest
from PIL import Image

from oarlock.errors import ModelError
from oarlock_service.pictures.text.order import reading_order
from oarlock_service.pipelines.ocr import read_page
from tests.pictures.agreement.cases import darkness
from tests.pictures.stand_ins import IMAGE, WITH_SIZES, Input, in_request, results_of, task_of

BLANK = np.full((100, 200, 3), 255, np.uint8)
DETECTION = {"oarlock.yaml": "task: detection\nwidth: 50\nheight: 50\nlabels: [cat, dog]"}


def giving(*outputs):
    return lambda feeds: [np.array(output, np.float32) if isinstance(output, list) else output for output in outputs]


def mask_of(result):
    return np.asarray(Image.open(io.BytesIO(base64.b64decode(result["mask"])))) > 0


@pytest.mark.parametrize(
    ("inputs", "box"),
    [
        (WITH_SIZES, [40, 20, 120, 80]),
        ([IMAGE, Input("im_size", dtype=np.dtype("int32"))], [40, 20, 120, 80]),
        ([IMAGE], [10, 10, 30, 40]),
        ([IMAGE], [0.2, 0.2, 0.6, 0.8]),
    ],
)
def test_boxes_come_in_the_pictures_pixels_whatever_the_program_gives(tmp_path, inputs, box):
    task = task_of(tmp_path, DETECTION, giving([[1, 0.75, *box]]), inputs)
    assert results_of(task, BLANK) == [{"label": "dog", "class_id": 1, "score": 0.75, "box": [40, 20, 120, 80]}]


@pytest.mark.parametrize("inputs", [WITH_SIZES, [IMAGE]])
def test_a_letterboxs_margins_are_taken_off(tmp_path, inputs):
    def model(feeds):
        rows, columns = np.nonzero(feeds["image"][0, 0] == 0)
        box = np.array([columns.min(), rows.min(), columns.max() + 1, rows.max() + 1])
        return [np.array([[0, 1, *box / feeds.get("scale_factor", np.ones((1, 1)))[0, 0]]])]

    pixels = BLANK.copy()
    pixels[20:60, 40:80] = 0
    task = task_of(
        tmp_path, {"infer_cfg.yml": "Preprocess: [{type: LetterBoxResize, target_size: 100}]"}, model, inputs
    )
    assert results_of(task, pixels)[0]["box"] == [40, 20, 80, 60]


def test_max_side_shrinks_a_detectors_picture_and_not_its_boxes(tmp_path):
    task = task_of(tmp_path, {"oarlock.yaml": "task: detection\nmax_side: 100"}, giving([[0, 1, 0, 0, 50, 25]]))
    assert results_of(task, BLANK)[0]["box"] == [0, 0, 100, 50]


@pytest.mark.parametrize("rows", [np.empty((0, 6)), [[-1]], [[-1, 0.9, 0, 0, 9, 9]], [[0, math.nan, 0, 0, 9, 9]]])
def test_no_detections_are_an_empty_list(tmp_path, rows):
    assert results_of(task_of(tmp_path, DETECTION, giving(rows)), BLANK, threshold=0) == []


def test_a_rotated_box_has_a_polygon_and_a_box(tmp_path):
    task = task_of(tmp_path, DETECTION, giving([[0, 1, 10, 20, 20, 10, 40, 30, 30, 40]]), WITH_SIZES)
    [result] = results_of(task, BLANK)
    assert (result["polygon"], result["box"]) == ([[10, 20], [20, 10], [40, 30], [30, 40]], [10, 10, 40, 40])


@pytest.mark.parametrize("with_boxes", [True, False])
def test_each_instance_keeps_its_own_mask(tmp_path, with_boxes):
    masks = np.zeros((3, 100, 200), np.int32)
    for number in range(3):
        masks[number, 10:20, 50 * number : 50 * number + 30] = 1
    rows = np.array([[0, 0.1, 0, 10, 30, 20], [1, 0.6, 50, 10, 80, 20], [0, 0.9, 100, 10, 130, 20]], np.float32)
    count = np.array([3])
    outputs = (
        (rows, count, masks) if with_boxes else (count, rows[:, 0].astype(int), rows[:, 1], masks.astype(np.uint8))
    )
    results = results_of(task_of(tmp_path, DETECTION, giving(*outputs), WITH_SIZES), BLANK)
    assert [(result["label"], result["box"], result["area"]) for result in results] == [
        ("cat", [100, 10, 130, 20], 300),
        ("dog", [50, 10, 80, 20], 300),
    ]
    np.testing.assert_array_equal([mask_of(result) for result in results], masks[[2, 1]])


@pytest.mark.parametrize("task", ["detection", "classification", "text-detection"])
def test_outputs_that_do_not_fit_the_task_are_named(tmp_path, task):
    with pytest.raises(ModelError, match=r"the task needs .* \[1, 21, 4\]"):
        results_of(task_of(tmp_path, {"oarlock.yaml": f"task: {task}"}, giving(np.zeros((1, 21, 4)))), BLANK)


def test_logits_become_probabilities(tmp_path):
    task = task_of(tmp_path, {"oarlock.yaml": "task: classification"}, giving([[0, math.log(8), 0]]))
    assert results_of(task, BLANK, threshold=0.2) == [{"label": "1", "class_id": 1, "score": 0.8}]


@pytest.mark.parametrize(
    "head",
    [
        lambda dark: (dark[:, 0] > 0.5).astype(np.int64),
        lambda dark: np.concatenate([1 - dark, dark], axis=1),
        lambda dark: np.concatenate([1 - dark, dark], axis=1)[..., ::2, ::2],
        lambda dark: dark,
    ],
    ids=["argmax", "softmax", "coarse", "sigmoid"],
)
def test_segments_cover_the_picture_without_its_padding(tmp_path, head):
    steps = "[{type: ResizeByLong, long_size: 100}, {type: Padding, target_size: [128, 128]}, {type: Normalize}]"
    pixels = BLANK.copy()
    pixels[:, 120:] = 0
    task = task_of(
        tmp_path, {"deploy.yaml": f"Deploy: {{transforms: {steps}}}"}, lambda feeds: [head(*darkness(feeds))]
    )
    light, dark = results_of(task, pixels)
    assert (light["area"], dark["area"], dark["class_id"], dark["box"]) == (12_000, 8000, 1, [120, 0, 200, 100])
    np.testing.assert_array_equal(mask_of(dark), pixels[..., 0] == 0)


def recognizer(folder, dictionary, model):
    return task_of(folder, {"oarlock.yaml": f"task: text-recognition\ndictionary: [{dictionary}]"}, model)


def spelling(classes, *steps):
    return [np.eye(classes, dtype=np.float32)[None, list(steps)]]


@pytest.mark.parametrize(
    ("dictionary", "steps", "text"),
    [
        ("a, b", (3, 1, 1, 0, 1, 3, 2, 2, 0), "aa b"),
        ("1, 2, \u05d0, \u05d1", (1, 2, 5, 4, 3), "\u05d0\u05d1 12"),
    ],
)
def test_steps_collapse_to_text_in_logical_order(tmp_path, dictionary, steps, text):
    task = recognizer(tmp_path, dictionary, lambda _: spelling(dictionary.count(",") + 3, *steps))
    assert results_of(task, BLANK) == [{"text": text, "score": 1}]


def test_a_dictionary_of_another_model_is_refused(tmp_path):
    with pytest.raises(ModelError, match="the dictionary has 2 characters, but the model has 9 classes"):
        results_of(recognizer(tmp_path, "a, b", lambda _: spelling(9, 1)), BLANK)


@pytest.mark.parametrize("scale", [0.3, 1, 20])
@pytest.mark.parametrize("degrees", [-8, 0, 5])
def test_reading_order_holds_at_any_scale_and_askew(scale, degrees):
    rng, turn = random.Random(0), math.radians(degrees)
    rotation = np.array([[math.cos(turn), math.sin(turn)], [-math.sin(turn), math.cos(turn)]])
    word = np.array([[0, 0], [180, 0], [180, 20], [0, 20]])
    corners = [(200 * column, 26 * row + rng.randint(-3, 3)) for row in range(5) for column in range(4)]
    shuffled = rng.sample(range(20), 20)
    polygons = [((word + corners[index]) @ rotation * scale).round().astype(np.int32) for index in shuffled]
    assert [shuffled[index] for index in reading_order(polygons)] == list(range(20))


def bars():
    """Two lines: a red one above a blue one, each black at its left end."""
    pixels = np.full((128, 256, 3), 255, np.uint8)
    pixels[20:36, 20:200], pixels[80:96, 20:120] = (120, 0, 0), (0, 0, 120)
    pixels[20:36, 20:50] = pixels[80:96, 20:50] = 0
    return pixels


def starts_black(image):
    columns = image[0, :, image.shape[2] // 2]
    return columns[:, np.argmax(columns.mean(axis=0) < 0) + 2].max() < -0.9


def read_bars(folder, pixels, labels=None, classifier=None):
    def spell(feeds):
        blue, _, red = feeds["image"][0].mean(axis=(1, 2))
        return spelling(5, 1 if red > blue else 2) if starts_black(feeds["image"]) else [spelling(5, 3)[0] * 0.7]

    detector = task_of(folder / "detector", {"oarlock.yaml": "task: text-detection"}, darkness)
    config = f"task: classification\nwidth: 256\nheight: 256\nmean: 0.5\nstd: 0.5\nlabels: {labels}"
    orientation = [task_of(folder / "orientation", {"oarlock.yaml": config}, classifier)] if labels else []
    reader = recognizer(folder / "recognizer", "R, B, '?'", spell)
    return in_request(read_page, pixels, detector=detector, recognizer=reader, orientation=orientation)


def test_a_line_classifier_turns_lines_and_their_order(tmp_path):
    def classifier(feeds):
        return [np.eye(2)[[int(not starts_black(feeds["image"]))]]]

    upside_down = np.rot90(bars(), 2).copy()
    assert [line["text"] for line in read_bars(tmp_path, upside_down)] == ["?", "?"]
    assert [line["text"] for line in read_bars(tmp_path, upside_down, [0, 180], classifier)] == ["R", "B"]


@pytest.mark.parametrize("turns", range(4))
def test_a_page_classifier_turns_the_page_and_boxes_stay_in_the_original(tmp_path, turns):
    pixels = np.rot90(bars(), -turns).copy()
    red, blue = read_bars(tmp_path, pixels, [0, 90, 180, 270], giving(np.eye(4)[[turns]]))
    assert (red["text"], blue["text"]) == ("R", "B")
    x1, y1, x2, y2 = red["box"]
    assert (pixels[y1:y2, x1:x2] == (120, 0, 0)).all(axis=2).sum() == 16 * 150
    assert min(x2 - x1, y2 - y1) < 45
