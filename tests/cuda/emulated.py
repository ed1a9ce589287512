"""Runs a module on the double: `python -m tests.cuda.emulated MODULE [ARGUMENT ...]`."""

import runpy
import sys

from oarlock import loading
from tests.cuda.double.machine import Machine
from tests.cuda.support import install

if __name__ == "__main__":
    install(machine := Machine())
    machine.races = False  # The kernels' own tests look for them.
    loading._WARM_UP_ELEMENTS = 1 << 16  # A detector's warm-up at its own size would take minutes.
    del sys.argv[0]
    runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
