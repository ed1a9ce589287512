"""Normalising a picture's bytes."""

from oarlock.backends.cpu import library
from oarlock.backends.cpu.launchers.base import LAUNCHERS
from oarlock.ops.pixels import Normalise
from oarlock.planning.launching import Kernels
from oarlock.program.graph import Op
from oarlock.program.layout import row_major


@LAUNCHERS.register(Normalise)
def _normalise(kernels: Kernels, op: Op, operator: Normalise) -> None:
    addresses = (kernels.read(value, row_major(value.rank)).address for value in op.inputs)
    arguments = {
        **dict(zip(("pixels", "windows"), addresses, strict=False)),
        **dict(zip(("batch", "channels", "height", "width"), op.output.shape, strict=True)),
        "output": kernels.write(op.output, row_major(4)).address,
        "reverse": int(operator.reverse),
        "scale": operator.scale,
        "shift": operator.shift,
        "fill": operator.fill,
    }
    library.launch(kernels, "normalise", "NormaliseArguments", arguments)
