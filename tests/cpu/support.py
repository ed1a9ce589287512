"""Holds the CPU kernels against the NumPy references on a small program."""

import numpy as np

from oarlock.backends.cpu.backend import CpuBackend
from oarlock.executor import Executor
from oarlock.loading import optimize
from tests.kernels import case
from tests.kernels.case import run, without_kernels

__all__ = ["Case", "run"]


class Case(case.Case):
    def executor(self, *results):
        return Executor(optimize(self.program(results), CpuBackend()), CpuBackend())

    def check(self, *results, tolerance=2e-5, references=()):
        """Kernels must give the references' answers, bit for bit the same on one thread as on several.

        Only the operators named in `references` may lack a kernel. Returns the operators' names after optimisation.
        """
        program, backend = self.program(results), CpuBackend()
        optimized = optimize(program, backend)
        alone, together = Executor(optimized, backend, 1), Executor(optimized, backend)
        assert without_kernels(alone) <= set(references)
        for wanted, got, again in zip(self.expected(program), *map(self.answers, (alone, together)), strict=True):
            assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape)
            assert got.tobytes() == again.tobytes()
            if wanted.dtype.kind == "f":
                np.testing.assert_allclose(got, wanted, tolerance, tolerance)
            else:
                np.testing.assert_array_equal(got, wanted)
        return [type(op.operator).__name__ for op in optimized.body.walk()]
