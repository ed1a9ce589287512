"""The bounds that docs/precision.md states for trained models in bf16, where the test data lies beside the checkout."""

import numpy as np
import pytest

import oarlock
from oarlock.backends.cpu import library
from oarlock_service.pictures.opencv import cv2
from tests.cases.shared import DATA

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not (DATA / "documents").exists(), reason="there is no corpus"),
    pytest.mark.skipif(not library.has_bfloat16(), reason="the imitation of BF16 is too slow for whole models"),
]


def in_both_precisions(folder, requests):
    """For each request, the first output in FP32 and in BF16."""
    models = [oarlock.load(folder, "cpu", precision=precision) for precision in ("fp32", "bf16")]
    return [[next(iter(model.run(inputs).values())) for model in models] for inputs in requests]


def on_samples(name):
    files = sorted((DATA / "corpus/samples" / name).glob("*.npz"))
    requests = [{key[3:]: array for key, array in np.load(file).items() if key.startswith("in:")} for file in files]
    return in_both_precisions(DATA / "corpus/models" / name, requests)


@pytest.mark.parametrize("name", ["ppocrv4-det", "ppocrv5-det"])
def test_text_masks(name):
    exact, low = (np.concatenate([maps.ravel() > 0.3 for maps in each]) for each in zip(*on_samples(name), strict=True))
    assert np.sum(exact & low) / np.sum(exact | low) >= 0.99


def test_portrait_masks():
    for exact, low in on_samples("humanseg-v2-lite"):
        assert np.mean(exact.argmax(1) != low.argmax(1)) <= 0.005


def test_layout_boxes():
    def request(file):
        pixels = cv2.resize(cv2.imread(str(file)), (608, 800))[None, :, :, ::-1] / 255
        image = ((pixels - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225)).astype(np.float32).transpose(0, 3, 1, 2)
        return {"image": image, "scale_factor": np.ones((1, 2), np.float32)}

    pages = sorted((DATA / "documents/pages/documents").glob("*.png"))
    for exact, low in in_both_precisions(DATA / "documents/models/layout", map(request, pages)):
        confident = exact[exact[:, 1] > 0.5]
        assert len(confident)
        for label, score, *corners in confident:
            alike = low[low[:, 0] == label]
            nearest = alike[np.abs(alike[:, 2:] - corners).max(1).argmin()]
            assert abs(nearest[1] - score) <= 0.02 and np.abs(nearest[2:] - corners).max() <= 4
