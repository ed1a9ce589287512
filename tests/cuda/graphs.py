"""Programs built operator by operator, and their comparison with the references."""

import numpy as np

from oarlock.backends import select_backend
from oarlock.backends.cuda.backend import CudaBackend
from oarlock.executor import Executor
from oarlock.ops.convolution import Conv
from oarlock.ops.elementwise import Unary
from oarlock.ops.epilogue import Epilogue
from oarlock.ops.movement import Slice, Transpose
from oarlock.passes.channels_last import channels_last
from oarlock.passes.placement import placing
from oarlock.program.builder import Builder
from oarlock.program.graph import Program
from oarlock.program.values import constant
from oarlock.runtime.steps import HostCall
from tests.cuda.support import answer, steps_of

TOLERANCES = {"float32": 2e-5, "float16": 2e-3}


class Graph:
    """A program and its inputs. `real` is the type of its floats, whose values a half can hold."""

    def __init__(self, real, seed=1):
        self.real, self.builder, self.inputs, self.rng = np.dtype(real), Builder(), {}, np.random.default_rng(seed)

    def __call__(self, operator, *inputs):
        return self.builder.emit(operator, *inputs)

    def given(self, array, dtype=None):
        array = np.asarray(array, dtype)
        self.inputs[name := f"x{len(self.inputs)}"] = array
        return self.builder.input(name, array.dtype, array.shape)

    def numbers(self, *shape, scale=1.0):
        return (self.rng.standard_normal(shape) * scale).astype("float16").astype(self.real)

    def tensor(self, *shape, scale=1.0):
        return self.given(self.numbers(*shape, scale=scale))

    def picture(self, batch, channels, *size, skip=0):
        """NHWC on the device. With `skip`, a misaligned slice of a wider one."""
        wide = self(Unary("affine", 1.0), self(Transpose((0, 3, 1, 2)), self.tensor(batch, *size, channels + skip)))
        return self(Slice(1, skip, channels + skip), wide)

    def weights(self, *shape):
        return constant(self.numbers(*shape, scale=np.prod(shape[1:]) ** -0.5))

    def epilogue(self, channels, activation="hard_swish", residual=None):
        bias, scale, shift = self.numbers(3, channels).astype("float32")
        return Epilogue(bias, Unary(activation, 0.25, 0.75), scale, shift, residual)

    def conv(self, x, outputs, size, stride=1, pad=0, dilation=1, groups=1, residual=None, kind=Conv, **more):
        channels = x.shape[1] if isinstance(x.shape[1], int) else x.shape[1].hint
        shape = (outputs, channels // groups) if kind is Conv else (channels, outputs // groups)
        weights, axes = self.weights(*shape, *size), len(size)
        window = ((stride,) * axes, ((pad, max(pad - 1, 0)),) * axes, (dilation,) * axes, groups)
        added = [self(kind(*window, **more), x, self.weights(*shape, *size))] if residual else []
        return self(kind(*window, **more, epilogue=self.epilogue(outputs, residual=residual)), x, weights, *added)

    def executor(self, results, backend):
        program = Program(self.builder.finish(results), tuple(map(str, range(len(results)))))
        if launchers := backend.launchers:
            program = placing(lambda op: launchers.find(op) is not None, remote=False)(channels_last(program))
        return Executor(program, backend)


def assert_matches_reference(build, real, gpu, seed=1):
    """`build` makes a Graph's results, every one by kernels."""
    ours, plain = Graph(real, seed), Graph("float32", seed)
    executor = ours.executor(build(ours), CudaBackend(gpu))
    assert not [step.operator for step in steps_of(executor) if isinstance(step, HostCall)]
    expected = answer(plain.executor(build(plain), select_backend("reference")), plain.inputs)
    for index, (got, want) in enumerate(zip(answer(executor, ours.inputs), expected, strict=True)):
        assert got.shape == want.shape
        slack = TOLERANCES[real] * (want.dtype.kind == "f")
        scale = np.abs(want[np.isfinite(want)], dtype=float).max(initial=1)
        np.testing.assert_allclose(got.astype(want.dtype), want, 0, slack * scale, err_msg=f"result {index}")
