"""Top-k, proposals, matrix NMS, and NMS of boxes that each class has for itself."""

import numpy as np
import pytest

from oarlock.errors import InputError
from oarlock.ops.movement import Transpose
from oarlock.ops.ordering import TopK
from oarlock.ops.proposals import GenerateProposals
from oarlock.ops.suppression import MatrixNms, MulticlassNms
from tests.cpu.support import Case

pytestmark = pytest.mark.usefixtures("instruction_set", "three_threads")


def boxes(case, *shape):
    """On a coarse grid, so that some coincide or have no area."""
    corners = case.rng.integers(0, 30, (*shape, 2))
    return np.concatenate([corners, corners + case.rng.integers(0, 20, (*shape, 2))], -1).astype("float32")


def scores(case, *shape):
    """With ties."""
    return (case.rng.integers(0, 64, shape) / 64).astype("float32")


def check(case, operators, *inputs, tolerance=0):
    results = [value for operator in operators for value in case.emit_all(operator, *inputs)]
    assert type(operators[0]).__name__ not in case.check(*results, tolerance=tolerance)


@pytest.mark.parametrize("dtype", ["float32", "int32", "int64"])
def test_top_k_and_sorting(dtype):
    case = Case()
    arrays = [case.rng.integers(-20, 20, shape).astype(dtype) for shape in ((3, 700), (900, 12), (0, 12))]
    ends = np.iinfo(dtype) if "int" in dtype else None
    arrays[0][0, 5:11] = [ends.min, ends.max] * 3 if ends else [np.nan, -np.inf, -0.0, np.inf, -np.nan, 0.0]
    x = case.given(*arrays)
    columns = case(Transpose((1, 0)), x)
    chosen = [(TopK(count, largest), x) for count in (0, 1, 9, x.shape[1]) for largest in (True, False)]
    case.check(*(y for each in (*chosen, (TopK(x.shape[0], True), columns)) for y in case.emit_all(*each)), tolerance=0)


def test_proposals():
    case, shapes = Case(), [(2, 3, 9, 11), (1, 1, 1, 2), (1, 2, 0, 3), (0, 3, 2, 2)]
    values = [scores(case, *shape) for shape in shapes]
    moves = [case.random(n, 4 * kinds, h, w) for n, kinds, h, w in shapes]
    values[0][0, 0, 0, :2], moves[0][1, :, 3, 3] = np.nan, np.nan
    sizes = case.given(*(np.float32([[40, 45, 0.5], [30, 20, 2]])[: shape[0]] for shape in shapes))
    anchors = [boxes(case, h, w, kinds) for _, kinds, h, w in shapes]
    variances = case.given(*(np.full_like(each, 0.3) for each in anchors))
    operators = [
        GenerateProposals(100, 40, 0.7, 1.0, 0.0, False, False),
        GenerateProposals(0, 0, 0.9, 0.95, 4.0, True, True),
        GenerateProposals(50, 5, 0.0, 1.0, 2.0, True, False),
        GenerateProposals(50, 5, 0.5, 1.0, 999.0, False, False),
    ]
    check(
        case, operators, case.given(*values), case.given(*moves), sizes, case.given(*anchors), variances, tolerance=2e-5
    )


def test_matrix_nms():
    case, shapes = Case(), [(2, 3, 70), (1, 1, 1), (1, 2, 0), (0, 2, 5)]
    inputs = (
        case.given(*(boxes(case, n, count) for n, _, count in shapes)),
        case.given(*(scores(case, *s) for s in shapes)),
    )
    operators = [
        MatrixNms(0.1, 40, 25, 0, False, 0.2, None),
        MatrixNms(-1.0, -1, 500, -1, True, 0.01, None),
        MatrixNms(0.3, 100, 30, -1, True, 0.3, 2.0),
        MatrixNms(0.3, 0, 0, -1, False, 0.0, 2.0),
    ]
    check(case, operators, *inputs, tolerance=2e-6)


@pytest.mark.parametrize("classes", [1, 19])
def test_nms_of_boxes_by_class(classes):
    case, counts = Case(), [[30, 0, 45], [1], []]
    inputs = (
        case.given(*(boxes(case, sum(each), classes) for each in counts)),
        case.given(*(scores(case, sum(each), classes) for each in counts)),
        case.given(*counts, dtype="int32"),
    )
    operators = [MulticlassNms(0.3, -1, 25, 1, False, 0.45, 1.0), MulticlassNms(0.0, 9, 900, -1, True, 0.8, 0.9)]
    check(case, operators, *inputs)


@pytest.mark.parametrize("counts", [[2, 2], [4, 2], [-1, 6], [2**62, 2**62]])
def test_counts_that_do_not_fit_the_boxes_are_refused(counts):
    case = Case()
    inputs = case.given(boxes(case, 5, 2)), case.given(scores(case, 5, 2)), case.given(counts)
    with pytest.raises(InputError, match="lengths"):
        case.answers(case.executor(*case.emit_all(MulticlassNms(0.3, -1, 25, -1, False, 0.45, 1.0), *inputs)))
