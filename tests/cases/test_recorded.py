import pytest

from oarlock.backends import select_backend
from tests.cases.recordings import every_recording


@every_recording()
@pytest.mark.parametrize("device", ["reference", "cpu"])
def test_agrees_with_paddle(recording, device, tmp_path):
    recording.check(select_backend(device), tmp_path)
