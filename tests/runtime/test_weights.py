"""A model's weights are held once, at load and after it."""

import tracemalloc

import numpy as np

import oarlock
from oarlock.backends import select_backend
from oarlock.executor import Executor
from oarlock.loading import optimize
from oarlock.ops import control
from oarlock.ops.elementwise import Binary
from oarlock.ops.linear import MatMul
from oarlock.ops.movement import Slice
from oarlock.planning.weights import Weights
from oarlock.program.builder import Builder
from oarlock.program.graph import Program
from oarlock.program.values import FLOAT32, constant
from tests.runtime.support import MIB, run
from tests.support.programs import ProgramBuilder


def test_each_weight_is_let_go_once_it_is_packed(tmp_path, monkeypatch):
    program, rng = ProgramBuilder(), np.random.default_rng(0)
    x = program.input("x", [-1, 512])
    for _ in range(8):
        x = program.op("matmul_v2", {"X": x, "Y": rng.random((512, 512), np.float32)})
    folder, store, held = program.save(tmp_path, y=x), Weights.store, []
    oarlock.load(folder, "cpu").close()  # What is imported on first use is not to be counted.

    def watched_store(weights, array, allocator):
        held.append(tracemalloc.get_traced_memory()[0] + weights.nbytes)
        return store(weights, array, allocator)

    monkeypatch.setattr(Weights, "store", watched_store)
    tracemalloc.start()
    model = oarlock.load(folder, "cpu")
    afterwards = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    model.close()
    assert 8 * MIB < max(held) < 12 * MIB and afterwards < MIB


def test_a_weight_stays_for_whatever_reads_it_later():
    def program():
        b, rng = Builder(), np.random.default_rng(0)
        twice, sliced, carried, returned = (constant(rng.random((96, 96), np.float32) / 48) for _ in range(4))
        y = x = b.input("x", FLOAT32, [-1, 96])
        rows = b.emit(Slice(0, 0, x.shape[0]), sliced)
        for weights in (twice, sliced, carried, returned):
            y = b.emit(MatMul(), y, weights)
        _, looped = control.loop(
            b, [constant(True), carried], lambda inner, state: [constant(False), inner.emit(MatMul(), state[1], twice)]
        )
        return Program(b.finish([b.emit(Binary("add"), y, rows), looped, returned]), ("a", "b", "c"))

    cpu, x = select_backend("cpu"), np.ones((3, 96), np.float32)
    consumed, kept = (Executor(optimize(program(), cpu), cpu, consume=consume) for consume in (True, False))
    np.testing.assert_equal(run(consumed, x=x), run(kept, x=x))
