"""The table of the GPU's launchers, how they start a kernel, and the nested structs that only its kernels take."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np

from oarlock.backends.cuda.compiler import header, signatures
from oarlock.backends.fields import Axis, Fields, image, planar
from oarlock.planning.launching import Kernels, Launchers, View
from oarlock.program.graph import Op
from oarlock.program.sizes import Shape, Size, ceildiv, floordiv, product
from oarlock.program.values import FLOAT32, DType

LAUNCHERS = Launchers()
FLOAT16 = np.dtype("float16")
REALS = {FLOAT32: "float", FLOAT16: "half"}
enumerator, has_enumerator = header().enumerator, header().has_enumerator


class Chip(Protocol):
    """What `kernels.chip` is on this backend."""

    multiprocessors: int

    def function(self, name: str, real: str) -> int: ...


def launch(kernels: Kernels, name: str, fields: Fields, threads: Size, dtype: DType = FLOAT32) -> None:
    """Start at least so many threads. `dtype` is that of the pictures, for a kernel that is compiled for each."""
    launch_blocks(kernels, name, fields, ceildiv(threads, signatures()[name].threads), dtype)


def launch_blocks(kernels: Kernels, name: str, fields: Fields, blocks: Size, dtype: DType) -> None:
    launch_function(kernels, name, kernels.chip.function(name, REALS[dtype]), fields, blocks)


def launch_function(kernels: Kernels, name: str, function: Size, fields: Fields, blocks: Size) -> None:
    """`function` may choose among kernels with the signature of `name`."""
    signature = signatures()[name]
    kernels.launch(function, header().structs[signature.arguments], fields, [blocks], [signature.threads])


def is_real(op: Op) -> bool:
    return all(value.dtype in REALS for value in (*op.inputs, *op.outputs))


def is_picture(op: Op) -> bool:
    return is_real(op) and op.output.rank in (3, 4)


def power_of_two(least: int) -> int:
    return 1 << max(least - 1, 0).bit_length()


def divisor(size: Size) -> Fields:
    return {"size": size, "inverse": floordiv(1 << 62, size) + 1}


def extent(shape: Shape) -> Fields:
    return dict(zip(("batch", "channels", "height", "width"), (*shape[:2], *planar(shape[2:], 1)), strict=True))


def pictures(source: View, output: View) -> Fields:
    extents = {"input_extent": extent(source.shape), "output_extent": extent(output.shape)}
    return {"input": image(source), "output": image(output), **extents}


def quads(shape: Shape) -> Size:
    """How many threads a picture takes, at four channels each."""
    return product((shape[0], ceildiv(shape[1], 4), *shape[2:]))


def shares(shape: Shape) -> Fields:
    height, width = map(divisor, planar(shape[2:], 1))
    quads = divisor(ceildiv(shape[1], 4))
    return {"quads": quads, "width": width, "height": height, "batch": shape[0], "channels": shape[1]}


def operand(view: View, strides: Shape | None = None) -> Fields:
    strides = view.strides if strides is None else strides
    return {"data": view.address, "type": enumerator(view.dtype.name), "strides": strides}


def space(axes: Sequence[Axis], views: Sequence[View]) -> tuple[Fields, list[Fields]]:
    """The Space of these axes, and each view as an Operand in it."""
    operands = [operand(view, tuple(axis.strides[index] for axis in axes)) for index, view in enumerate(views)]
    # Nothing is divided by the outermost size, so InferShape need not invert it.
    return {"rank": len(axes), "axes": [*(divisor(axis.size) for axis in axes[:-1]), {"size": axes[-1].size}]}, operands
