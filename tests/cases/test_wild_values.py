"""Indices and sizes come from users. Whatever they are, the answer is an InputError or the same on every backend."""

from contextlib import closing

import numpy as np
import pytest

from oarlock.backends import select_backend
from oarlock.errors import InputError
from oarlock.loading import load_executor
from oarlock.runtime.pool import POOL
from tests.cases.recordings import assert_agrees, recordings


@pytest.fixture(autouse=True)
def memory_limit():
    POOL.set_limits(host=1 << 30)
    yield
    POOL.set_limits()


def has_integers(recording):
    return any(array.dtype.kind == "i" for array in next(recording.runs())[0].values())


def wild_inputs(inputs):
    for name, array in inputs.items():
        if array.dtype.kind == "i" and array.size:
            limits = np.iinfo(array.dtype)
            for number in (-1, 0, 100, -100, limits.min, limits.max):
                changed = array.copy()
                changed.flat[-1] = number
                yield {**inputs, name: changed}


def outcome(executor, inputs):
    try:
        return list(executor.execute(executor.prepare(inputs), max_loop_steps=120).outputs.values())
    except InputError:
        return []


@pytest.mark.parametrize(
    "recording",
    [
        pytest.param(
            found, id=name, marks=[] if name.startswith("indexing") and "paddle3" in name else pytest.mark.slow
        )
        for name, found in recordings().items()
        if has_integers(found)
    ],
)
def test_wild_integers(recording, tmp_path):
    folder = recording.write_model(tmp_path)
    with (
        closing(load_executor(folder, select_backend("reference"))) as reference,
        closing(load_executor(folder, select_backend("cpu"))) as cpu,
    ):
        for inputs in wild_inputs(next(recording.runs())[0]):
            expected, found = outcome(reference, inputs), outcome(cpu, inputs)
            assert len(found) == len(expected), inputs
            for ours, theirs in zip(found, expected, strict=True):
                assert_agrees(ours, theirs, 1e-4, str(inputs))
