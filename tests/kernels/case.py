"""Builds a small program operator by operator, with the requests that it is tested on."""

import numpy as np

from oarlock.backends import select_backend
from oarlock.executor import Executor
from oarlock.ops.convolution import Conv
from oarlock.ops.elementwise import Unary
from oarlock.ops.epilogue import Epilogue
from oarlock.ops.movement import Slice, Transpose
from oarlock.program.builder import Builder
from oarlock.program.graph import Program
from oarlock.program.sizes import hint
from oarlock.program.values import constant
from oarlock.runtime.steps import HostCall, LaunchList


class Case(Builder):
    """If `real` is given, the floats have that type, and values that a half can hold."""

    def __init__(self, seed=0, real=None):
        super().__init__()
        self.rng = np.random.default_rng(seed)
        self.real, self._digits = np.dtype(real or "float32"), "float16" if real else "float32"
        self.requests = {}

    def __call__(self, operator, *inputs):
        return self.emit(operator, *inputs)

    def random(self, *shape, scale=1.0):
        return (self.rng.standard_normal(shape, np.float32) * scale).astype(self._digits).astype(self.real)

    def weights(self, *shape):
        return constant(self.random(*shape, scale=float(np.prod(shape[1:])) ** -0.5))

    def given(self, *arrays, dtype=None):
        """An input that takes each of these values in turn."""
        self.requests[name := f"input{len(self.requests)}"] = arrays = [np.asarray(each, dtype) for each in arrays]
        return self.input(name, arrays[0].dtype, arrays[0].shape)

    def floats(self, *shapes, scale=1.0):
        return self.given(*(self.random(*shape, scale=scale) for shape in shapes))

    def picture(self, channels, *sizes, gap=0, skip=0):
        """Channels last, for each (batch, height, width), with `skip` NaNs before each pixel and `gap` after it."""
        padding = [(0, 0)] * 3 + [(skip, gap)]
        arrays = [np.pad(self.random(*size, channels), padding, constant_values=np.nan) for size in sizes]
        x = self(Transpose((0, 3, 1, 2)), self.given(*arrays))
        if self._digits == "float16":
            x = self(Unary("affine", 1.0), x)  # Otherwise a GPU would be sent the slice alone, without its gaps.
        return self(Slice(1, skip, -gap or 2**31), x) if gap or skip else x

    def conv(self, x, inputs, outputs, size=1, stride=1, pad=None, dilation=1, groups=1):
        pad = size // 2 if pad is None else pad
        operator = Conv((stride,) * 2, ((pad, pad),) * 2, (dilation,) * 2, groups)
        return self(operator, x, self.weights(outputs, inputs // groups, size, size))

    def epilogue(self, channels, activation="hard_swish", residual=None):
        bias, scale, shift = self.random(3, channels).astype("float32")
        return Epilogue(bias, Unary(activation, 0.25, 0.75), scale, shift, residual)

    def layer(self, x, outputs, size, stride=1, pad=0, dilation=1, groups=1, residual=None, kind=Conv, **more):
        """A convolution with uneven padding and a whole epilogue."""
        channels = hint(x.shape[1])
        shape = (outputs, channels // groups) if kind is Conv else (channels, outputs // groups)
        weights, axes = self.weights(*shape, *size), len(size)
        window = ((stride,) * axes, ((pad, max(pad - 1, 0)),) * axes, (dilation,) * axes, groups)
        added = [self(kind(*window, **more), x, self.weights(*shape, *size))] if residual else []
        return self(kind(*window, **more, epilogue=self.epilogue(outputs, residual=residual)), x, weights, *added)

    def program(self, results):
        return Program(self.finish(results), tuple(f"output{index}" for index in range(len(results))))

    def answers(self, executor):
        """Every output of every request."""
        requests = (dict(zip(self.requests, each, strict=True)) for each in zip(*self.requests.values(), strict=True))
        return [output for inputs in requests for output in run(executor, inputs)]

    def expected(self, program):
        return self.answers(Executor(program, select_backend("reference")))


def run(executor, inputs):
    return list(executor.execute(executor.prepare(inputs)).outputs.values())


def without_kernels(executor):
    """The names of the operators that run their references or, beside a GPU, the CPU's kernels."""
    steps = [step for segment in executor.plan.segments() for step in segment.steps]
    beside = [step for step in steps if executor.backend.host and isinstance(step, LaunchList) and not step.on_device]
    kinds = {label.kind for step in beside for label in step.labels} - {"Copy"}
    return kinds | {type(step.operator).__name__ for step in steps if isinstance(step, HostCall)}
