"""The cases that every backend shares, and those sizes of them that only the CPU's kernels treat apart."""

import numpy as np
import pytest

from oarlock.errors import InputError
from oarlock.ops.elementwise import Binary
from oarlock.ops.movement import Concat, Transpose
from oarlock.ops.normalization import BatchNorm
from oarlock.ops.reduction import Reduce, Softmax
from oarlock.ops.regions import RoiAlign
from oarlock.program.values import constant
from tests.cpu.support import Case
from tests.kernels.cases import CASES, REFUSALS

pytestmark = pytest.mark.usefixtures("instruction_set", "three_threads")

REFERENCES = {
    "convolution_with_groups_and_gaps": ["Conv"],  # With weights that are computed.
    "channel_gates": ["ChannelGate"],
    "top_k": ["TopK"],
    "resizing": ["Resize"],  # Cubic.
    "functions_of_floats": ["Binary"],  # Floor division and remainder.
}
WINOGRAD = 3e-4


@pytest.mark.parametrize("name", CASES)
def test_kernels_match_their_references(name):
    case = Case()
    tolerance = WINOGRAD if "convolution" in name else 2e-5
    case.check(*CASES[name](case), tolerance=tolerance, references=REFERENCES.get(name, ()))


@pytest.mark.parametrize(("build", "words"), REFUSALS)
def test_values_that_cannot_work_are_refused(build, words):
    case = Case()
    with pytest.raises(InputError, match=words):
        case.answers(case.executor(build(case)))


def test_tensors_that_threads_share():
    case = Case()
    x, last = case.floats((1, 70, 33, 41)), case.picture(70, (1, 33, 41))
    vectors = [constant(np.abs(case.random(70)) + 0.1) for _ in range(4)]
    case.check(
        *(case(Transpose(axes), x) for axes in ((0, 2, 3, 1), (3, 2, 1, 0), (0, 1, 3, 2))),
        *(case(Softmax(axis), x) for axis in range(4)),
        *(case(Reduce("mean", axes), each) for axes in ((3,), (1,), (2, 3), (0, 1, 2, 3)) for each in (x, last)),
        case(Binary("sub"), x, last),
        case(Concat(2), last, x),
        case(BatchNorm(1e-3), last, *vectors),
    )


@pytest.mark.parametrize(("channels", "scale"), [(1, 8), (19, 300), (530, 8)])
def test_many_regions(channels, scale):
    case = Case()
    boxes = case.given(case.random(300, 4, scale=scale) + np.float32([0, 0, 9, 9]))
    inputs = case.picture(channels, (3, 9, 7), gap=1), boxes, case.given([100, 0, 200])
    case.check(*(case(RoiAlign((2, 3), 0.5, samples, True), *inputs) for samples in (0, 3)), tolerance=1e-4)
