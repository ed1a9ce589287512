"""From a picture's bytes to the floats that a network was trained on."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from oarlock.ops.convolution import Conv
from oarlock.ops.expectations import expect_shape
from oarlock.program.operator import Operator, Rows
from oarlock.program.rules import Rules
from oarlock.program.values import FLOAT32, Array, Type, Value


@dataclass(frozen=True)
class Normalise(Operator):
    """Pixels [N, H, W, C] to FP32 [N, C, H, W]: each channel times its `scale`, plus its `shift`.

    `reverse` turns the order of the channels round first. A second input, int32 [N, 4], gives the left, top, right and
    bottom of each picture on its canvas. Outside that window a channel is its `fill`.
    """

    scale: tuple[float, ...]
    shift: tuple[float, ...]
    fill: tuple[float, ...] = ()
    reverse: bool = False

    def infer(self, rules: Rules, *inputs: Type) -> Type:
        expect_shape(rules, "the pixels", inputs[0], None, None, None, len(self.scale))
        count, height, width, channels = inputs[0].shape
        for window in inputs[1:]:
            expect_shape(rules, "the windows", window, count, 4)
        return Type(FLOAT32, (count, channels, height, width))

    def reference(self, *inputs: Array) -> Array:
        pixels, *windows = inputs
        x = pixels[..., :: -1 if self.reverse else 1] * np.array(self.scale, FLOAT32) + np.array(self.shift, FLOAT32)
        for window in windows:
            left, top, right, bottom = window.T[:, :, None, None, None]
            rows, columns = np.arange(x.shape[1])[:, None, None], np.arange(x.shape[2])[:, None]
            inside = (top <= rows) & (rows < bottom) & (left <= columns) & (columns < right)
            x = np.where(inside, x, np.array(self.fill, FLOAT32))
        return np.asarray(x.transpose(0, 3, 1, 2))

    def keeps_rows_apart(self, rows: Rows) -> bool:
        return all(axis == 0 for axis in rows.axes)


@dataclass(frozen=True, kw_only=True)
class NormalisedConv(Conv):
    """A network's first convolution, on bytes. Inputs: the pixels, the weights and perhaps the windows; no residual."""

    normalise: Normalise

    def infer(self, rules: Rules, *inputs: Type) -> Type:
        return super().infer(rules, self.normalise.infer(rules, inputs[0], *inputs[2:]), inputs[1])

    def reference(self, *inputs: Array) -> Array:
        return super().reference(self.normalise.reference(inputs[0], *inputs[2:]), inputs[1])

    def may_be_low(self, inputs: Sequence[Value]) -> Sequence[Value]:
        return ()
