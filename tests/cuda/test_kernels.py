"""Each kernel against its operator's reference, in both precisions."""

from dataclasses import replace

import numpy as np
import pytest

from oarlock.backends.cuda.backend import CudaBackend
from oarlock.errors import InputError
from oarlock.ops.elementwise import Unary
from oarlock.ops.linear import MatMul
from oarlock.ops.pixels import Normalise, NormalisedConv
from oarlock.ops.reduction import Reduce, Softmax
from oarlock.program.values import FLOAT32, Type, Value, constant
from tests.cuda.graphs import TOLERANCES, assert_matches_reference, unfused
from tests.kernels.case import Case, run, without_kernels
from tests.kernels.cases import CASES as SHARED_CASES
from tests.kernels.cases import REFUSALS

REFERENCES = {"casts_and_copies_of_every_type": ["Cast"]}  # From FP64.
SLOW = {"attention", "top_k"}  # Nothing else in the quick tests needs their builds.


def first_convolution_of_bytes(g):
    pixels = g.given(g.rng.integers(256, size=(2, 19, 70, 3)), dtype="uint8")
    windows = g.given([(0, 0, 20, 5), (2, 1, 99, 14)], dtype="int32")
    normalise = Normalise((0.01, 0.02, 0.03), (-1.0, 0.0, 1.0), (0.0, 4.0, -2.0), reverse=True)
    conv = NormalisedConv((2, 2), ((1, 1), (1, 0)), (1, 1), epilogue=g.epilogue(18), normalise=normalise)
    weights = constant(g.weights(18, 3, 3, 3).data, FLOAT32)
    return [g(conv, pixels, weights, *more) for more in ([], [windows])]


CASES = {**SHARED_CASES, "first_convolution_of_bytes": first_convolution_of_bytes}


@pytest.mark.parametrize("real", TOLERANCES)
@pytest.mark.parametrize("name", [pytest.param(name, marks=[pytest.mark.slow] * (name in SLOW)) for name in CASES])
def test_kernels_match_their_references(strict_gpu, name, real, monkeypatch):
    monkeypatch.setattr(strict_gpu, "multiprocessors", 2)  # So that small sizes reach every tile.
    assert_matches_reference(CASES[name], real, strict_gpu, references=REFERENCES.get(name, ()))


@pytest.mark.parametrize(("source", "result"), [("float16", "float32"), ("float32", "float16")])
def test_a_product_writes_the_other_type(strict_gpu, source, result):
    g = Case(real=source)
    x = g.picture(8, (2, 5, 7))
    layers = [g.layer(x, 13, (3, 3)), g.layer(x, 8, (3, 3), groups=8), g.layer(g.floats((1, 3, 9, 9)), 8, (3, 3))]
    program = g.program([*layers, g(MatMul(), g.floats((5, 9)), g.weights(9, 6))])
    backend, body = CudaBackend(strict_gpu), program.body
    others = {value: Value(Type(np.dtype(result), value.shape), value.name) for value in body.results}
    ops = tuple(replace(op, outputs=tuple(others.get(value, value) for value in op.outputs)) for op in body.ops)
    mixed = unfused(replace(program, body=replace(body, ops=ops, results=tuple(others.values()))), backend)
    assert not without_kernels(mixed)
    for got, want in zip(g.answers(mixed), g.answers(unfused(program, backend)), strict=True):
        assert got.dtype == result
        assert np.array_equal(got.astype("float16"), want.astype("float16"))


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
