"""Holds the CUDA kernels against the NumPy references on a small program."""

import numpy as np

from oarlock.backends.cuda.backend import CudaBackend
from oarlock.executor import Executor
from oarlock.passes.channels_last import channels_last
from oarlock.passes.placement import placing
from tests.kernels.case import Case, without_kernels

TOLERANCES = {"float32": 2e-5, "float16": 2e-3}


def unfused(program, backend):
    """An executor in which each op is the kernel that the test asked for, however small its tensors."""
    place = placing(lambda op: backend.launchers.find(op) is not None, remote=False)
    return Executor(place(channels_last(program)), backend)


def assert_matches_reference(build, real, gpu, seed=1, references=()):
    """`build` makes a Case's results. Only the operators named in `references` may lack a kernel."""
    ours, plain = Case(seed, real), Case(seed, "float32")
    executor = unfused(ours.program(build(ours)), CudaBackend(gpu))
    assert without_kernels(executor) <= set(references)
    expected = plain.expected(plain.program(build(plain)))
    for index, (got, want) in enumerate(zip(ours.answers(executor), expected, strict=True)):
        assert got.shape == want.shape
        slack = TOLERANCES[real] * (want.dtype.kind == "f")
        # A sum's error follows its terms, which may be as large as the largest result. Extremes set no such scale.
        scale = np.abs(want[np.abs(want) < 1e3], dtype=float).max(initial=1)
        np.testing.assert_allclose(got.astype(want.dtype), want, slack, slack * scale, err_msg=f"result {index}")
