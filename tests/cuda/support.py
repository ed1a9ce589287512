import ctypes
import os

import numpy as np

from oarlock.backends.cuda import gpu
from oarlock.backends.cuda.compiler import compile_module
from oarlock.executor import Executor
from oarlock.loading import load_program, optimize
from tests.support.programs import ProgramBuilder

REAL_GPU = os.environ.get("OARLOCK_TEST_GPU")
SETTINGS = ["sm_86-forwards", "sm_75-backwards"]  # Of the emulator: the chip, and the order of the threads.


def install(machine, assign=setattr):
    """Put the double in place of CuPy and the driver. Its images stay out of the user's cache."""
    launch = ctypes.cast(machine.launch_kernel, ctypes.c_void_p).value
    assign(gpu, "open_cuda", lambda: (machine, launch))
    assign(gpu, "cached_image", lambda *arguments: compile_module(*arguments)[0])


def load_cold(folder, backend):
    """Without the warm-up, whose picture is large for the emulator."""
    return Executor(optimize(load_program(folder), backend), backend)


def answer(executor, inputs):
    return list(executor.execute(executor.prepare(inputs)).outputs.values())


def steps_of(executor):
    return [step for segment in executor.plan.segments() for step in segment.steps]


def picture(height, width, seed=0):
    return {"x": np.random.default_rng(seed).standard_normal((1, 3, height, width), np.float32)}


def write_model_with_a_host_op(folder):
    """Two convolutions, and between them a running sum, which has no kernel."""
    program, rng = ProgramBuilder(), np.random.default_rng(0)

    def convolve(x, *shape):
        weights = rng.standard_normal(shape, np.float32) / 4
        return program.op("conv2d", {"Input": x, "Filter": weights}, "Output", paddings=[shape[2] // 2] * 2)

    features = program.op("relu", convolve(program.input("x", [-1, 3, 8, 8]), 8, 3, 3, 3))
    return program.save(folder, y=convolve(program.op("cumsum", features, axis=3), 2, 8, 1, 1))
