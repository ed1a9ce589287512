"""Random loops, and an interpreter for them that shares nothing with the planner or the runtime."""

import random

import numpy as np

from oarlock.ops import control
from oarlock.ops.elementwise import Binary, Unary
from oarlock.ops.indexing import Gather, SetAt, SetSlice
from oarlock.ops.linear import MatMul
from oarlock.ops.movement import Concat, Reshape, Slice, Transpose
from oarlock.ops.reduction import Accumulate, Reduce
from oarlock.program.builder import Builder
from oarlock.program.graph import Program
from oarlock.program.values import FLOAT32, INT64, constant

SIDE = 5


def random_loop(seed):
    """Square matrices that steps compute, swap, update, hand on and branch over, and caches that they append to."""
    b = Builder()
    x, steps = b.input("x", FLOAT32, [SIDE * SIDE]), b.input("steps", INT64, [])
    x, steps = b.emit(Reshape((SIDE, SIDE)), x), b.emit(Reshape(()), steps)
    outer = [x, b.emit(Unary("tanh"), x), b.emit(Transpose((1, 0)), b.emit(Unary("sigmoid"), x))]
    results = _loop(b, seed, outer, steps, nested=seed % 4 == 0, is_scan=seed % 5 == 0)
    return Program(b.finish([*results, outer[1]]), tuple(f"y{index}" for index in range(len(results) + 1)))


def _loop(b, seed, outer, steps, *, nested=False, is_scan=False):
    rng = random.Random(seed)
    axes = [rng.randrange(2) for _ in range(rng.choice([0, 0, 1, 2]))]
    initial = [rng.choice(outer) for _ in range(4 + len(axes))]

    def advance(inner, count, carried, rows):
        rng, values, caches = random.Random(seed + 1), [*outer, *carried[:4], *rows], carried[4:]
        for cache, axis in zip(caches, axes, strict=True):
            values.append(inner.emit(Binary("add"), values[-1], inner.emit(Reduce("mean", (axis,)), cache)))
        if nested:
            values += _loop(inner, seed + 2, values, constant(2))[:4]
        results = []
        for old in carried[:4]:
            for _ in range(rng.randrange(3)):
                values.append(_random_op(inner, rng, rng.choice(values), rng.choice(values), count))
            results.append(rng.choice([values[-1], rng.choice(values), _updated(inner, rng, old, values[-1], count)]))
        for cache, axis in zip(caches, axes, strict=True):
            part = inner.emit(Unary("tanh"), inner.emit(Slice(axis, 0, rng.choice([1, 2])), rng.choice(values)))
            results.append(inner.emit(Concat(axis), cache, part))
        return results

    def while_step(inner, carried):
        count = inner.emit(Binary("add"), carried[1], constant(1))
        return [inner.emit(Binary("less"), count, steps), count, *advance(inner, carried[1], carried[2:], [])]

    def scan_step(inner, values):
        results = advance(inner, constant(1), values[:-1], [inner.emit(Binary("mul"), outer[0], values[-1])])
        return [*results, results[0]]

    if is_scan:
        return list(control.scan(b, initial, [outer[1]], scan_step, reverse=seed % 2 == 0))
    go = constant(True) if rng.random() < 0.5 else b.emit(Binary("less"), constant(0), steps)
    return list(control.loop(b, [go, constant(0), *initial], while_step)[2:])


def _random_op(b, rng, x, y, count):
    match rng.randrange(7):
        case 0:
            return b.emit(Unary("tanh"), b.emit(MatMul(), x, y))
        case 1:
            return b.emit(Unary("affine", 0.5, 0.1), b.emit(Binary("sub"), x, y))
        case 2:
            return b.emit(Transpose((1, 0)), x)
        case 3:
            return b.emit(Unary("tanh"), b.emit(Accumulate("sum", 0), x))  # It has no kernel.
        case 4:
            early = b.emit(Binary("less"), count, constant(2))
            return control.branch(b, early, lambda side: [x], lambda side: [side.emit(Unary("tanh"), y)])[0]
        case 5:
            return _updated(b, rng, b.emit(Unary("sigmoid"), x), y, count)
    return b.emit(Unary("tanh"), x)


def _updated(b, rng, x, y, count):
    if rng.random() < 0.5:
        return b.emit(SetSlice((3, 0), (-2, 1)), x, b.emit(Slice(0, 1, 3), y))
    index = b.emit(Binary("sub"), b.emit(Binary("mod"), count, constant(SIDE)), constant(2))
    return b.emit(SetAt(rng.randrange(2)), x, index, b.emit(Gather(0), y, index))


def interpret(block, arguments, outer=None):
    held = {**(outer or {}), **dict(zip(block.parameters, arguments, strict=True))}

    def get(values):
        return [held[value] if value.data is None else value.data for value in values]

    for op in block.ops:
        inputs = get(op.inputs)
        match op.operator:
            case control.If():
                results = interpret(op.blocks[0 if inputs[0] else 1], [], held)
            case control.While():
                results = inputs
                while results[0]:
                    results = interpret(op.blocks[0], results, held)
            case control.Scan(reverse=reverse):
                results, rows = inputs[:-1], []
                for row in inputs[-1][:: -1 if reverse else 1]:
                    *results, made = interpret(op.blocks[0], [*results, row], held)
                    rows.insert(0 if reverse else len(rows), made)
                results.append(np.stack(rows))
            case operator:
                results = [np.asarray(operator.reference(*inputs), op.output.dtype)]
        held |= zip(op.outputs, results, strict=True)
    return get(block.results)


def check_random_loop(seed, executor_for):
    program = random_loop(seed)
    executor, x = executor_for(program), np.random.default_rng(seed).standard_normal(SIDE * SIDE, np.float32)
    for steps in (7, 0, 1):
        inputs = {"x": x.copy(), "steps": np.array(steps)}
        outputs = executor.execute(executor.prepare(inputs)).outputs.values()
        for actual, expected in zip(outputs, interpret(program.body, inputs.values()), strict=True):
            np.testing.assert_allclose(actual, expected, atol=1e-4, strict=True)
        np.testing.assert_array_equal(inputs["x"], x)
    executor.close()
