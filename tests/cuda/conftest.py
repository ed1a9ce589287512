"""Tests that take `gpu` or `backend` run on the double, or on a real GPU if OARLOCK_TEST_GPU gives its number."""

from functools import cache

import pytest

from oarlock.backends.cuda.backend import CudaBackend
from oarlock.backends.cuda.gpu import Gpu
from oarlock.runtime.pool import POOL
from tests.cuda.double.build import can_build
from tests.cuda.double.machine import Machine
from tests.cuda.guards import add_guards
from tests.cuda.support import REAL_GPU, SETTINGS, install

the_machine, the_gpu = cache(Machine), cache(Gpu)


@pytest.fixture
def machine(monkeypatch):
    """The double, in place of CuPy and the driver. The test fails if it has found fault with anything."""
    if REAL_GPU:
        pytest.skip("it needs the double")
    if not can_build():
        pytest.skip("the emulator needs GCC 12 or later, on Linux")
    double = the_machine()
    double.reset()
    install(double, monkeypatch.setattr)
    yield double
    double.sticky_error = 0
    POOL.trim()
    POOL.set_limits()
    double.check_touches()
    assert not double.violations


@pytest.fixture
def gpu(request):
    if REAL_GPU:
        return the_gpu(int(REAL_GPU))
    request.getfixturevalue("machine")
    return the_gpu(0)


@pytest.fixture
def backend(gpu):
    return CudaBackend(gpu)


# Each chip takes builds of its own, which cost more than the tests that run on them.
QUICK, *OTHERS = *SETTINGS, "sm_86-backwards", "sm_75-forwards"
SLOW = [pytest.param(each, marks=pytest.mark.slow) for each in OTHERS]


@pytest.fixture(params=["gpu"] if REAL_GPU else [QUICK, *SLOW])
def strict_gpu(request, monkeypatch):
    """With guard bytes round every tensor, on each kind of chip and in each order of the threads."""
    if REAL_GPU:
        return the_gpu(int(REAL_GPU))
    machine = request.getfixturevalue("machine")
    chip, order = request.param.split("-")
    machine.reverse = order == "backwards"
    add_guards(monkeypatch, machine.memory)
    return the_gpu(machine.capabilities.index(int(chip.removeprefix("sm_"))))
