"""What stays on the device, what stays off it, and how often the host waits."""

import numpy as np
import pytest

from oarlock import executor as executor_module
from oarlock.backends.cuda.backend import planning_backend
from oarlock.executor import Executor
from oarlock.loading import optimize
from oarlock.ops.elementwise import Unary
from oarlock.ops.indexing import NonZero
from oarlock.ops.linear import MatMul
from oarlock.program.builder import Builder
from oarlock.program.values import FLOAT32, constant
from oarlock.runtime.pool import POOL
from oarlock.runtime.steps import HostCall, LaunchList, uses_device
from tests.cuda.support import steps_of
from tests.runtime.loops import check_random_loop
from tests.runtime.support import cache_loop, decoder, executor_of, run


@pytest.mark.parametrize("seed", [*range(8), *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(8, 120))])
def test_random_loops(backend, seed):
    check_random_loop(seed, lambda program: Executor(optimize(program, backend), backend))


def costs(machine, executor, **inputs):
    machine.calls.clear()
    outcome = executor.execute(executor.prepare(inputs))
    return np.array([machine.calls["waits"], outcome.transferred_bytes]), outcome.outputs["a"]


def test_a_decoders_step_waits_once_and_moves_only_its_counter_and_condition(machine, backend):
    executor, x = decoder(backend), np.ones((1, 32), np.float32)
    (few, _), (more, states) = (costs(machine, executor, x=x, stop=np.array(stop)) for stop in (3, 13))
    waits, nbytes = (more - few) / 10
    assert waits == 1 and nbytes < 16
    np.testing.assert_allclose(states, run(decoder("reference"), x=x, stop=np.array(13))[0], atol=1e-5)


def test_a_growing_cache_crosses_only_at_the_end(machine, backend):
    executor, x = cache_loop(backend), np.random.default_rng(0).random((2, 3, 1, 8), np.float32)
    (few, _), (more, cache) = (costs(machine, executor, x=x, steps=np.array(steps)) for steps in (3, 13))
    waits, nbytes = (more - few) / 10
    assert waits <= 1 and nbytes == x.nbytes
    np.testing.assert_allclose(cache, run(cache_loop("reference"), x=x, steps=np.array(13))[0], atol=1e-5)


def product(device, width, *after):
    b = Builder()
    weights = constant(np.random.default_rng(0).standard_normal((width, width), np.float32) / width)
    y = b.emit(Unary("relu"), b.emit(MatMul(), b.input("x", FLOAT32, [-1, width]), weights))
    return executor_of(b, y, *(b.emit(operator, y) for operator in after), device=device)


def test_small_work_runs_on_the_cpus_kernels_and_large_work_on_the_gpu():
    for small in (product(planning_backend(), 64), decoder(planning_backend())):
        assert all(isinstance(step, LaunchList) and not uses_device(step) for step in steps_of(small))
    steps = steps_of(product(planning_backend(), 1024))
    assert not any(isinstance(step, LaunchList | HostCall) and not uses_device(step) for step in steps)


@pytest.mark.parametrize(("group_bytes", "waits"), [(64 << 20, 1), (40_000, 3)])
@pytest.mark.parametrize("after", [(), (NonZero(),)])
def test_many_calls_share_a_wait_and_the_devices_arena(machine, backend, monkeypatch, group_bytes, waits, after):
    monkeypatch.setattr(executor_module, "_GROUP_BYTES", group_bytes)
    executor, rng = product(backend, 32, *after), np.random.default_rng(0)
    calls = [executor.prepare({"x": rng.standard_normal((rows, 32), np.float32)}) for rows in range(27, 1, -1)]
    alone = [executor.execute(call).outputs for call in calls]
    device_bytes = POOL.stats().device_bytes
    machine.calls.clear()
    together = executor.execute_all(calls)
    assert (executor.overlaps_calls, machine.calls["waits"], POOL.stats().device_bytes) == (True, waits, device_bytes)
    np.testing.assert_equal([outcome.outputs for outcome in together], alone)


def test_calls_that_need_the_device_after_a_wait_run_one_by_one(backend):
    executor, x = decoder(backend), np.ones((1, 32), np.float32)
    calls = [executor.prepare({"x": x * stop, "stop": np.array(stop)}) for stop in (1, 2)]
    together = [outcome.outputs for outcome in executor.execute_all(calls)]
    assert not executor.overlaps_calls
    np.testing.assert_equal(together, [executor.execute(call).outputs for call in calls])
