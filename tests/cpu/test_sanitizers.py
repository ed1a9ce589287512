"""Runs the kernels' tests and the op table on a build with AddressSanitizer and UBSan."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not shutil.which("g++"), reason="needs g++")]

ROOT = Path(__file__).parents[2]
BACKENDS = ROOT / "engine/oarlock/backends"
FLAGS = ["-std=c++20", "-O1", "-g1", "-fPIC", "-fno-strict-aliasing", "-ffp-contract=off", "-fno-sanitize-recover=all"]

OVERRUN = """
import tests.cpu.red_zones
from oarlock.backends.cpu import library
from oarlock.ops.creation import Range
from oarlock.program.values import INT32
from tests.cpu.support import Case

launch = library.launch
library.launch = lambda kernels, name, struct, fields: launch(kernels, name, struct, {**fields, "count": 101})
case = Case()
case.check(case.emit(Range(case.floats((100,)).shape[0], INT32)))
"""


@pytest.fixture(scope="module")
def environment(tmp_path_factory):
    """The portable build only: the sanitizer cannot see the masked loads and stores of the others."""
    folder = tmp_path_factory.mktemp("sanitized")
    sources = [*BACKENDS.glob("*.cpp"), *sorted(BACKENDS.glob("cpu/kernels/*.cpp"))]
    compiler = ["g++", *FLAGS, "-fsanitize=address,undefined", "-DOARLOCK_ISA=portable"]
    halves = [subprocess.Popen([*compiler, "-c", *sources[half::2]], cwd=folder) for half in range(2)]
    assert [half.wait() for half in halves] == [0, 0]
    subprocess.run([*compiler, "-shared", *folder.glob("*.o"), "-o", folder / "liboarlock.so"], check=True)
    return os.environ | {
        "SANITIZED_LIBRARY": str(folder / "liboarlock.so"),
        "LD_PRELOAD": subprocess.check_output(["g++", "-print-file-name=libasan.so"], text=True).strip(),
        "ASAN_OPTIONS": "detect_leaks=0",
        "_OARLOCK_INSTRUCTION_SET": "portable",
    }


def python(environment, *arguments):
    return subprocess.run([sys.executable, *arguments], env=environment, cwd=ROOT, capture_output=True, text=True)


def test_no_kernel_leaves_its_tensors_or_does_anything_undefined(environment):
    result = python(environment, "-m", "pytest", "-qsx", "-p", "tests.cpu.red_zones", "tests/cpu", "-k", "portable")
    assert result.returncode == 0, result.stdout[-2000:] + result.stderr[:4000]


def test_one_element_too_many_is_noticed(environment):
    assert "use-after-poison" in python(environment, "-c", OVERRUN).stderr
