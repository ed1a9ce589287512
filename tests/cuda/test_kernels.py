"""Each kernel against its operator's reference, in both precisions."""

import numpy as np
import pytest

from oarlock.backends.cuda.backend import CudaBackend
from oarlock.errors import InputError
from oarlock.ops.elementwise import Unary
from oarlock.ops.reduction import Reduce, Softmax
from tests.cuda.graphs import TOLERANCES, assert_matches_reference, unfused
from tests.kernels.case import Case, run
from tests.kernels.cases import CASES, REFUSALS

REFERENCES = {"casts_and_copies_of_every_type": ["Cast"]}  # From FP64.
REFERENCES |= {"elementwise_chains": ["ElementwiseChain"], "likeliest_of_each_line": ["Likeliest"]}
REFERENCES |= {"normalised_pixels": ["Normalise"]}


@pytest.mark.parametrize("real", TOLERANCES)
@pytest.mark.parametrize("name", CASES)
def test_kernels_match_their_references(strict_gpu, name, real, monkeypatch):
    monkeypatch.setattr(strict_gpu, "multiprocessors", 2)  # So that small sizes reach every tile.
    assert_matches_reference(CASES[name], real, strict_gpu, references=REFERENCES.get(name, ()))


def test_sizes_choose_the_tile(machine, backend):
    g = Case()
    g.answers(unfused(g.program(CASES["convolution_on_each_tile"](g)), backend))
    assert {f"product_{tile}" for tile in ("32x32", "64x64", "128x32", "128x64")} <= set(machine.launches)


def test_an_item_gets_the_same_bits_in_any_batch(backend):
    g = Case()
    features = g.layer(g.layer(g.floats((1, 3, 7, 7)), 48, (3, 3)), 100, (3, 3), pad=1)
    executor = unfused(g.program([features, g(Softmax(1), g(Reduce("mean", (2, 3)), features))]), backend)
    batch = g.random(40, 3, 7, 7)
    for alone, together in zip(run(executor, {"input0": batch[7:8]}), run(executor, {"input0": batch}), strict=True):
        assert np.array_equal(alone[0], together[7])


@pytest.mark.parametrize(("build", "words"), REFUSALS)
def test_values_that_cannot_work_are_refused_and_leave_no_trace(strict_gpu, build, words):
    backend, bad, good = CudaBackend(strict_gpu), Case(), Case()
    with pytest.raises(InputError, match=words):
        bad.answers(unfused(bad.program([build(bad)]), backend))
    assert good.answers(unfused(good.program([good(Unary("abs"), good.given([-2], dtype="float32"))]), backend)) == [2]
