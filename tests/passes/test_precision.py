"""Which ops the FP16 pass narrows."""

import numpy as np
import pytest

from oarlock.loading import load_program
from oarlock.ops import control
from oarlock.ops.elementwise import Binary, Unary
from oarlock.ops.linear import MatMul
from oarlock.ops.movement import Concat, Reshape, Slice
from oarlock.passes.pipeline import run_passes
from oarlock.passes.precision import lower_precision
from oarlock.passes.probing import probed
from oarlock.program.builder import Builder
from oarlock.program.graph import Program
from oarlock.program.values import FLOAT32, constant
from tests.support.programs import ProgramBuilder


def convolve(program, x, outputs=8, inputs=8, size=3):
    weights = np.full((outputs, inputs, size, size), 0.1, "float32")
    return program.op("conv2d", {"Input": x, "Filter": weights}, "Output", paddings=[size // 2] * 2)


def keeps_its_type(op):
    return op.inputs[0].dtype == op.outputs[0].dtype


def sizes_of(ops):
    return " ".join(f"{type(op.operator).__name__}{8 * op.output.dtype.itemsize}" for op in ops)


def types_of(program, folder, output):
    lowered = lower_precision(load_program(program.save(folder, output)), np.dtype("float16"), keeps_its_type)
    return sizes_of(lowered.body.ops)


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


def decoder(width):
    """The narrowed ops before a loop, and those of its step."""
    b, weights = Builder(), constant(np.ones((width, width), np.float32))
    x = b.emit(Reshape((1, width)), b.input("x", FLOAT32, [1, width]))
    memory = b.emit(Unary("exp"), x)

    def step(inner, carried):
        go, state, cache = carried
        state = inner.emit(MatMul(), inner.emit(Binary("max"), inner.emit(MatMul(), state, weights), memory), weights)
        cache = inner.emit(Concat(0), cache, state)
        return [
            go,
            inner.emit(MatMul(), inner.emit(Reshape((1, cache.shape[0])), inner.emit(Slice(1, 0, 1), cache)), cache),
            cache,
        ]

    program = Program(b.finish(control.loop(b, [constant(True), x, x], step)[1:2]), ("y",))
    *before, loop = run_passes(
        program, [lambda each: lower_precision(each, np.dtype("float16"), keeps_its_type)]
    ).body.ops
    return sizes_of(before), sizes_of(loop.blocks[0].ops)


def test_a_loops_products_are_halves_but_not_what_it_carries_or_its_cache():
    step = "Cast16 MatMul16 Binary16 MatMul16 Cast32 Concat32 Slice32 Reshape32 MatMul32"
    assert decoder(1024) == ("Reshape32 Unary32 Cast16", step)


def test_a_loop_that_is_too_small_for_a_device_stays_fp32():
    assert "16" not in "".join(decoder(128))


def test_an_op_stays_fp32_if_the_backend_has_no_low_kernel_for_it(start, tmp_path):
    program, x = start
    loaded = load_program(program.save(tmp_path, convolve(program, program.op("tanh", x))))
    lowered = lower_precision(
        loaded, np.dtype("float16"), lambda op: keeps_its_type(op) and not isinstance(op.operator, Unary)
    )
    assert sizes_of(lowered.body.ops) == "Cast16 Conv16 Cast32 Unary32 Cast16 Conv16 Cast32"


def test_a_product_writes_the_other_type_itself_where_the_backend_can(tmp_path):
    program = ProgramBuilder()
    y = convolve(program, convolve(program, convolve(program, program.input("x", [-1, 3, 8, 8]), inputs=3)))
    lowered = lower_precision(load_program(program.save(tmp_path, y)), np.dtype("float16"), lambda op: True)
    assert sizes_of(lowered.body.ops) == "Conv16 Conv16 Conv32"
    assert [op.inputs[1].dtype.itemsize for op in lowered.body.ops] == [4, 2, 2]
