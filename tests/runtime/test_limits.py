"""What stops a run, and what it counts against the budget beside its arenas."""

import ctypes
import math
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import pytest

from oarlock.errors import BusyError, DeadlineError, RunCancelledError, TooLargeError
from oarlock.ops import control
from oarlock.ops.elementwise import Unary
from oarlock.ops.indexing import NonZero
from oarlock.ops.movement import Expand
from oarlock.program.builder import Builder
from oarlock.program.operator import Operator
from oarlock.program.values import FLOAT32, constant
from oarlock.runtime.control import STOPPED, Cancellation, Control
from oarlock.runtime.native import library
from oarlock.runtime.pool import POOL
from tests.runtime.support import MIB, executor_of, room_for, run


@dataclass(frozen=True)
class Calling(Operator):
    """A host op that hands its input on, and calls a function with it."""

    function: object

    def infer(self, rules, x):
        return x

    def reference(self, x):
        self.function(x)
        return x


def calling(*functions):
    b = Builder()
    x = b.input("x", FLOAT32, [-1])
    for function in functions:
        x = b.emit(Calling(function), x)
    return executor_of(b, x)


def launch_five(control, at_each):
    launched = []
    launch = ctypes.CFUNCTYPE(ctypes.c_int)(lambda: launched.append(at_each(len(launched))) or 0)
    words = np.tile([0, 1, 1, 1, 1, 1, 1, 0, 0], 5)
    return library().oarlock_run(words.ctypes.data, 5, launch, None, control), len(launched)


def test_the_launch_loop_sees_a_cancellation_between_launches():
    control = Control()
    assert launch_five(control, lambda index: None) == (0, 5)
    assert launch_five(control, lambda index: index == 1 and control.cancellation.cancel()) == (STOPPED, 2)


def test_the_launch_loop_sees_a_deadline_between_launches():
    control = Control()
    control.seconds_left = 0.01
    status, launched = launch_five(control, lambda index: time.sleep(0.011))
    assert status == STOPPED and launched <= 1


def test_no_host_op_starts_after_a_cancellation():
    cancellation, later = Cancellation(), []
    executor = calling(lambda x: cancellation.cancel(), later.append)
    with pytest.raises(RunCancelledError):
        executor.execute(executor.prepare({"x": np.ones(2, np.float32)}), cancellation=cancellation)
    assert not later and not POOL.stats().leased


@pytest.mark.parametrize("device", ["reference", "cpu"])
def test_an_endless_loop_ends_when_another_thread_cancels_or_the_deadline_passes(device):
    b, cancellation = Builder(), Cancellation()
    start = [constant(True), b.input("x", FLOAT32, [-1])]
    _, y = control.loop(b, start, lambda inner, carried: [carried[0], inner.emit(Unary("tanh"), carried[1])])
    executor = executor_of(b, y, device=device)
    call = executor.prepare({"x": np.ones(2, np.float32)})
    threading.Timer(0.02, cancellation.cancel).start()
    with pytest.raises(RunCancelledError):
        executor.execute(call, max_loop_steps=math.inf, cancellation=cancellation)
    with pytest.raises(DeadlineError):
        executor.execute(call, time.monotonic() + 0.02, math.inf)


def test_the_outputs_are_known_before_the_run_or_else_reserved_before_they_are_copied():
    b = Builder()
    x = b.input("x", FLOAT32, [-1])
    executor = executor_of(b, b.emit(Unary("exp"), x), b.emit(NonZero(), x))
    call, reserved = executor.prepare({"x": np.array([1, 0, 2, 3, 0], np.float32)}), []
    outputs = executor.execute(call, reserve=reserved.append).outputs
    assert (call.output_bytes, reserved) == (outputs["a"].nbytes, [outputs["b"].nbytes]) == (20, [24])


def test_outputs_that_could_never_fit_are_refused_before_the_run():
    b = Builder()
    x = b.input("x", FLOAT32, [-1])
    executor = executor_of(b, b.emit(Expand((MIB // 4, x.shape[0])), x))
    with room_for(8 * MIB):
        assert run(executor, x=np.ones(3, np.float32))[0].nbytes == 3 * MIB
        with pytest.raises(TooLargeError):
            executor.prepare({"x": np.ones(5, np.float32)})


@pytest.mark.parametrize("make", [np.ones, np.zeros, lambda count: np.empty(1).resize(count, refcheck=False)])
def test_a_references_temporaries_count_against_the_budget(make):
    executor = calling(lambda x: make(int(x[0]) * MIB // 8))
    with room_for(8 * MIB):
        run(executor, x=np.array([6], np.float32))
        with POOL.reserve(4 * MIB), pytest.raises(BusyError):
            run(executor, x=np.array([6], np.float32))
        with pytest.raises(TooLargeError):
            run(executor, x=np.array([64], np.float32))


def test_only_the_temporaries_that_are_alive_together_count():
    executor = calling(lambda x: [np.ones(3 * MIB, np.uint8).sum() for _ in range(5)])
    greedy = calling(lambda x: [np.ones(3 * MIB, np.uint8) for _ in range(5)])
    with room_for(8 * MIB):
        run(executor, x=np.ones(1, np.float32))
        with pytest.raises(TooLargeError):
            run(greedy, x=np.ones(1, np.float32))


def test_other_threads_and_later_code_are_not_counted():
    with ThreadPoolExecutor(1) as other, room_for(2 * MIB):
        run(calling(lambda x: other.submit(np.zeros, 4 * MIB).result()), x=np.ones(1, np.float32))
        assert np.zeros(4 * MIB).nbytes == 32 * MIB
