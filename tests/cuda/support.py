"""Loading without the warm-up, whose 640 x 640 picture would take the emulator minutes."""

from oarlock.formats import read_program
from oarlock.loading import optimize
from oarlock.passes.pipeline import REQUIRED, run_passes
from oarlock.runtime.executor import Executor


def load_cold(folder, backend):
    return Executor(optimize(run_passes(read_program(folder), REQUIRED), backend), backend)


def answer(executor, inputs):
    return list(executor.execute(executor.prepare(inputs)).outputs.values())


def steps_of(executor):
    return [step for segment in executor.plan.segments() for step in segment.steps]
