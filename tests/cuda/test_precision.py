"""Which ops the FP16 pass narrows."""

import numpy as np
import pytest

from oarlock.backends.cuda.backend import planning_backend
from oarlock.loading import load_program, optimize
from oarlock.passes.probing import probed
from tests.support.programs import ProgramBuilder


def convolve(program, x, outputs=8, inputs=8, size=3):
    weights = np.full((outputs, inputs, size, size), 0.1, "float32")
    return program.op("conv2d", {"Input": x, "Filter": weights}, "Output", paddings=[size // 2] * 2)


def types_of(program, folder, output):
    body = optimize(load_program(program.save(folder, output)), planning_backend("fp16")).body
    return " ".join(f"{type(op.operator).__name__}{8 * op.output.dtype.itemsize}" for op in body.ops)


@pytest.fixture
def start():
    program = ProgramBuilder()
    return program, convolve(program, program.input("x", [-1, 8, 8, 8]))


def test_the_body_is_halves_and_the_decoding_is_not(start, tmp_path):
    program, x = start
    pooled = program.op("pool2d", x, pooling_type="max", ksize=[3, 3], paddings=[1, 1])
    logits = convolve(program, program.op("concat", [x, pooled], axis=1), inputs=16)
    distance = convolve(program, program.op("softmax", logits, axis=1), outputs=1, size=1)
    expected = "Cast16 Conv16 Pool16 Concat16 Conv16 Cast32 Softmax32 Conv32 Unary32"
    assert types_of(program, tmp_path, program.op("exp", distance)) == expected


@pytest.mark.parametrize(
    "widen",
    [
        lambda program, x: program.op("exp", x),
        lambda program, x: program.binary("elementwise_mul", x, x),
        lambda program, x: program.binary("elementwise_max", x, np.full((8, 8), -1e9, "float32")),
    ],
)
def test_what_could_overflow_stays_fp32_between_products(start, tmp_path, widen):
    program, x = start
    first, narrow, wide, middle, *rest = types_of(program, tmp_path, convolve(program, widen(program, x))).split()
    assert [first, narrow, wide, middle[-2:], *rest] == [
        "Cast16",
        "Conv16",
        "Cast32",
        "32",
        "Cast16",
        "Conv16",
        "Cast32",
    ]


def test_the_warm_up_is_compared_before_decisions_and_before_saturation(start, tmp_path):
    program, logits = start
    scores = program.op("sigmoid", logits)
    best, _ = program.op("top_k_v2", scores, "Out Indices", k=2, axis=-1, largest=True)
    probes = probed(load_program(program.save(tmp_path, program.op("exp", best)))).body.results
    assert {value.name for value in probes} == {scores, logits}
