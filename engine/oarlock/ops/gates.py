"""The fused steps of squeeze-and-excite. A gate, [pictures or 1, channels, 1, 1], has a factor for each channel."""

from dataclasses import dataclass

from oarlock.ops.convolution import Conv
from oarlock.ops.epilogue import Epilogue
from oarlock.ops.reduction import Reduce
from oarlock.ops.resize import Resize
from oarlock.program.operator import FIRST, Operator
from oarlock.program.rules import Rules
from oarlock.program.values import Array, Type

MAX_STAGES = 3
CHANNEL_MEAN = Reduce("mean", (2, 3))


@dataclass(frozen=True)
class ChannelGate(Operator):
    """Makes a gate: the mean of each channel, and then a pointwise convolution for each of up to MAX_STAGES epilogues.

    Inputs: the picture, and each stage's constant weights [outputs, inputs, 1, 1]. No stage has a residual.
    """

    layout = "channels_last"
    low_inputs = FIRST

    stages: tuple[Epilogue, ...]

    def infer(self, rules: Rules, *inputs: Type) -> Type:
        return Type(inputs[0].dtype, (inputs[0].shape[0], inputs[-1].shape[0], 1, 1))

    def reference(self, *inputs: Array) -> Array:
        x = CHANNEL_MEAN.reference(inputs[0])[:, :, 0, 0]
        for epilogue, weights in zip(self.stages, inputs[1:], strict=True):
            x = epilogue.apply(x @ weights[:, :, 0, 0].T, 1, x)
        return x[:, :, None, None]


@dataclass(frozen=True)
class GatedConv(Conv):
    """Inputs: the picture, the weights, the picture's gate, and the epilogue's residual."""

    def reference(self, *inputs: Array) -> Array:
        x, weights, gate, *residual = inputs
        return super().reference(x * gate, weights, *residual)


@dataclass(frozen=True)
class GatedResize(Resize):
    """Inputs: the picture, the addend, and the addend's gate."""

    def reference(self, *inputs: Array) -> Array:
        x, addend, gate = inputs
        return super().reference(x, addend * gate)
