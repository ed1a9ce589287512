import numpy as np
import pytest

import oarlock
from oarlock.errors import ModelError
from tests.support.programs import ProgramBuilder


@pytest.fixture
def affine():
    """A builder whose variable `y` is x @ [[1, 2], [3, 4]] + [10, 20], from the parameters `w` and `b`."""
    program = ProgramBuilder()
    weight = program.parameter(np.array([[1, 2], [3, 4]], "float32"), "w")
    bias = program.parameter(np.array([10, 20], "float32"), "b")
    product = program.binary("matmul_v2", program.input("x", [-1, 2]), weight)
    program.op("elementwise_add", {"X": product, "Y": bias}, {"Out": program.variable("y")})
    return program


@pytest.fixture
def run():
    def run(folder, **inputs):
        return {name: array.tolist() for name, array in oarlock.load(folder, "reference").run(inputs).items()}

    return run


@pytest.fixture
def refusal():
    """The message with which a folder is refused. Every one must say where the fault is."""

    def refusal(folder):
        with pytest.raises(ModelError) as raised:
            oarlock.load(folder, "reference")
        assert str(folder) in str(raised.value)
        return str(raised.value)

    return refusal
