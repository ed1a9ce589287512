from contextlib import contextmanager

import numpy as np

from oarlock.backends import select_backend
from oarlock.executor import Executor
from oarlock.loading import optimize
from oarlock.ops import control
from oarlock.ops.elementwise import Binary, Unary
from oarlock.ops.indexing import SetAt
from oarlock.ops.linear import MatMul
from oarlock.ops.movement import Concat, Reshape, Slice
from oarlock.ops.reduction import Reduce
from oarlock.program.builder import Builder
from oarlock.program.graph import Program
from oarlock.program.values import FLOAT32, INT64, constant
from oarlock.runtime.pool import POOL

MIB = 1 << 20


def executor_of(builder, *results, device="cpu"):
    backend = select_backend(device) if isinstance(device, str) else device
    return Executor(optimize(Program(builder.finish(results), tuple("abcdef"[: len(results)])), backend), backend)


def run(executor, **inputs):
    return list(executor.execute(executor.prepare(inputs)).outputs.values())


@contextmanager
def room_for(nbytes):
    """Limit the pool to this much beside what is reserved now, and check that all of it comes back."""
    POOL.trim()
    before = POOL.stats().reserved_host_bytes
    POOL.set_limits(host=before + nbytes)
    try:
        yield
    finally:
        POOL.set_limits()
    assert POOL.stats().reserved_host_bytes <= before and not POOL.stats().leased


def decoder(device):
    """As Paddle writes one: it fills a row of its output at each step, and breaks by setting a flag in a branch."""
    b, weights = Builder(), np.random.default_rng(0).standard_normal((2, 32, 32), np.float32) / 6
    x, stop = b.emit(Reshape((1, 32)), b.input("x", FLOAT32, [1, 32])), b.input("stop", INT64, [])

    def step(inner, carried):
        _, done, count, state, states, _ = carried
        context = inner.emit(MatMul(), x, constant(weights[0]))
        mixed = inner.emit(Binary("add"), inner.emit(MatMul(), state, constant(weights[1])), context)
        state = inner.emit(Unary("tanh"), mixed)
        states = inner.emit(SetAt(1), states, count, state)
        is_finite = inner.emit(Binary("less"), inner.emit(Reduce("max", (0, 1)), state), constant(2, FLOAT32))
        ends = inner.emit(Binary("and"), inner.emit(Reshape(()), is_finite), inner.emit(Binary("equal"), count, stop))
        (done,) = control.branch(inner, ends, lambda side: [constant(True)], lambda side: [done])
        go = inner.emit(Binary("equal"), done, constant(False))
        return [go, done, inner.emit(Binary("add"), count, constant(1)), state, states, states]

    blank = constant(np.zeros((1, 100, 32), np.float32))
    outputs = control.loop(b, [constant(True), constant(False), constant(0), x, blank, blank], step)
    return executor_of(b, outputs[-1], device=device)


def cache_loop(device):
    """Each step reads the whole cache, of [batch, heads, tokens, width], and appends a token to it."""
    b = Builder()
    x, steps = b.emit(Reshape((2, 3, 1, 8)), b.input("x", FLOAT32, [2, 3, 1, 8])), b.input("steps", INT64, [])

    def step(inner, carried):
        _, count, cache = carried
        token = inner.emit(Unary("tanh"), inner.emit(Binary("add"), inner.emit(Slice(2, -1, 2**31), cache), x))
        count = inner.emit(Binary("add"), count, constant(1))
        return [inner.emit(Binary("less"), count, steps), count, inner.emit(Concat(2), cache, token)]

    return executor_of(b, control.loop(b, [constant(True), constant(0), x], step)[2], device=device)
