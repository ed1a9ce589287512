import re
import threading
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import oarlock
from oarlock.backends import select_backend
from oarlock.errors import DeadlineError
from oarlock.loading import load_executor
from oarlock.ops import control
from oarlock.ops.arrays import ArrayLength, ArrayWrite, NewArray
from oarlock.ops.elementwise import Binary, Unary
from oarlock.ops.indexing import SetSlice
from oarlock.ops.linear import MatMul
from oarlock.ops.movement import Concat, Expand, Reshape, Transpose
from oarlock.ops.reduction import Reduce, Softmax
from oarlock.planning.rows import rows_are_independent
from oarlock.program.builder import Builder
from oarlock.program.graph import Program
from oarlock.program.values import FLOAT32, INT64, constant
from oarlock.runtime.pool import POOL
from tests.runtime.support import MIB, executor_of, room_for, run
from tests.support.programs import ProgramBuilder


@pytest.fixture(scope="module")
def pyramid(tmp_path_factory):
    """Halves a picture three times and adds it back, which works only for some sizes."""
    rng, program = np.random.default_rng(0), ProgramBuilder()
    levels = [program.input("x", [-1, 3, -1, -1])]
    for _ in range(3):
        inputs = {"Input": levels[-1], "Filter": rng.standard_normal((3, 3, 3, 3), np.float32)}
        levels.append(program.op("conv2d", inputs, "Output", strides=[2, 2], paddings=[1, 1]))
    y = levels.pop()
    for level in reversed(levels):
        y = program.binary(
            "elementwise_add", level, program.op("nearest_interp_v2", y, scale=[2.0, 2.0], align_corners=False)
        )
    return program.save(tmp_path_factory.mktemp("pyramid"), y=y)


@pytest.fixture(scope="module", params=["reference", "cpu"])
def model(request, pyramid):
    return oarlock.load(pyramid, request.param)


def picture(height, width, channels=3):
    return {"x": np.random.default_rng(height).random((1, channels, height, width), np.float32)}


def test_only_the_documented_names_are_public():
    assert set(oarlock.__all__) == {
        *("load", "Model"),
        *("OarlockError", "ModelError", "InputError", "TooLargeError", "BusyError", "DeviceError"),
    }


def test_a_shape_that_cannot_work_is_explained_before_any_compute(model):
    allocations = POOL.stats().allocations
    with pytest.raises(oarlock.InputError) as refusal:
        model.run(picture(1002, 2006))
    assert re.fullmatch(
        r"input 'x' of shape \[1, 3, 1002, 2006\] cannot work: in elementwise_add \(\w+\), "
        r"shapes \[1, 3, 251, 502\] and \[1, 3, 252, 502\] do not match \(251 against 252\)\. "
        r"The nearest shape that works is 'x' \[1, 3, 1000, 2008\]",
        str(refusal.value),
    )
    assert POOL.stats().allocations == allocations


@pytest.mark.parametrize(
    ("inputs", "words"),
    [
        (picture(8, 8, channels=4), r"4 channels where 3 are expected.*\[1, 3, 8, 8\]"),
        (picture(0, 8), "too small"),
        ({"y": np.zeros(1)}, "'x' is missing; there is no input 'y'"),
        ({"x": np.zeros((1, 3, 8, 8))}, "must be float32, not float64"),
        ({"x": np.zeros((3, 8, 8), np.float32)}, "must have 4 axes"),
        ({"x": [[1], [2, 3]]}, "not a tensor"),
        ({"x": np.broadcast_to(np.float32(0), (1, 3, 2**20, 2**20))}, "needs .* of host memory"),
    ],
)
def test_bad_inputs_are_named(model, inputs, words):
    with pytest.raises(oarlock.InputError, match=words):
        model.run(inputs)


def test_strided_inputs_and_lists_give_the_same_answer(model):
    x = picture(8, 16)["x"]
    expected = model.run({"x": x})["y"]
    for same in (np.asfortranarray(x), x.tolist(), x[..., ::-1].copy()[..., ::-1]):
        np.testing.assert_array_equal(model.run({"x": same})["y"], expected)


def test_an_empty_batch_gives_an_empty_answer(model):
    assert model.run({"x": np.zeros((0, 3, 8, 8), np.float32)})["y"].shape == (0, 3, 8, 8)


def test_infer_shape_allocates_no_tensor(pyramid):
    executor = load_executor(pyramid, select_backend("cpu"))
    inputs, before = {"x": np.broadcast_to(np.float32(0), (1, 3, 2048, 2048))}, POOL.stats()
    tracemalloc.start()
    call = executor.prepare(inputs)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert call.host_bytes > 50 << 20 and peak < 100_000 and POOL.stats().allocations == before.allocations


def test_concurrent_runs_each_get_their_serial_answer(model):
    requests = [picture(8 * (1 + index % 7), 8 * (1 + index % 5)) for index in range(48)]
    serial = [model.run(inputs)["y"] for inputs in requests]
    with ThreadPoolExecutor(16) as threads:
        for answer, expected in zip(threads.map(model.run, requests), serial, strict=True):
            np.testing.assert_array_equal(answer["y"], expected)


def test_new_threads_and_new_shapes_allocate_nothing(model):
    model.run(picture(64, 64))
    allocations, answers = POOL.stats().allocations, []
    for index in range(500):
        inputs = picture(8 * (1 + index % 8), 8 * (1 + index // 8 % 8))
        thread = threading.Thread(target=lambda inputs=inputs: answers.append(model.run(inputs)))
        thread.start()
        thread.join()
    assert (len(answers), POOL.stats().allocations) == (500, allocations)


def test_closing_gives_the_weights_back(pyramid):
    executor = load_executor(pyramid, select_backend("cpu"))
    held, weights = POOL.stats().reserved_host_bytes, executor.weights.nbytes
    executor.close()
    assert weights > 0 and POOL.stats().reserved_host_bytes <= held - weights
    with pytest.raises(oarlock.ModelError, match="unloaded"):
        run(executor, **picture(8, 8))


@pytest.mark.parametrize("device", ["reference", "cpu"])
def test_a_recurrence_holds_two_step_scopes_at_any_length(device):
    b, matrix = Builder(), np.eye(8, dtype=np.float32)[::-1] / 2
    x, start = b.input("x", FLOAT32, [-1, 2, 8]), b.input("h", FLOAT32, [2, 8])

    def step(inner, values):
        mixed = inner.emit(Binary("add"), inner.emit(MatMul(), values[0], constant(matrix)), values[1])
        return [inner.emit(Unary("tanh"), mixed)]

    executor = executor_of(b, *control.scan(b, [start], [x], step), device=device)
    POOL.trim()
    held = []
    for length in (10, 10_000):
        rows, state = np.random.default_rng(0).random((length, 2, 8), np.float32), np.zeros((2, 8), np.float32)
        tracemalloc.start()
        (last,) = run(executor, x=rows, h=state)
        assert tracemalloc.get_traced_memory()[1] < 100_000
        tracemalloc.stop()
        for row in rows:
            state = np.tanh(state @ matrix + row)
        np.testing.assert_allclose(last, state, atol=1e-5)
        held.append(POOL.stats())
    assert [stats.step_scopes for stats in held] == [2, 2]
    assert (held[0].host_bytes, held[0].allocations) == (held[1].host_bytes, held[1].allocations)


def growing_loop():
    b = Builder()
    x, limit = b.input("x", FLOAT32, [-1]), b.input("limit", INT64, [])

    def step(inner, carried):
        _, count, history, untouched = carried
        count = inner.emit(Binary("add"), count, constant(1))
        return [inner.emit(Binary("less"), count, limit), count, inner.emit(Concat(0), history, untouched), untouched]

    doubled = b.emit(Unary("affine", 2), x)
    return executor_of(b, control.loop(b, [constant(True), constant(0), x, doubled], step)[2])


def test_a_carried_value_may_grow():
    (history,) = run(growing_loop(), x=np.array([1, 2], np.float32), limit=np.array(3))
    assert history.tolist() == [1, 2, 2, 4, 2, 4, 2, 4]


def test_a_loop_stops_at_the_step_limit_and_at_the_deadline():
    executor = growing_loop()
    call = executor.prepare({"x": np.zeros(0, np.float32), "limit": np.array(2**62)})
    with pytest.raises(oarlock.InputError, match="limit of 20 steps"):
        executor.execute(call, max_loop_steps=20)
    with pytest.raises(DeadlineError):
        executor.execute(call, time.monotonic() + 0.02)
    assert POOL.stats().leased == 0


@pytest.mark.parametrize(
    ("build", "independent"),
    [
        (lambda b, x: b.emit(Softmax(1), x), True),
        (lambda b, x: b.emit(MatMul(), x, constant(np.ones((4, 2), np.float32))), True),
        (lambda b, x: b.emit(Transpose((1, 0)), b.emit(Unary("exp"), b.emit(Transpose((1, 0)), x))), True),
        (lambda b, x: b.emit(Softmax(0), x), False),
        (lambda b, x: b.emit(Binary("sub"), x, b.emit(Reduce("mean", (0,)), x)), False),
        (lambda b, x: b.emit(Transpose((1, 0)), b.emit(Reshape(x.shape[::-1]), x)), False),
        (lambda b, x: b.emit(Binary("div"), x, b.tensor(x.shape[:1], FLOAT32)), False),
        (lambda b, x: b.emit(MatMul(), x, b.emit(Transpose((1, 0)), x)), False),
    ],
)
def test_requests_may_be_stacked_only_if_no_row_sees_another(build, independent):
    b = Builder()
    y = build(b, b.input("x", FLOAT32, [-1, 4]))
    assert rows_are_independent(Program(b.finish([y]), ("y",))) is independent


def test_updating_a_concatenation_leaves_its_parts_alone():
    b = Builder()
    x = b.input("x", FLOAT32, [-1])
    part = b.emit(Unary("affine", 2), x)
    updated = b.emit(SetSlice((0,), (1,)), b.emit(Concat(0), part, x), constant([9], FLOAT32))
    results = run(executor_of(b, updated, part), x=np.array([1, 2], np.float32))
    assert [each.tolist() for each in results] == [[9, 4, 1, 2], [2, 4]]


@pytest.mark.parametrize("device", ["reference", "cpu"])
@pytest.mark.parametrize("sizes", [[0, 2**62, 4], [2**20, 2**20, 1], [2**63 - 1] * 3])
def test_huge_sizes_in_the_data_are_refused_even_if_they_need_no_memory(device, sizes):
    b = Builder()
    filled = b.emit(Expand(b.sizes(b.input("sizes", INT64, [3]))), constant(1, FLOAT32))
    executor = executor_of(b, b.emit(Reduce("sum", (0, 1, 2)), filled), device=device)
    assert run(executor, sizes=np.array([2, 3, 4]))[0].item() == 24
    with pytest.raises(oarlock.InputError, match="too large"):
        run(executor, sizes=np.array(sizes))


def test_an_empty_input_with_a_huge_axis_is_refused():
    b = Builder()
    executor = executor_of(b, b.emit(Concat(0), *[b.input("x", FLOAT32, [-1, -1])] * 8))
    with pytest.raises(oarlock.TooLargeError, match=r"input 'x' of shape \[1152921504606846976, 0\]"):
        run(executor, x=np.empty((2**60, 0), np.float32))


def test_a_tensor_array_that_outgrows_the_whole_budget_is_too_large_rather_than_unlucky():
    b = Builder()
    x = b.input("x", FLOAT32, [-1])

    def step(inner, carried):
        go, array = carried
        return [go, inner.emit(ArrayWrite(), array, inner.emit(ArrayLength(), array), x)]

    _, array = control.loop(b, [constant(True), b.emit(NewArray(FLOAT32))], step)
    executor = executor_of(b, b.emit(ArrayLength(), array))
    with room_for(8 * MIB), pytest.raises(oarlock.TooLargeError):
        run(executor, x=np.zeros(100_000, np.float32))


@pytest.mark.parametrize(
    ("dtype", "fitting", "unfit"), [("int32", [-(2**31)], [2**40]), ("uint8", [0, 255], [-1]), ("int64", [7], [0.5])]
)
def test_a_list_is_converted_only_if_the_models_integers_can_hold_it(dtype, fitting, unfit):
    b = Builder()
    model = oarlock.Model(executor_of(b, b.input("x", np.dtype(dtype), [-1])))
    assert model.run({"x": fitting})["a"].tolist() == fitting
    with pytest.raises(oarlock.InputError, match=f"not a tensor of {dtype}"):
        model.run({"x": unfit})


def test_arrays_without_names_are_refused_with_the_names():
    b = Builder()
    with pytest.raises(oarlock.InputError, match="takes 'x'"):
        oarlock.Model(executor_of(b, b.input("x", FLOAT32, [-1]))).run(np.zeros(3, np.float32))
