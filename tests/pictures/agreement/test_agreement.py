"""Oarlock's tensors and results against those that record.py took from Paddle's own toolkits."""

import json

import numpy as np
import pytest

from tests.pictures.agreement.cases import CASES, CORPUS, RECORDED, picture, summary
from tests.pictures.stand_ins import WITH_SIZES, results_of, task_of

EXPECTED = json.loads(RECORDED.read_text())
# OpenCV's releases round a resized pixel differently, and PaddleSeg does not round it: one level in 255, normalised.
ONE_LEVEL = 1.01 / 255 / 0.224


def real_network(name):
    from oarlock.backends import select_backend
    from oarlock.loading import load_executor

    if not CORPUS.exists():
        pytest.skip("needs the corpus")
    executor = load_executor(CORPUS / "models" / name, select_backend("cpu"))

    def run(feeds):
        inputs = {tensor.name: feeds.get(tensor.name, feeds["image"]) for tensor in executor.inputs}
        return executor.execute(executor.prepare(inputs)).outputs.values()

    return run


def agrees(ours, theirs):
    return all(
        {
            "score": lambda a, b: abs(a - b) < 0.01,
            "box": lambda a, b: np.abs(np.subtract(a, b)).max() <= 1,
            "polygon": lambda a, b: max(corner_gap(a, b), corner_gap(b, a)) <= 1,
            "text": lambda a, b: a == b.strip(),
            "area": lambda a, b: abs(a - b) <= 0.005 * b,
        }.get(key, lambda a, b: a == b)(ours[key], value)
        for key, value in theirs.items()
    )


def corner_gap(polygon, other):
    if len(polygon) == len(other) == 4:
        return np.abs(np.subtract(polygon, other)).max()
    return np.abs(np.array(polygon)[:, None] - other).max(axis=2).min(axis=1).max()


@pytest.mark.parametrize(
    "title", [pytest.param(title, marks=[pytest.mark.slow] if case.model else []) for title, case in CASES.items()]
)
def test_tensors_and_results_are_the_toolkits(title, tmp_path):
    case, fed = CASES[title], {}
    model = case.network or real_network(case.model)

    def watched(feeds):
        fed.update(feeds)
        return model(feeds)

    task = task_of(tmp_path, {case.file_name: case.sidecar()}, watched, WITH_SIZES)
    if task.name == "text-detection" and not task.steps:  # PaddleX's limits, in place of a scale that suits the print
        task = task.with_keys({"max_side": 4000 if task.min_side else 960}, ValueError)
    for name in case.pictures:
        results, expected = results_of(task, picture(name), case.threshold), EXPECTED[f"{title}/{name}"]
        for key, tensor in expected["tensors"].items():
            ours = summary(fed[key])
            assert ours["shape"] == tensor["shape"]
            level = 1.01 if max(tensor["values"]) > 10 else ONE_LEVEL
            np.testing.assert_allclose(ours["values"], tensor["values"], atol=level if key == "image" else 1e-3)
        if case.toolkit != "paddleseg":  # which has no post-processing outside its scripts
            assert len(results) == expected["count"]
            assert [theirs for theirs in expected["results"] if not any(agrees(ours, theirs) for ours in results)] == []
