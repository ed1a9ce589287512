import numpy as np
import pytest

from oarlock.errors import InputError
from oarlock.ops.decoding import Viterbi
from oarlock.ops.movement import Transpose
from oarlock.ops.ragged import Lengths
from oarlock.ops.recurrence import EarlyResetGru, Gru, Lstm, SimpleRnn
from oarlock.ops.suppression import MulticlassNms
from oarlock.program.values import constant
from tests.cpu.support import Case, run

pytestmark = pytest.mark.usefixtures("instruction_set", "three_threads")

LENGTHS = [[3, 0, 5, 1, 5, 2, 4, 4, 0, 1, 2], [5], []]


def recurrence(case, layer, width, gates, lengths):
    constants = constant(case.random(width, layer.gates * width) / width), constant(case.random(layer.vectors, width))
    states = [case.floats(*((len(each), width) for each in LENGTHS)) for _ in range(layer.states)]
    return case.emit_all(layer, gates, lengths, *constants, *states)


@pytest.mark.parametrize("ragged", [False, True])
def test_recurrent_layers(ragged):
    case, results = Case(), []
    lengths = case.given(*(np.array(each, np.int32 if ragged else np.int64) for each in LENGTHS))
    layers = [
        (SimpleRnn(False, "relu"), 22),
        (Lstm(True), 6),
        (Lstm(False, True, "sigmoid", "relu", "identity"), 35),
        (Gru(True), 19),
        (EarlyResetGru(False, True, "sigmoid", "tanh"), 20),
        (EarlyResetGru(True, False, "sigmoid", "relu"), 33),
    ]
    for layer, width in layers:
        rows = [(sum(each),) if ragged else (6, len(each)) for each in LENGTHS]
        results += recurrence(case, layer, width, case.floats(*((*n, layer.gates * width) for n in rows)), lengths)
    case.check(*results)


@pytest.mark.parametrize("lengths", [[2, 3], [5, -1], [1, 1], [2**62, 2**62]])
def test_lengths_that_do_not_cover_the_rows_are_refused(lengths):
    case = Case()
    executor = case.executor(
        *recurrence(case, SimpleRnn(False, "tanh"), 3, case.floats((4, 3)), case.given(np.array([4])))
    )
    with pytest.raises(InputError, match="lengths"):
        run(executor, {"input0": case.random(4, 3), "input1": np.array(lengths), "input2": case.random(2, 3)})


def best_paths(case, emissions, lengths, tags):
    weights = (constant(np.round(case.random(*shape))) for shape in [(tags, tags), (tags,), (tags,)])
    return case.emit_all(Viterbi(), emissions, lengths, *weights)


@pytest.mark.parametrize("tags", [1, 5, 37])
@pytest.mark.parametrize("dtype", [np.int32, np.int64])
def test_best_paths_with_ties_from_offsets(tags, dtype):
    case = Case()
    emissions = case.given(*(np.round(case.random(sum(each), tags)) for each in LENGTHS))
    offsets = case.given(*(np.cumsum([0, *each], dtype=dtype) for each in LENGTHS))
    lengths = case.emit(Lengths(emissions.shape[0]), offsets)
    case.check(lengths, *best_paths(case, emissions, lengths, tags), tolerance=0)


@pytest.mark.parametrize("lengths", [[2, 3], [5, -1], [1, 1], [2**62, 2**62]])
def test_best_paths_refuse_lengths_that_do_not_cover_the_rows(lengths):
    case = Case()
    executor = case.executor(*best_paths(case, case.floats((4, 3)), case.given(np.array([4])), 3))
    with pytest.raises(InputError, match="lengths"):
        run(executor, {"input0": case.random(4, 3), "input1": np.array(lengths)})


@pytest.mark.parametrize("offsets", [[1, 4], [0, 3], [0, 5, 4], [0, -(2**63), 4], [0]])
def test_offsets_that_do_not_cover_the_rows_are_refused(offsets):
    case = Case()
    executor = case.executor(case.emit(Lengths(4), case.given(np.array([0, 4]))))
    with pytest.raises(InputError, match="LoD offsets"):
        run(executor, {"input0": np.array(offsets)})


@pytest.mark.parametrize("transposed", [False, True])
def test_suppression_with_ties_and_empty_boxes(transposed):
    case = Case()
    sizes = [(3, 7, 301), (1, 1, 1), (2, 3, 0), (0, 2, 5)]
    corners = [case.rng.integers(0, 12, (n, count, 2)) for n, _, count in sizes]
    boxes = case.given(*(np.concatenate([c, c + case.rng.integers(-1, 9, c.shape)], 2).astype("f") for c in corners))
    values = [np.round(case.random(*size), 1) for size in sizes]
    scores = case.given(*(each.swapaxes(1, 2) if transposed else each for each in values))
    scores = case.emit(Transpose((0, 2, 1)), scores) if transposed else scores
    operators = [
        MulticlassNms(0.3, 40, 25, 0, False, 0.45, 1.0),
        MulticlassNms(-0.5, -1, 2000, -1, True, 0.8, 0.9),
        MulticlassNms(0.0, 100, 120, 2, False, 0.01, 1.0),
        MulticlassNms(0.0, 5, 0, -1, False, 0.5, 1.0),
    ]
    results = [value for nms in operators for value in case.emit_all(nms, boxes, scores)]
    assert "MulticlassNms" not in case.check(*results, tolerance=0)
