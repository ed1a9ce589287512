import json
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.parametrize(("first", "count"), [(0, 200), pytest.param(200, 2500, marks=pytest.mark.slow)])
def test_a_damaged_model_loads_or_is_refused(first, count):
    command = [sys.executable, "-m", "tests.formats.mutation", str(first), str(count)]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True, check=False)
    lines = done.stderr.splitlines()
    # Each seed announces itself, so that a crash can be traced to it. Keep those that something else follows.
    pairs = zip(lines, [*lines[1:], ""], strict=True)
    assert done.returncode == 0, "\n".join(a for a, b in pairs if not (a.startswith("seed") and b.startswith("seed")))
    outcomes = json.loads(done.stdout)
    assert min(outcomes["loaded"], outcomes["refused"]) > count / 10
