"""Random programs, and the plainest possible way to run one: op by op, on arrays of its own."""

from contextlib import suppress

import numpy as np

from oarlock.errors import InputError, ModelError
from oarlock.ops import control
from oarlock.ops.convolution import Conv, ConvTranspose
from oarlock.ops.elementwise import Binary, Unary
from oarlock.ops.linear import MatMul
from oarlock.ops.movement import Concat, Expand, Reshape, Slice, Transpose
from oarlock.ops.normalization import BatchNorm, Dropout
from oarlock.ops.pooling import Pool
from oarlock.ops.reduction import Reduce, Softmax
from oarlock.ops.resize import Resize
from oarlock.program.builder import Builder, run_reference
from oarlock.program.evaluation import Evaluator
from oarlock.program.graph import Program
from oarlock.program.sizes import as_symbol, less
from oarlock.program.values import BOOL, FLOAT32, constant

ACTIVATIONS = [Unary("relu"), Unary("hard_swish"), Unary("sigmoid"), Unary("clip", -1, 2), Unary("leaky_relu", 0.1)]


class Author:
    """Writes a network of pictures with a known number of channels, rich in what the passes look for."""

    def __init__(self, rng, builder):
        self.rng, self.builder, self.emit = rng, builder, builder.emit

    def write(self, values, count):
        moves = [self.conv] * 3 + [self.affine, self.activation, self.join] * 3
        moves += [self.deconv, self.batch_norm, self.pool, self.resize, self.concat, self.slice, self.swap, self.dense]
        moves += [self.gate, self.dropout, self.softmax, self.fill, self.branch, self.loop]
        for _ in range(count):
            x = values[-1] if self.rng.random() < 0.75 else self.pick(values)
            with suppress(ModelError):
                values.append(self.pick(moves)(x, values))
        return values

    def pick(self, items):
        return items[self.rng.integers(len(items))]

    def weights(self, *shape):
        return constant(self.rng.standard_normal(shape) / np.sqrt(np.prod(shape[1:])), FLOAT32)

    def conv(self, x, values, channels=None):
        depth = x.shape[1] if isinstance(x.shape[1], int) else 3
        size, stride = self.pick([1, 1, 3, 3, 5]), 1 if channels else self.pick([1, 1, 1, 2])
        groups = self.pick([1, 1, depth]) if channels in (None, depth) else 1
        channels = channels or (depth if groups > 1 else self.pick([depth, 1, 4, 18]))
        operator = Conv((stride, stride), ((size // 2, size // 2),) * 2, (1, 1), groups)
        return self.emit(operator, x, self.weights(channels, depth // groups, size, size))

    def deconv(self, x, values):
        return self.emit(ConvTranspose((2, 2), ((0, 0),) * 2, (1, 1)), x, self.weights(x.shape[1], 3, 2, 2))

    def affine(self, x, values):
        if self.rng.random() < 0.3:
            return self.emit(Unary("affine", self.pick([1, 0.5, -2]), self.pick([0, 0.25])), x)
        factor = self.weights(*self.pick([(1,), (x.shape[1], 1, 1)]))
        return self.emit(Binary(self.pick(["add", "sub", "mul"])), *self.pick([(x, factor), (factor, x)]))

    def batch_norm(self, x, values):
        variance = constant(self.rng.uniform(0.5, 2, x.shape[1]), FLOAT32)
        return self.emit(BatchNorm(1e-3), x, *(self.weights(x.shape[1]) for _ in range(3)), variance)

    def activation(self, x, values):
        return self.emit(self.pick(ACTIVATIONS), x)

    def dropout(self, x, values):
        return self.emit(Dropout(self.pick([1.0, 0.7])), x)

    def join(self, x, values):
        other = self.pick([value for value in values if value.shape == x.shape])
        return self.emit(Binary(self.pick(["add", "add", "max"])), *self.pick([(x, other), (other, x)]))

    def gate(self, x, values):
        source = self.pick([x, self.emit(Reduce("mean", (2, 3)), x)])
        return self.emit(Binary("mul"), x, self.emit(Unary("sigmoid"), source))

    def pool(self, x, values):
        return self.emit(Pool(self.pick(["max", "average"]), (3, 3), (2, 2), ((1, 1),) * 2), x)

    def resize(self, x, values):
        other = self.pick([value for value in values if value.shape[1] == x.shape[1]])
        resized = self.emit(Resize(self.pick(["nearest", "linear"]), other.shape[2:]), x)
        return self.emit(Binary("add"), resized, other)

    def concat(self, x, values):
        axis = self.pick([1, 1, 2])
        others = [v for v in values if v.shape[:axis] + v.shape[axis + 1 :] == x.shape[:axis] + x.shape[axis + 1 :]]
        return self.emit(Concat(axis), self.pick(others), x, *[self.pick(others)] * self.pick([0, 1]))

    def slice(self, x, values):
        axis, (start, end, step) = self.pick([1, 2, 3]), self.pick([(0, 2, 1), (-3, 2**31, 2), (-1, -(2**31), -1)])
        return self.emit(Slice(axis, start, end, step), x)

    def swap(self, x, values):
        return self.emit(Transpose((0, 1, 3, 2)), x)

    def softmax(self, x, values):
        return self.emit(Softmax(self.pick([1, 3])), x)

    def dense(self, x, values):
        batch, channels, height, width = x.shape
        rows = self.emit(Transpose((0, 2, 1)), self.emit(Reshape((batch, channels, height * width)), x))
        rows = self.emit(Binary("add"), self.emit(MatMul(), rows, self.weights(channels, 5)), self.weights(5))
        return self.emit(Transpose((0, 3, 1, 2)), self.emit(Reshape((batch, height, width, 5)), rows))

    def fill(self, x, values):
        return self.emit(Binary("add"), x, self.emit(Expand(x.shape[2:]), self.weights(1)))

    def _block(self, seed, builder, x, outer):
        """A few ops that keep the shape, and read an outer value."""
        inner = Author(np.random.default_rng(seed), builder)
        y = inner.activation(inner.affine(inner.dropout(inner.conv(x, [], x.shape[1]), []), []), [])
        return builder.emit(Binary("add"), builder.emit(Unary("tanh"), y), outer)

    def branch(self, x, values):
        seed, is_wide = self.rng.integers(1 << 30), self.builder.tensor([less(x.shape[2], x.shape[3])], BOOL)
        return control.branch(self.builder, is_wide, lambda b: [self._block(seed, b, x, x)], lambda b: [x])[0]

    def loop(self, x, values):
        seed = self.rng.integers(1 << 30)

        def step(builder, carried):
            _, count, state, earlier = carried
            count = builder.emit(Binary("add"), count, constant(1))
            return [
                builder.emit(Binary("less"), count, constant(4)),
                count,
                self._block(seed, builder, earlier, x),
                state,
            ]

        return control.loop(self.builder, [constant(True), constant(0), x, x], step)[self.pick([2, 3])]


def random_case(seed):
    """A program, and inputs of three shapes."""
    rng, builder = np.random.default_rng(seed), Builder()
    author = Author(rng, builder)
    values = author.write([author.conv(builder.input("x", FLOAT32, [-1, 3, -1, -1]), [])], 14)
    program = Program(builder.finish([values[-1], author.pick(values)]), ("a", "b"))
    shapes = [(rng.integers(1, 3), 3, *rng.integers(1, limit, 2)) for limit in (3, 9, 24)]
    return program, [{"x": rng.standard_normal(shape, np.float32)} for shape in shapes]


def interpret(program, inputs):
    """The outputs. On the way, every inferred shape is compared with the one that the reference produced."""
    arrays, sizes = {}, {}

    def assign(values, results, symbols):
        for value, result in zip(values, results, strict=True):
            arrays[value] = result = np.asarray(result, value.dtype)
            sizes.update(
                (as_symbol(s), n) for s, n in zip(value.shape, result.shape, strict=True) if as_symbol(s) in symbols
            )
            assert Evaluator(value.shape)(sizes) == result.shape

    def read(values):
        return [arrays[value] if value.data is None else value.data for value in values]

    def run(block, arguments):
        assign(block.parameters, arguments, block.symbols)
        for op in block.ops:
            if not all(Evaluator(guard.condition for guard in op.guards)(sizes)):
                raise InputError(str(op.origin))
            results = read(op.inputs)
            if isinstance(op.operator, control.If):
                results = run(op.blocks[0 if results[0] else 1], [])
            elif isinstance(op.operator, control.While):
                while results[0]:
                    results = run(op.blocks[0], results)
            else:
                results = run_reference(op.operator.with_sizes(lambda size: Evaluator([size])(sizes)[0]), results)
            assign(op.outputs, results, op.symbols)
        return read(block.results)

    with np.errstate(all="ignore"):
        return run(program.body, [inputs[value.name] for value in program.body.parameters])


def assert_close(actual, expected):
    for got, want in zip(actual, expected, strict=True):
        assert (got.shape, got.dtype) == (want.shape, want.dtype)
        np.testing.assert_allclose(got, want, atol=2e-4 * max(np.abs(want).max(initial=0), 1))
