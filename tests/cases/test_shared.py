"""The one-op programs and the zoo of full-size models, where those folders exist."""

import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from oarlock.backends import select_backend
from tests.cases.shared import DATA, OPS, ZOO, check_case

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("device", ["reference", "cpu"])
@pytest.mark.parametrize("name", OPS)
def test_the_one_op_programs(name, device):
    check_case(DATA / "ops", name, select_backend(device))


@pytest.mark.parametrize("name", ZOO)
def test_the_zoo(name):
    # pytest would keep a tmp_path, and the whole zoo takes gigabytes.
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run([sys.executable, DATA / "zoo/build.py", folder, name], check=True)
        check_case(Path(folder), name, select_backend("cpu"))
