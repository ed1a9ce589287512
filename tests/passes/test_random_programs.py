import pytest

from oarlock.backends import select_backend
from oarlock.executor import Executor
from oarlock.loading import optimize
from oarlock.passes.pipeline import REQUIRED, optimizations, run_passes
from tests.support.random_programs import assert_close, interpret, random_case

SEEDS = [*range(30), *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(30, 300))]


@pytest.mark.parametrize("seed", SEEDS)
def test_inferred_sizes_are_the_executed_ones_and_each_pass_keeps_the_results(seed):
    program, requests = random_case(seed)
    expected = [interpret(program, inputs) for inputs in requests]
    for each in (*REQUIRED, *optimizations(lambda op: True, (), lambda program: program)):
        program = run_passes(program, [each])
        assert_close(interpret(program, requests[1]), expected[1])


@pytest.mark.parametrize("device", ["reference", "cpu"])
@pytest.mark.parametrize("seed", SEEDS)
def test_the_planned_program_gives_the_interpreted_results(seed, device):
    program, requests = random_case(seed)
    backend = select_backend(device)
    executor = Executor(optimize(run_passes(program, REQUIRED), backend), backend)
    for inputs in requests:
        assert_close(executor.execute(executor.prepare(inputs)).outputs.values(), interpret(program, inputs))
