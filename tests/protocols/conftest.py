import shutil

import numpy as np
import pytest

from tests.pictures.conftest import PICTURE, colour_reader, ink_detector, pointwise, unchanged
from tests.support.programs import DTYPE_CODES, ProgramBuilder
from tests.support.server import ROOT, Server


def colour_classifier(folder):
    program = ProgramBuilder()
    means = program.op("reduce_mean", program.input("x", PICTURE), dim=[2, 3])
    return program.save(folder, y=program.op("softmax", means, axis=-1))


def ink_masker(folder):
    """Always finds one object, in one box, whose mask is whatever is dark."""
    program = ProgramBuilder()
    darkness = pointwise(program, program.input("x", [1, 3, -1, -1]), [[-1, -1, -1]], [0])
    is_dark = program.binary("greater_than", program.op("reduce_max", darkness, dim=[1]), program.constant(0))
    masks = program.op("cast", is_dark, in_dtype=DTYPE_CODES["bool"], out_dtype=DTYPE_CODES["int32"])
    boxes = program.op("relu", np.float32([[0, 0.75, 9.6, 5.2, 14.4, 8.0]]))
    return program.save(folder, boxes=boxes, masks=masks)


@pytest.fixture(scope="session")
def models(tmp_path_factory):
    """One model of each task."""
    root = tmp_path_factory.mktemp("models")
    shutil.copytree(ROOT / "models/shapes", root / "shapes")
    (root / "reader").mkdir()
    for folder, text in [
        (ink_detector(root / "ink"), "task: text-detection"),
        (colour_reader(root / "letters"), "task: text-recognition\ndictionary: [R, ' ']"),
        (root / "reader", "task: ocr\ndetector: ink\nrecognizer: letters"),
        (unchanged(root / "channels"), "task: segmentation\nmean: 0"),
        (colour_classifier(root / "colours"), "task: classification\nlabels: [red, green, blue]\ntop_k: 1"),
        (ink_masker(root / "masker"), "task: detection\nlabels: [ink]"),
    ]:
        (folder / "oarlock.yaml").write_text(text)
    unchanged(root / "tensors")
    return root


@pytest.fixture(scope="session")
def server(models):
    with Server(models, "--memory-limit", "256MiB", "--workers", 2, "--threads", 1) as server:
        yield server
