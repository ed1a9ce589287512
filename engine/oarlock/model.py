"""The library's public face."""

import os
from collections.abc import Mapping
from numbers import Integral
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from oarlock.backends import select_backend
from oarlock.errors import InputError
from oarlock.executor import Executor
from oarlock.loading import choose_engine, load_executor
from oarlock.program.values import Array, DType


class Model:
    """A loaded program. Get one from `oarlock.load`."""

    def __init__(self, executor: Executor) -> None:
        self._executor = executor
        self._dtypes = {spec.name: spec.dtype for spec in executor.inputs}

    def run(self, inputs: Mapping[str, ArrayLike]) -> dict[str, Array]:
        """The outputs, in the program's fetch order. Safe to call from any thread.

        Arrays must have the model's types; lists and numbers are converted to them.
        """
        if not isinstance(inputs, Mapping):
            raise InputError(f"give a dict of arrays by name: the model takes {', '.join(map(repr, self._dtypes))}")
        arrays = {name: _as_array(name, value, self._dtypes.get(name)) for name, value in inputs.items()}
        return self._executor.execute(self._executor.prepare(arrays)).outputs


def load(
    path: str | os.PathLike[str],
    device: str = "auto",
    threads: int | None = None,
    *,
    precision: str = "fp32",
    engine: str | None = None,
) -> Model:
    """Load and warm the model in a folder, as Paddle exported it.

    `device` is auto, cpu, cuda, cuda:N or reference. `threads` caps this model's share of the kernel threads.
    `precision` may be fp16 on a GPU. `engine` is native, onnxruntime or tensorrt; by default, that of oarlock.yaml.
    """
    if threads is not None and (not isinstance(threads, Integral) or threads < 1):
        raise ValueError(f"threads must be a whole number of at least 1, not {threads!r}")
    engine = choose_engine(folder := Path(path), engine)
    return Model(load_executor(folder, select_backend(device, precision, engine), threads, engine, precision))


def _as_array(name: str, value: ArrayLike, dtype: DType | None) -> Array:
    if isinstance(value, np.ndarray | np.generic):
        return np.asarray(value)
    try:
        array = np.asarray(value)
        if dtype is None:
            return array
        if array.dtype.kind in "iu" and dtype.kind in "iu":
            return np.asarray(array.tolist(), dtype)  # From Python's integers, NumPy refuses what would wrap around.
        return array.astype(dtype, casting="same_kind" if array.size else "unsafe")
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"input {name!r} is not a tensor of {dtype}: {error}") from None
