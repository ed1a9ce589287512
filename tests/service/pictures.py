"""Inputs for the demo detector, and what it must find in them."""

import numpy as np
from PIL import Image

from tests.support.server import ROOT

DEMO = ROOT / "models/shapes"


def sample():
    """A circle, a square and a triangle."""
    with Image.open(ROOT / "models/sample.png") as picture:
        return np.asarray(picture.convert("RGB"), np.float32).transpose(2, 0, 1)[None].copy() / 255


def blank(like=None):
    return np.ones((1, 3, 32, 32) if like is None else like.shape, np.float32)


def assert_finds_the_shapes(boxes):
    assert sorted(boxes[:, 0]) == [0, 1, 2]
    assert (boxes[:, 1] > 0.5).all()
