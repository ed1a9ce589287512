import shutil

import numpy as np
import pytest

from tests.support.programs import ProgramBuilder
from tests.support.server import ROOT, Server

PICTURE = [-1, 3, -1, -1]


def pointwise(program, x, weights, bias):
    y = program.op("conv2d", {"Input": x, "Filter": np.float32(weights)[..., None, None]}, "Output")
    return program.binary("elementwise_add", y, np.float32(bias), axis=1)


def ink_detector(folder):
    """Takes whatever is dark for text."""
    program = ProgramBuilder()
    darkness = pointwise(program, program.input("x", PICTURE), [[-2, -2, -2]], [0])
    return program.save(folder, y=program.op("sigmoid", darkness))


def colour_reader(folder):
    """Reads a red stretch as the first character, and a blue one as the second."""
    program = ProgramBuilder()
    x = program.input("x", [-1, 3, 48, -1])
    columns = program.op("pool2d", x, pooling_type="avg", ksize=[48, 8], strides=[48, 8], paddings=[0, 0])
    scores = pointwise(program, columns, [[0, 0, 0], [-30, 0, 30], [30, 0, -30]], [5, 0, 0])
    steps = program.op("transpose2", program.op("reshape2", scores, shape=[0, 3, -1]), axis=[0, 2, 1])
    return program.save(folder, y=program.op("softmax", steps, axis=-1))


def unchanged(folder):
    program = ProgramBuilder()
    return program.save(folder, y=program.op("relu", program.input("x", PICTURE)))


@pytest.fixture(scope="session")
def toy_models(tmp_path_factory):
    """The demo, and real programs that are simple enough to know their answers."""
    root = tmp_path_factory.mktemp("models")
    shutil.copytree(ROOT / "models/shapes", root / "shapes")
    (root / "ocr").mkdir()
    for folder, name, text in [
        (ink_detector(root / "ink"), "oarlock.yaml", "task: text-detection"),
        (colour_reader(root / "colours/3"), "oarlock.yaml", "task: text-recognition\ndictionary: ['<b>R</b>', B]"),
        (root / "ocr", "oarlock.yaml", "task: ocr\ndetector: ink\nrecognizer: colours"),
        (unchanged(root / "channels"), "oarlock.yaml", "task: segmentation\nlabels: [<img src=x>, green, blue]"),
        (unchanged(root / "sheared"), "infer_cfg.yml", "Preprocess: [{type: Shear}]"),
    ]:
        (folder / name).write_text(text)
    unchanged(root / "tensors")
    return root


@pytest.fixture(scope="module")
def server(toy_models):
    with Server(toy_models, "--max-pixels", 20_000_000, "--memory-limit", "256MiB") as server:
        yield server
