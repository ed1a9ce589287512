"""Ops that index by what a request holds must give an answer or an InputError, whatever it holds."""

import contextlib
import re

import numpy as np
import pytest

import oarlock
from oarlock.errors import InputError, TooLargeError
from tests.cases.recordings import recordings

INDEXING = re.compile(r"(detection|sequences|recurrence)-.*paddle2|fluid_vision-|.*(grid_sample|deformable|unpool).*3")
WILD = {"f": [np.nan, np.inf, -np.inf, 3e38, -1e9, 0], "i": [-1, 0, 1, 100, -(2**31)]}


def load(name, folder, device="reference"):
    recording = recordings()[name]
    return oarlock.load(recording.write_model(folder), device=device), next(recording.runs())


def variations(inputs):
    """Each input in turn with wild values, and then each size in turn cut to nothing wherever it occurs."""
    random = np.random.default_rng(0)
    for name, tensor in inputs.items():
        for share in (0.2, 1):
            wild = random.choice(WILD[tensor.dtype.kind], tensor.shape).astype(tensor.dtype)
            yield {**inputs, name: np.where(random.random(tensor.shape) < share, wild, tensor)}
    for size in sorted({size for tensor in inputs.values() for size in tensor.shape}):
        cut = {name: x[tuple(slice(0 if n == size else None) for n in x.shape)] for name, x in inputs.items()}
        yield cut
        yield {name: x * 0 if x.dtype.kind == "i" else x for name, x in cut.items()}


@pytest.mark.parametrize("name", list(filter(INDEXING.match, recordings())))
@pytest.mark.parametrize("device", ["cpu", pytest.param("reference", marks=pytest.mark.slow)])
def test_wild_inputs_do_no_harm(name, device, tmp_path):
    model, (inputs, expected) = load(name, tmp_path, device)
    for variation in variations(inputs):
        with contextlib.suppress(InputError):
            model.run(variation)
    np.testing.assert_allclose(next(iter(model.run(inputs).values())), expected[0], atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(
    ("offsets", "words"),
    [
        ([], "must start with 0"),
        ([1, 8], "from 0 to the number of rows, 8, but run from 1 to 8"),
        ([0, 2, 9], "from 0 to the number of rows, 8, but run from 0 to 9"),
        ([0, 5, 3, 8], "3 follows 5"),
        ([0, 2**63 - 1, -(2**63), 8], "must not fall"),
    ],
)
def test_bad_offsets_are_explained(offsets, words, tmp_path):
    model, (inputs, _) = load("sequences-pool-paddle2", tmp_path)
    with pytest.raises(InputError, match=words):
        model.run({**inputs, "x.lod": np.array(offsets, np.int64)})


@pytest.mark.parametrize(
    ("name", "slot", "values", "words"),
    [
        ("recurrence-gru-paddle3", "lengths", [2, 6, 1], "between 0 and 5, not 6"),
        ("recurrence-gru-paddle3", "lengths", [2, -1, 1], "between 0 and 5, not -1"),
        ("detection-roi_align-paddle3", "counts", [3, 3], "add up to the number of rows, 7, not to 6"),
    ],
)
def test_bad_lengths_are_explained(name, slot, values, words, tmp_path):
    model, (inputs, _) = load(name, tmp_path)
    with pytest.raises(InputError, match=words):
        model.run({**inputs, slot: np.array(values, inputs[slot].dtype)})


def test_an_empty_sequence_leaves_its_neighbours_alone(tmp_path):
    model, (inputs, expected) = load("fluid_vision-sentences-paddle1", tmp_path)
    pooled = next(iter(model.run({**inputs, "words.lod": np.array([0, 0, 2, 2, 7, 8, 8])}).values()))
    np.testing.assert_allclose(pooled[[1, 3, 4]], expected[0], atol=1e-5)
    assert not pooled[[0, 2, 5]].any()


def test_ragged_detections_come_with_their_offsets(tmp_path):
    model, (inputs, expected) = load("fluid_vision-single_shot-paddle1", tmp_path)
    scores = inputs["scores"].copy()
    scores[0] = 0
    rows, offsets = model.run({**inputs, "scores": scores}).values()
    assert offsets.tolist() == [0, 0, len(rows)]
    np.testing.assert_allclose(rows, expected[0][-len(rows) :], atol=1e-5)

    rows, offsets = model.run({**inputs, "scores": scores * 0}).values()
    assert (rows.shape, offsets.tolist()) == ((0, 6), [0, 0, 0])


def test_padding_far_beyond_the_request_is_refused(tmp_path):
    model, (inputs, _) = load("sequences-padding-paddle2", tmp_path)
    many = 2**20
    offsets = np.append(np.zeros(many, np.int64), many)
    with pytest.raises(TooLargeError):
        model.run({**inputs, "x": np.zeros((many, 2), np.float32), "x.lod": offsets})
