import pytest

from oarlock.backends.cpu import library
from oarlock.backends.cpu.backend import CpuBackend
from tests.cases.recordings import every_recording


@pytest.mark.slow
@every_recording()
@pytest.mark.parametrize("build", sorted({"portable", *library.instruction_sets()[:-1]}))
def test_the_slower_builds_agree_with_paddle_too(recording, build, monkeypatch, tmp_path):
    """The table's own test runs the fastest build."""
    monkeypatch.setenv(library.FORCING_VARIABLE, build)
    recording.check(CpuBackend(), tmp_path)
