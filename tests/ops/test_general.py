"""What recorded cases cannot show: refusals, and the choices that Paddle leaves open."""

import itertools
from contextlib import closing

import numpy as np
import pytest

from oarlock.backends import select_backend
from oarlock.errors import InputError
from oarlock.loading import load_executor
from oarlock.ops.movement import span
from oarlock.ops.ordering import TopK
from tests.cases.recordings import recordings


def test_a_span_is_pythons_slice():
    bounds = [-(2**63), *range(-6, 7), 2**31 - 1]
    for size, start, end, step in itertools.product(range(5), bounds, bounds, (-3, -1, 1, 2)):
        first, count = span(size, start, end, step)
        assert [first + index * step for index in range(count)] == list(range(size))[start:end:step]


@pytest.mark.parametrize("count", [0, 1, 5, 60])
@pytest.mark.parametrize("largest", [False, True])
def test_top_k_puts_the_lower_index_first(count, largest):
    x = np.random.default_rng(0).integers(0, 9, (7, 60)).astype("float32")
    _, indices = TopK(count, largest).reference(x)
    assert indices.tolist() == [sorted(range(60), key=row.__getitem__, reverse=largest)[:count] for row in x]


def test_top_k_takes_nan_for_the_largest():
    x = np.array([1, np.inf, np.nan, -np.inf], "float32")
    assert TopK(4, largest=True).reference(x)[1].tolist() == [2, 1, 0, 3]
    assert TopK(4, largest=False).reference(x)[1].tolist() == [3, 0, 1, 2]


@pytest.mark.parametrize("device", ["reference", "cpu"])
@pytest.mark.parametrize(
    ("case", "name", "number", "words"),
    [
        ("indexing-embedding", "i", 10, "out of range"),
        ("indexing-scatter_nd", "i", 3, "out of range"),
        ("indexing-index_sample", "i", 6, "out of range"),
        ("indexing-one_hot", "i", 6, "out of range"),
        ("slices-set_by_data", "i", 4, "out of range"),
        ("slices-steps_by_data", "s", 0, "step cannot be 0"),
        ("creation-arange_by_data", "step", 0, "step cannot be 0"),
        ("reductions-top_k_tensor", "k", 10, "10 elements cannot be taken from 9"),
        ("reductions-bincount", "x", -1, "-1 is negative"),
        ("shapes-repeat", "n", -1, "negative"),
        ("shapes-reshape_by_data", "shape", 5, "cannot be reshaped"),
    ],
)
def test_a_bad_value_is_refused(case, name, number, words, device, tmp_path):
    recording = recordings()[f"{case}-paddle3"]
    inputs, _ = next(recording.runs())
    inputs[name].flat[-1] = number
    with (
        closing(load_executor(recording.write_model(tmp_path), select_backend(device))) as executor,
        pytest.raises(InputError, match=words),
    ):
        executor.execute(executor.prepare(inputs))
