"""The demo detector finds what is really in a picture."""

import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import oarlock
from models.draw_shapes import LABELS, as_input, count_found, draw

MODELS = Path(__file__).parents[1] / "models"


@pytest.fixture(scope="module", params=["cpu", "reference"])
def model(request):
    return oarlock.load(MODELS / "shapes", device=request.param)


def left_to_right(rows):
    return [LABELS[int(row[0])] for row in sorted(rows, key=lambda row: row[2])]


def test_the_sample_picture(model):
    outputs = model.run({"image": as_input([Image.open(MODELS / "sample.png")])})
    assert list(outputs) == ["boxes", "counts"]
    assert outputs["counts"].tolist() == [3]
    assert left_to_right(outputs["boxes"]) == ["circle", "square", "triangle"]
    (circle,) = outputs["boxes"][outputs["boxes"][:, 0] == LABELS.index("circle")]
    np.testing.assert_allclose(circle[2:], [24, 28, 108, 112], atol=6)


def test_the_sample_request(model):
    (tensor,) = json.loads((MODELS / "request.json").read_text())["inputs"]
    outputs = model.run({tensor["name"]: np.array(tensor["data"], np.float32).reshape(tensor["shape"])})
    assert left_to_right(outputs["boxes"]) == ["circle", "triangle"]


def test_fresh_pictures_of_many_sizes():
    model = oarlock.load(MODELS / "shapes", device="cpu")
    rng = np.random.default_rng(1)
    found = drawn = detected = 0
    for _ in range(25):
        picture, shapes = draw(rng, *rng.integers(40, 240, 2).tolist())
        rows = model.run({"image": as_input([picture])})["boxes"]
        found, drawn, detected = found + count_found(shapes, rows), drawn + len(shapes), detected + len(rows)
    assert found >= 0.9 * max(drawn, detected) > 20


def test_a_pictures_boxes_do_not_depend_on_its_batch(model):
    """Batch norm or dropout left in training mode would make them."""
    sample = Image.open(MODELS / "sample.png")
    alone = model.run({"image": as_input([sample])})
    together = model.run({"image": as_input([Image.new("RGB", sample.size), sample])})
    assert together["counts"].tolist() == [0, 3]
    np.testing.assert_allclose(together["boxes"], alone["boxes"], atol=1e-3)


def test_it_is_a_small_training_program_without_its_trainers_paths():
    program = (MODELS / "shapes/model.pdmodel").read_bytes()
    assert all(op in program for op in (b"batch_norm_grad", b"dropout_grad", b"adamw"))
    assert b"op_callstack" not in program
    assert sum(file.stat().st_size for file in (MODELS / "shapes").iterdir()) < 1_000_000
