"""Builds a small program, and holds the CPU kernels against the NumPy references on it."""

import numpy as np

from oarlock.backends import select_backend
from oarlock.backends.cpu.backend import CpuBackend
from oarlock.executor import Executor
from oarlock.loading import optimize
from oarlock.ops.convolution import Conv
from oarlock.ops.movement import Slice, Transpose
from oarlock.program.builder import Builder
from oarlock.program.graph import Program
from oarlock.program.values import constant
from oarlock.runtime.steps import HostCall


class Case(Builder):
    def __init__(self, seed=0):
        super().__init__()
        self.rng = np.random.default_rng(seed)
        self.requests = {}

    def random(self, *shape):
        return self.rng.standard_normal(shape, np.float32)

    def weights(self, *shape):
        return constant(self.random(*shape) / np.float32(np.sqrt(np.prod(shape[1:]))))

    def given(self, *arrays):
        """An input that takes each of these values in turn."""
        self.requests[name := f"input{len(self.requests)}"] = arrays
        return self.input(name, arrays[0].dtype, arrays[0].shape)

    def floats(self, *shapes):
        return self.given(*(self.random(*shape) for shape in shapes))

    def picture(self, channels, *sizes, gap=0):
        """Channels last, for each (batch, height, width), with `gap` NaNs after each pixel."""
        arrays = [self.random(*size, channels + gap) for size in sizes]
        for array in arrays:
            array[..., channels:] = np.nan
        x = self.emit(Transpose((0, 3, 1, 2)), self.given(*arrays))
        return self.emit(Slice(1, 0, -gap), x) if gap else x

    def conv(self, x, inputs, outputs, size=1, stride=1, pad=None, dilation=1, groups=1):
        pad = size // 2 if pad is None else pad
        operator = Conv((stride,) * 2, ((pad, pad),) * 2, (dilation,) * 2, groups)
        return self.emit(operator, x, self.weights(outputs, inputs // groups, size, size))

    def program(self, results):
        return Program(self.finish(results), tuple(f"output{index}" for index in range(len(results))))

    def executor(self, *results):
        return Executor(optimize(self.program(results), CpuBackend()), CpuBackend())

    def check(self, *results, tolerance=2e-5):
        """Kernels alone must give the references' answers, bit for bit the same on one thread as on several.

        Returns the names of the operators after optimisation.
        """
        program, backend = self.program(results), CpuBackend()
        optimized = optimize(program, backend)
        reference = Executor(program, select_backend("reference"))
        alone, together = Executor(optimized, backend, 1), Executor(optimized, backend)
        assert not [step for segment in alone.plan.segments() for step in segment.steps if isinstance(step, HostCall)]
        for arrays in zip(*self.requests.values(), strict=True):
            inputs = dict(zip(self.requests, arrays, strict=True))
            for wanted, got, again in zip(*(run(each, inputs) for each in (reference, alone, together)), strict=True):
                assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape)
                assert got.tobytes() == again.tobytes()
                if wanted.dtype.kind == "f":
                    np.testing.assert_allclose(got, wanted, tolerance, tolerance)
                else:
                    np.testing.assert_array_equal(got, wanted)
        return [type(op.operator).__name__ for op in optimized.body.walk()]


def run(executor, inputs):
    return list(executor.execute(executor.prepare(inputs)).outputs.values())
