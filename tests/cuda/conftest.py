import ctypes
from functools import cache

import pytest

from oarlock.backends.cuda import gpu
from oarlock.backends.cuda.compiler import compile_module
from tests.cuda.double.machine import Machine

the_machine = cache(Machine)


@pytest.fixture
def machine(monkeypatch):
    """The double, in place of CuPy and the driver. The test fails if it has found fault with anything."""
    double = the_machine()
    double.reset()
    monkeypatch.setattr(gpu, "open_cuda", lambda: (double, ctypes.cast(double.launch_kernel, ctypes.c_void_p).value))
    monkeypatch.setattr(gpu, "cached_image", lambda *arguments: compile_module(*arguments)[0])
    yield double
    double.check_touches()
    assert not double.violations
