import tempfile
from pathlib import Path

import pytest

from oarlock.backends import select_backend
from tests.cases.recordings import every_recording


@every_recording()
@pytest.mark.parametrize("device", ["reference", "cpu"])
def test_agrees_with_paddle(recording, device):
    # tmp_path lists all earlier folders to number a new one, which is slow for this many tests.
    with tempfile.TemporaryDirectory() as folder:
        recording.check(select_backend(device), Path(folder))
