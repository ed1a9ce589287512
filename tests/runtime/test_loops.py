"""Loops: their answers, and how much of Python and of copying a step takes."""

import sys
from collections import Counter

import numpy as np
import pytest

from oarlock.backends import select_backend
from oarlock.errors import InputError
from oarlock.executor import Executor
from oarlock.loading import optimize
from oarlock.runtime.located import Traffic
from tests.runtime.loops import check_random_loop
from tests.runtime.support import cache_loop, decoder, run

SEEDS = [*range(24), *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(24, 300))]


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("device", ["reference", "cpu"])
def test_random_loops(device, seed):
    backend = select_backend(device)
    check_random_loop(seed, lambda program: Executor(optimize(program, backend), backend))


def kinds_run(executor, **inputs):
    kinds = Counter()
    executor.execute(executor.prepare(inputs), observer=lambda label, seconds: kinds.update([label.kind]))
    return kinds


def test_a_decoder_stays_out_of_python_however_many_steps_it_takes():
    executor, x = decoder("cpu"), np.ones((1, 32), np.float32)

    def python_calls(stop):
        events = []
        sys.setprofile(lambda *event: events.append(None))
        (states,) = run(executor, x=x, stop=np.array(stop))
        sys.setprofile(None)
        np.testing.assert_allclose(states, run(decoder("reference"), x=x, stop=np.array(stop))[0], atol=1e-5)
        assert states[0].any(axis=1).sum() == stop + 1
        return len(events)

    python_calls(1)
    assert python_calls(90) < python_calls(3) + 87


def test_a_decoders_step_neither_repeats_invariant_work_nor_copies_what_it_updates():
    executor, x = decoder("cpu"), np.ones((1, 32), np.float32)
    step = kinds_run(executor, x=x, stop=np.array(5)) - kinds_run(executor, x=x, stop=np.array(4))
    assert (step["MatMul"], step["SetAt"]) == (1, 1)
    copied = []
    call = executor.prepare({"x": x, "stop": np.array(4)})
    executor.execute(call, observer=lambda label, seconds: copied.append(label.kind == "Copy" and label.nbytes))
    assert 0 < max(copied) < 100 * 32 * 4


@pytest.mark.parametrize("device", ["reference", "cpu"])
def test_a_decoder_stops_at_the_step_limit_and_at_an_index_out_of_range(device):
    executor, x = decoder(device), np.ones((1, 32), np.float32)
    call = executor.prepare({"x": x, "stop": np.array(9)})
    executor.execute(call, max_loop_steps=10)
    with pytest.raises(InputError, match="limit of 9 steps"):
        executor.execute(call, max_loop_steps=9)
    with pytest.raises(InputError, match="out of range"):
        run(executor, x=x, stop=np.array(100))


def test_a_growing_cache_is_copied_a_few_times_and_not_at_every_step(monkeypatch):
    executor, x = cache_loop("cpu"), np.random.default_rng(0).random((2, 3, 1, 8), np.float32)
    copy, moved = Traffic.copy, []
    monkeypatch.setattr(Traffic, "copy", lambda *all_: moved.append(all_[1].nbytes) or copy(*all_))
    kinds = kinds_run(executor, x=x, steps=np.array(200))
    assert kinds["Copy"] <= 200 + 3 and sum(moved) < 3 * 201 * x.nbytes
    (cache,) = run(executor, x=x, steps=np.array(200))
    np.testing.assert_allclose(cache, run(cache_loop("reference"), x=x, steps=np.array(200))[0], atol=1e-5)
