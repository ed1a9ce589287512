"""Paddle's recorded answers for every op, through the `cuda` backend."""

import pytest

from oarlock.backends.cuda.backend import CudaBackend
from tests.cases.recordings import every_recording
from tests.cuda.support import REAL_GPU, SETTINGS


@pytest.mark.slow
@pytest.mark.parametrize("strict_gpu", ["gpu"] if REAL_GPU else SETTINGS, indirect=True)
@every_recording()
def test_the_op_table(strict_gpu, recording, tmp_path, monkeypatch):
    # Tensors this small would otherwise stay on the host.
    monkeypatch.setattr("oarlock.passes.placement._SMALL", -1)
    monkeypatch.setattr("oarlock.loading._WARM_UP_ELEMENTS", -1)
    recording.check(CudaBackend(strict_gpu), tmp_path)
