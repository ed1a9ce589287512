"""The chunked, early-stopping suppression against the textbook loops, on crowded boxes with many tied scores."""

import numpy as np
import pytest

from oarlock.ops.suppression import MatrixNms, MulticlassNms, Nms

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def crowd(seed, count, classes):
    random = np.random.default_rng(seed)
    near = random.integers(0, 12, (count, 2))
    boxes = np.concatenate([near, near + random.integers(1, 9, (count, 2))], axis=1)
    return boxes.astype(np.float32), random.integers(0, 50, (classes, count)).astype(np.float32) / 50


def iou(box, others):
    shared = np.prod(np.maximum(np.minimum(box[2:], others[:, 2:]) - np.maximum(box[:2], others[:, :2]), 0), axis=1)
    return shared / (np.prod(box[2:] - box[:2]) + np.prod(others[:, 2:] - others[:, :2], axis=1) - shared)


def candidates(scores, per_class):
    ranked = [index for index in np.argsort(-scores, kind="stable") if scores[index] > np.float32(0.1)]
    return ranked if per_class < 0 else ranked[:per_class]


@pytest.mark.parametrize(
    ("per_class", "per_picture", "threshold", "eta"),
    [(-1, -1, 0.5, 1), (300, 100, 0.2, 1), (-1, 300, 0.9, 0.995), (3, 100, 0.5, 1), (-1, 0, 0.5, 1), (0, 5, 0.5, 1)],
)
def test_greedy_suppression_is_the_loop_over_boxes(per_class, per_picture, threshold, eta):
    boxes, scores = crowd(per_picture + 1, 700, 3)
    found = []
    for label, row in enumerate(scores):
        kept, limit = [], np.float32(threshold)
        for index in candidates(row, per_class):
            if (iou(boxes[index], boxes[kept]) <= limit).all():
                kept.append(index)
                limit *= np.float32(eta if limit > 0.5 else 1)
        found += [(label, row[index], *boxes[index]) for index in kept]
    best = sorted(found, key=lambda row: -row[1])[: per_picture if per_picture >= 0 else None]

    operator = MulticlassNms(0.1, per_class, per_picture, -1, False, threshold, eta)
    rows, places, counts = operator.reference(boxes[None], scores[None])

    np.testing.assert_array_equal(rows, np.reshape(sorted(best, key=lambda row: row[0]), (-1, 6)))
    np.testing.assert_array_equal(boxes[places[:, 0]], rows[:, 2:])
    assert counts.tolist() == [len(best)]


def test_matrix_suppression_reaches_across_chunks():
    boxes, scores = crowd(0, 400, 2)
    expected = []
    for row in scores:
        ranked = candidates(row, -1)
        overlaps = np.tril([iou(boxes[index], boxes[ranked]) for index in ranked], -1)
        expected += list(row[ranked] * np.exp(2 * (overlaps.max(axis=1) ** 2 - overlaps**2)).min(axis=1))

    rows, _, _ = MatrixNms(0.1, -1, -1, -1, False, 0.0, 2.0).reference(boxes[None], scores[None])

    np.testing.assert_allclose(rows[:, 1], sorted(expected, reverse=True), rtol=1e-5)


def test_a_chain_of_boxes_keeps_every_other_one():
    left = np.arange(601, dtype=np.float32)
    boxes = np.stack([left, 0 * left, left + 2, 0 * left + 1], axis=1)
    assert Nms(0.3).reference(boxes).tolist() == list(range(0, 601, 2))


def test_a_score_that_is_not_a_number_detects_nothing():
    boxes, _ = crowd(0, 5, 1)
    rows, _, counts = MulticlassNms(0.1, -1, -1, -1, False, 0.5, 1).reference(boxes[None], np.full((1, 2, 5), np.nan))
    assert (rows.shape, counts.tolist()) == ((0, 6), [0])
