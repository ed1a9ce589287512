"""The one-op programs that lie beside the checkout, through the `cuda` backend."""

import pytest

from oarlock.backends.cuda.backend import CudaBackend
from tests.cases.shared import DATA, OPS, check_case


@pytest.mark.slow
@pytest.mark.parametrize("name", OPS)
def test_the_one_op_programs(gpu, name, monkeypatch):
    # Tensors this small would otherwise stay on the host.
    monkeypatch.setattr("oarlock.passes.placement._SMALL", -1)
    check_case(DATA / "ops", name, CudaBackend(gpu))
