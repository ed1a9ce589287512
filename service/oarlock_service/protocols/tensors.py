"""What both protocol versions share: the names of types and tensors, and checked conversions."""

import math
import re
from collections.abc import Sequence
from functools import cache
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from oarlock import InputError, TooLargeError
from oarlock.model import TensorSpec
from oarlock_service.errors import quote
from oarlock_service.sizes import format_size

BYTES = np.object_
"""The type of a tensor whose elements are strings of bytes."""


@cache
def datatype(dtype: np.dtype[Any]) -> str:
    """The protocol's name for a type: FP32, INT64, UINT8, BOOL, BYTES."""
    return "BYTES" if dtype == BYTES else dtype.name.upper().replace("FLOAT", "FP")


DTYPES = {datatype(dtype): dtype for dtype in map(np.dtype, "?bhilBHILefd")}
"""The protocol's types of numbers, by name."""


def describe(spec: TensorSpec) -> dict[str, Any]:
    return {"name": spec.name, "datatype": datatype(spec.dtype), "shape": list(spec.shape)}


def find_spec(name: str, specs: Sequence[TensorSpec], role: Literal["input", "output"]) -> TensorSpec:
    """By its name, or by its position as KServe's clients give it: `input-0`, `output-0`."""
    for spec in specs:
        if spec.name == name:
            return spec
    if (position := re.fullmatch(rf"{role}-(\d{{1,4}})", name)) and int(position[1]) < len(specs):
        return specs[int(position[1])]
    raise InputError(f"the model has no {role} {quote(name)}; its {role}s are {[spec.name for spec in specs]}")


def require_size(spec: TensorSpec, shape: Sequence[int], limit: int) -> None:
    # An axis of size 0 does not excuse the others: sizes further into the model are computed from them.
    if math.prod(max(size, 1) for size in shape) * spec.dtype.itemsize > limit:
        raise TooLargeError(
            f"input {spec.name!r} of shape {list(shape)} is over the limit of {format_size(limit)} (--max-tensor-size)"
        )


def to_array(data: Any, spec: TensorSpec) -> NDArray[Any]:
    """JSON numbers as the input's type. A value that the type cannot hold is refused, never wrapped or cut."""
    try:
        values = data if isinstance(data, np.ndarray) else np.array(data, dtype=_object_if_not_numbers(data))
    except ValueError:
        raise InputError(f"the nested lists of input {spec.name!r} are not all of one length and depth") from None
    if values.dtype.kind not in "biuf":
        raise InputError(f"input {spec.name!r} must hold only numbers, of at most 64 bits; got {quote(data)}")
    with np.errstate(all="ignore"):
        tensor = values.astype(spec.dtype, copy=False)
    lost = np.isinf(tensor) & ~np.isinf(values) if spec.dtype.kind == "f" else tensor != values
    if lost.any():
        raise InputError(f"input {spec.name!r} is {datatype(spec.dtype)}, which cannot hold {values[lost].flat[0]}")
    return tensor


def _object_if_not_numbers(data: Any) -> type | None:
    """Left to itself NumPy would make every item as wide as the longest string, at any cost in memory."""
    pending = [data]
    while pending:
        items = pending.pop()
        kinds = set(map(type, items)) if isinstance(items, list) else {type(items)}
        if str in kinds:
            return object
        if list in kinds:
            pending += items
    return None
