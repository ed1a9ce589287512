"""Convolutions over any number of spatial axes. Inputs: the picture, the weights, and the epilogue's residual."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from oarlock.errors import ModelError
from oarlock.ops.elementwise import common_dtype
from oarlock.ops.epilogue import Weighted
from oarlock.program.operator import FIRST
from oarlock.program.rules import Rules
from oarlock.program.sizes import Shape, Size, at_least, equal, product
from oarlock.program.values import Array, Type, Value


@dataclass(frozen=True)
class _Convolution(Weighted):
    """`pads` has a pair (before, after) for each spatial axis. They are symbolic under SAME padding with a stride."""

    layout = "channels_last"
    channel_axis = 1
    separate_axes = FIRST

    strides: tuple[int, ...]
    pads: tuple[tuple[Size, Size], ...]
    dilations: tuple[int, ...]
    groups: int = 1

    def _reaches(self, rules: Rules, x: Type, weights: Type, channels: Size) -> Shape:
        """Check the input, and return how far the dilated kernel reaches along each axis."""
        if not x.rank == weights.rank == len(self.strides) + 2 == len(self.pads) + 2 == len(self.dilations) + 2:
            raise ModelError(f"input {x} and weights {weights} do not fit a {len(self.strides)}-D convolution")
        if min(self.groups, *self.strides, *self.dilations) < 1:
            raise ModelError("groups, strides and dilations must be positive")
        rules.require(
            equal(weights.shape[0] % self.groups, 0), "weights {} do not make {} groups", weights.shape, self.groups
        )
        rules.require(at_least(weights.count, 1), "weights {} are empty", weights.shape)
        rules.same(
            x.shape[1], channels, "shape {} has {} channels where {} are expected", x.shape, x.shape[1], channels
        )
        for pad in (pad for pair in self.pads for pad in pair):
            rules.require(at_least(pad, 0), "padding {} is negative", pad)
        return tuple(
            (size - 1) * dilation + 1 for size, dilation in zip(weights.shape[2:], self.dilations, strict=True)
        )

    def _taps(self, kernel: Sequence[int], counts: Sequence[int]) -> list[tuple[Any, tuple[slice, ...]]]:
        """For each position in the kernel, the pixels of the larger, padded picture that it meets."""
        axes = list(zip(self.dilations, self.strides, counts, strict=True))
        return [
            (tap, tuple(slice(k * d, k * d + n * s, s) for k, (d, s, n) in zip(tap, axes, strict=True)))
            for tap in np.ndindex(*kernel)
        ]


@dataclass(frozen=True)
class Conv(_Convolution):
    """Weights are [output channels, input channels / groups, *kernel]."""

    def infer(self, rules: Rules, *inputs: Type) -> Type:
        x, weights = inputs[:2]
        reaches = self._reaches(rules, x, weights, product(weights.shape[1:2]) * self.groups)
        sizes = []
        for size, reach, stride, (before, after) in zip(x.shape[2:], reaches, self.strides, self.pads, strict=True):
            room = size + before + after - reach
            rules.require(at_least(room, 0), "shape {} is too small for a window of {}", x.shape, reaches)
            sizes.append(room // stride + 1)
        return Type(common_dtype(x, weights), (x.shape[0], weights.shape[0], *sizes))

    def reference(self, *inputs: Array) -> Array:
        x, weights = inputs[:2]
        padded = np.pad(x, np.array([(0, 0), (0, 0), *self.pads]))
        axes = zip(padded.shape[2:], weights.shape[2:], self.dilations, self.strides, strict=True)
        counts = [(size - (k - 1) * d - 1) // s + 1 for size, k, d, s in axes]
        batch, depth, pixels = len(x), weights.shape[1], int(np.prod(counts))
        sums = np.zeros((batch, self.groups, len(weights) // self.groups, pixels), x.dtype)
        for tap, window in self._taps(weights.shape[2:], counts):
            matrix = np.ascontiguousarray(weights[..., *tap]).reshape(self.groups, -1, depth)
            columns = np.ascontiguousarray(padded[:, :, *window]).reshape(batch, self.groups, depth, pixels)
            sums += matrix * columns if depth == 1 else matrix @ columns
        return self.epilogue.apply(sums.reshape(batch, len(weights), *counts), 1, inputs[-1])

    def may_be_low(self, inputs: Sequence[Value]) -> Sequence[Value]:
        """The first layer, which reads a picture's colours, stays FP32. So do depthwise weights, which are few."""
        low, (outputs, depth) = super().may_be_low(inputs), inputs[1].shape[:2]
        if self.groups == 1 and depth in (1, 3):
            return ()
        return [*low[:1], *low[2:]] if inputs[1].data is not None and (outputs, depth) == (self.groups, 1) else low

    def scale_outputs(self, weights: Array, factors: Array) -> Array:
        scaled: Array = weights * factors.reshape(-1, *[1] * (weights.ndim - 1))
        return scaled

    def flops(self, inputs: Sequence[Type], outputs: Sequence[Type]) -> Size:
        return 2 * outputs[0].count * product(inputs[1].shape[1:])


@dataclass(frozen=True)
class ConvTranspose(_Convolution):
    """Weights are [input channels, output channels / groups, *kernel]. `pads` are cut off; `extra` is appended."""

    extra: Shape = ()

    def infer(self, rules: Rules, *inputs: Type) -> Type:
        x, weights = inputs[:2]
        reaches = self._reaches(rules, x, weights, product(weights.shape[:1]))
        sizes = []
        for axis, (size, stride, (before, after)) in enumerate(zip(x.shape[2:], self.strides, self.pads, strict=True)):
            extra = self.extra[axis] if self.extra else 0
            sizes.append((size - 1) * stride + reaches[axis] - before - after + extra)
            rules.require(at_least(extra, 0), "the output size is {} short of the least possible", -extra)
            rules.require(at_least(size, 1), "shape {} is empty", x.shape)
        return Type(common_dtype(x, weights), (x.shape[0], weights.shape[1] * self.groups, *sizes))

    def reference(self, *inputs: Array) -> Array:
        x, weights = inputs[:2]
        extra = self.extra or (0,) * len(self.strides)
        axes = zip(x.shape[2:], weights.shape[2:], self.dilations, self.strides, extra, strict=True)
        full = np.array([(size - 1) * s + (k - 1) * d + 1 + e for size, k, d, s, e in axes])
        batch, depth, channels = len(x), len(weights) // self.groups, weights.shape[1] * self.groups
        columns = x.reshape(batch, self.groups, depth, int(np.prod(x.shape[2:])))
        sums = np.zeros((batch, channels, *full), x.dtype)
        for tap, window in self._taps(weights.shape[2:], x.shape[2:]):
            matrix = np.ascontiguousarray(weights[..., *tap]).reshape(self.groups, depth, -1).swapaxes(1, 2)
            sums[:, :, *window] += (matrix @ columns).reshape(batch, channels, *x.shape[2:])
        kept = (slice(before, size - after) for size, (before, after) in zip(full, self.pads, strict=True))
        return self.epilogue.apply(sums[:, :, *kept], 1, inputs[-1])

    def scale_outputs(self, weights: Array, factors: Array) -> Array:
        grouped = weights.reshape(self.groups, len(weights) // self.groups, weights.shape[1], -1)
        scaled: Array = (grouped * factors.reshape(self.groups, 1, -1, 1)).reshape(weights.shape)
        return scaled

    def flops(self, inputs: Sequence[Type], outputs: Sequence[Type]) -> Size:
        return 2 * inputs[0].count * product(inputs[1].shape[1:])
