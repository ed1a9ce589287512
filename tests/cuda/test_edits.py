"""With a task's edits, bytes go up, little comes down, and the answers are the reference's."""

from contextlib import closing

import numpy as np
import pytest

from oarlock.backends import select_backend
from oarlock.backends.cuda.backend import CudaBackend
from oarlock.loading import load_executor
from oarlock.passes import edits
from tests.support.programs import ProgramBuilder

CLASSES, HEIGHT, WIDTH = 24, 6, 10
TAKE = edits.TakePixels("x", (0.4, 0.5, 0.6), (0.2, 0.3, 0.4), bgr=True, fill=(0, 0, 0))


def characters(program, y):
    return program.op("softmax", program.op("transpose2", program.op("reduce_mean", y, dim=[2]), axis=[0, 2, 1]))


def detections(program, y):
    scores = program.op("reshape2", program.op("sigmoid", y), shape=[0, CLASSES, -1])
    corners = np.arange(HEIGHT * WIDTH, dtype=np.float32)[None, :, None] + np.float32([0, 0, 5, 5])
    options = {"score_threshold": 0.1, "nms_top_k": 50, "keep_top_k": 9, "nms_threshold": 0.4, "background_label": -1}
    return program.op("multiclass_nms3", {"BBoxes": corners, "Scores": scores}, "Out Index", **options)[0]


@pytest.mark.parametrize(
    ("head", "edit", "settings"),
    [
        (characters, edits.read_characters, {}),
        (lambda program, y: program.op("sigmoid", y), edits.threshold_map, {"threshold": np.float32([0.3])}),
        (lambda program, y: y, edits.choose_classes, {"size": np.array([HEIGHT, WIDTH])}),
        (detections, edits.keep_candidates, {"threshold": np.float32([0.97])}),
    ],
)
def test_a_task_moves_little_and_gives_the_references_answers(gpu, tmp_path, head, edit, settings):
    rng, program = np.random.default_rng(0), ProgramBuilder()
    inputs = {
        "Input": program.input("x", [-1, 3, HEIGHT, WIDTH]),
        "Filter": rng.standard_normal((CLASSES, 3, 3, 3), "f") / 4,
    }
    folder = program.save(tmp_path, head(program, program.op("conv2d", inputs, "Output", paddings=[1, 1])))
    pixels = rng.integers(256, size=(1, HEIGHT, WIDTH, 3), dtype=np.uint8)
    request = {"x": pixels, "window": np.int32([[0, 0, 8, HEIGHT]]), **settings}

    def run(backend):
        with closing(load_executor(folder, backend, edits=[TAKE, edit])) as executor:
            return executor.execute(executor.prepare(request))

    got, expected = run(CudaBackend(gpu)), run(select_backend("reference"))
    for name, tensor in expected.outputs.items():
        np.testing.assert_allclose(got.outputs[name], tensor, atol=1 if name == "levels" else 1e-4)
    assert next(iter(expected.outputs.values())).size
    scores_bytes = 4 * CLASSES * HEIGHT * WIDTH
    assert got.transferred_bytes < pixels.nbytes + (scores_bytes / 2 if edit is edits.keep_candidates else 200)
