"""The sizes that a refusal suggests."""

import numpy as np
import pytest

import oarlock
from tests.support.programs import ProgramBuilder


@pytest.fixture(scope="module")
def pyramid(tmp_path_factory):
    """Adds its coarsest map back to the one at a stride of 4, so that 733 to 736 all work."""
    program = ProgramBuilder()
    maps = [program.input("x", [-1, 1, -1, -1])]
    for _ in range(5):
        maps.append(program.op("pool2d", maps[-1], pooling_type="max", ksize=[3, 3], strides=[2, 2], paddings=[1, 1]))
    grown = program.op("nearest_interp_v2", maps[5], scale=[8.0, 8.0], align_corners=False)
    folder = program.save(tmp_path_factory.mktemp("pyramid"), y=program.binary("elementwise_add", maps[2], grown))
    return oarlock.load(folder, "reference")


@pytest.mark.parametrize(
    ("given", "suggested"), [((720, 1056), "736, 1056"), ((710, 90), "704, 96"), ((734, 60), "734, 64")]
)
def test_a_size_that_must_change_becomes_the_round_one(pyramid, given, suggested):
    with pytest.raises(oarlock.InputError, match=rf"works is 'x' \[1, 1, {suggested}\]"):
        pyramid.run({"x": np.zeros((1, 1, *given), "float32")})
