"""Element types, which PIR gives by name and ProgramDesc by number."""

import numpy as np

from oarlock.errors import ModelError
from oarlock.program.values import FLOAT32, Array, DType

DTYPE_NAMES = {
    0: "bool",
    1: "int16",
    2: "int32",
    3: "int64",
    4: "float16",
    5: "float32",
    6: "float64",
    20: "uint8",
    21: "int8",
    22: "bfloat16",
    23: "complex64",
    24: "complex128",
}


def dtype_name(code: int) -> str:
    return DTYPE_NAMES.get(code, f"number {code}")


def numpy_dtype(name: str) -> DType:
    """NumPy has no bfloat16, so that is computed as float32, which holds each of its values."""
    if name == "bfloat16":
        return FLOAT32
    if name not in DTYPE_NAMES.values() or name.startswith("complex"):
        raise ModelError(f"the element type {name[:40]!r} is not supported")
    return np.dtype(name)


def widen_bfloat16(bits: Array) -> Array:
    return np.asarray(bits.astype(np.uint32) << 16).view(FLOAT32)
