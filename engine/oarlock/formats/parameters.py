"""Reads a program's parameters: from one file of tensors, from a file for each, or from a training checkpoint."""

import math
import os
import struct
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import BinaryIO

import numpy as np
from google.protobuf.message import DecodeError

from oarlock.errors import ModelError
from oarlock.formats.checkpoint import is_pickle, read_checkpoint
from oarlock.formats.dtypes import dtype_name, numpy_dtype, widen_bfloat16
from oarlock.formats.files import DamagedError, find_parameters, open_model_file
from oarlock.formats.records import PaddleProgram, Variable
from oarlock.formats.schema import TensorDesc
from oarlock.program.values import MAX_RANK, Array, describe_shape

_SAME_EXPORT = "The program and its parameters must come from the same export"


def read_parameters(program: PaddleProgram) -> dict[str, Array]:
    """A training program may lack some, such as the optimizer's state. That matters only if an output needs them."""
    declared = program.parameters
    if not declared:
        return {}
    if (path := find_parameters(program.path)) is None:
        arrays = _read_separate_files(program)
    else:
        with open_model_file(path) as file:
            arrays = read_checkpoint(path, file, declared) if is_pickle(file) else _read_combined(path, file, declared)
    _check_fit(program, arrays, path or program.path.parent)
    return {name: _as_declared(array, declared[name]) for name, array in arrays.items()}


def some(items: Iterable[str], most: int = 5) -> str:
    listed = list(items)
    return ", ".join(listed[:most]) + (f" and {len(listed) - most} more" if len(listed) > most else "")


def _check_fit(program: PaddleProgram, arrays: Mapping[str, Array], source: Path) -> None:
    declared = program.parameters
    wrong = [
        f"{name} is {array.dtype}{describe_shape(array.shape)} instead of {variable.dtype}{list(variable.shape)}"
        for name, array in arrays.items()
        if not _matches(array, variable := declared[name])
    ]
    if wrong:
        raise ModelError(f"{source} does not fit {program.path.name}: {some(wrong)}. {_SAME_EXPORT}")
    # PaddleSlim's weight-only quantisation adds no op, and only marks those that read the weights.
    floats = {name for op in program.body.walk() if "quantization_type" in op.attributes for name in op.reads}
    floats.update(name for name in arrays if "float" in declared[name].dtype)
    floats.difference_update(name for op in program.body.walk() if "dequantize" in op.type for name in op.reads)
    if quantised := [name for name, array in arrays.items() if name in floats and array.dtype.kind != "f"]:
        raise ModelError(
            f"{source} has integers for {some(quantised)}, which no op dequantises: the model is quantised for Paddle "
            "Lite. Serve the float32 model that it was made from, or quantise that with PaddleSlim's quant_post_static"
        )


def _as_declared(array: Array, variable: Variable) -> Array:
    """The ops were built for the declared type, though floats may have been saved in a narrower one."""
    if "float" in variable.dtype:
        array = array.astype(numpy_dtype(variable.dtype), copy=False)
    array.flags.writeable = False
    return array


def _matches(array: Array, variable: Variable) -> bool:
    """Axes of size 1 come and go between versions: a scalar's shape is [] or [1]."""
    is_open = any(size < 0 for size in variable.shape)
    return is_open or [size for size in array.shape if size != 1] == [size for size in variable.shape if size != 1]


def _read_combined(path: Path, file: BinaryIO, declared: Mapping[str, Variable]) -> dict[str, Array]:
    """The tensors have no names, and stand in the order of the program's sorted names."""
    reader = _TensorReader(path, file)
    arrays: dict[str, Array] = {}
    for name in sorted(declared):
        if not reader.remaining:
            raise ModelError(
                f"{path} ends after {len(arrays)} of the program's {len(declared)} parameters: it is cut short, "
                f"or belongs to another model. {_SAME_EXPORT}"
            )
        arrays[name] = reader.read(name)
    if reader.remaining:
        raise ModelError(
            f"{path} has {reader.remaining:,} bytes beyond the program's {len(declared)} parameters. {_SAME_EXPORT}"
        )
    return arrays


def _read_separate_files(program: PaddleProgram) -> dict[str, Array]:
    folder = program.path.parent
    # Names come from the program's file, so they are looked up among the folder's files and never joined to its path.
    files = {path.relative_to(folder).as_posix(): path for path in _files_for(folder, program.parameters)}
    missing = [name for name in sorted(program.parameters) if name not in files]
    if len(missing) == len(program.parameters):
        expected = f"{program.path.stem}.pdiparams" if program.path.suffix else "__params__"
        raise ModelError(
            f"{folder} has no weights for {program.path.name}: neither {expected} nor a file for each parameter. "
            "Copy the model's whole folder"
        )
    if missing and program.outputs:
        raise ModelError(f"{folder} lacks the files of the parameters {some(missing)}. Copy the model's whole folder")
    arrays = {}
    for name in filter(files.__contains__, program.parameters):
        with open_model_file(files[name]) as file:
            arrays[name] = _TensorReader(files[name], file).read(name)
    return arrays


def _files_for(folder: Path, names: Iterable[str]) -> Iterable[Path]:
    """Paddle saves a parameter named `scope/w` in a subfolder."""
    return folder.rglob("*") if any("/" in name for name in names) else folder.iterdir()


class _TensorReader:
    """A tensor is a version, its LoD levels, a second version, a TensorDesc after its length, and the elements."""

    def __init__(self, path: Path, file: BinaryIO) -> None:
        self._path, self._file = path, file
        self.remaining = os.fstat(file.fileno()).st_size

    def read(self, name: str) -> Array:
        version, levels = struct.unpack("<IQ", self._take(12, name))
        if version != 0 or levels > MAX_RANK:
            raise self._not_a_tensor(name)
        for _ in range(levels):
            self._take(int.from_bytes(self._take(8, name), "little"), name)
        version, length = struct.unpack("<II", self._take(8, name))
        try:
            description = TensorDesc.FromString(self._take(length, name))
        except DecodeError:
            raise self._not_a_tensor(name) from None
        shape, element = tuple(description.dims), dtype_name(description.data_type)
        if version != 0 or len(shape) > MAX_RANK or not all(0 <= size < 2**31 for size in shape):
            raise self._not_a_tensor(name)
        try:
            dtype = np.dtype("uint16") if element == "bfloat16" else numpy_dtype(element)
        except ModelError as error:
            raise ModelError(f"{self._path}, parameter {name}: {error}. Export the model in float32") from None
        self._claim(math.prod(shape) * dtype.itemsize, name)
        try:
            array = np.fromfile(self._file, dtype, math.prod(shape)).reshape(shape)
        except ValueError:
            raise self._not_a_tensor(name) from None
        return widen_bfloat16(array) if element == "bfloat16" else array

    def _take(self, count: int, name: str) -> bytes:
        self._claim(count, name)
        return self._file.read(count)

    def _claim(self, count: int, name: str) -> None:
        if count > self.remaining:
            cause = f"it is cut short, as parameter {name} needs {count:,} more bytes and {self.remaining:,} are left"
            raise DamagedError(self._path, cause)
        self.remaining -= count

    def _not_a_tensor(self, name: str) -> ModelError:
        return DamagedError(self._path, f"what stands in the place of parameter {name} is not a tensor")
