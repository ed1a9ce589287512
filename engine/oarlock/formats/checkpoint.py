"""Reads a .pdparams file: a pickled dictionary of NumPy arrays.

Unpickling calls whatever a file names. Here each name that an array's pickle uses stands for an inert record, and any
other is refused, so the file's contents reach neither NumPy's own unpickling nor any other code.
"""

import io
import math
import pickle
import pickletools
import re
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from oarlock.errors import ModelError
from oarlock.formats.dtypes import widen_bfloat16
from oarlock.formats.files import EXPORT_ADVICE, DamagedError
from oarlock.program.values import Array

_NUMERIC_TYPE = re.compile(r"b1|i[1248]|u[12]|f[248]")
_SHAREABLE = re.compile("UNICODE|STRING|BYTES|GLOBAL|REDUCE")
# Python hashes nested tuples by recursion. Each array's pickle builds about five.
_MAX_TUPLES = 50_000


class _Record:
    """What the pickle would have passed to NumPy."""

    state: Any = None

    def __init__(self, *arguments: Any) -> None:
        self.arguments = arguments

    def __setstate__(self, state: Any) -> None:
        self.state = state


def _record(*arguments: Any) -> _Record:
    return _Record(*arguments)


def _bytes_from_text(text: str, _encoding: str) -> bytes:
    """Pickle protocol 2 has no bytes, and writes them as Latin-1 text."""
    return str.encode(text, "latin-1")


_STAND_INS: dict[tuple[str, str], Callable[..., object]] = {
    **{(f"numpy.{core}.multiarray", "_reconstruct"): _record for core in ("core", "_core")},
    **{(f"numpy.{core}.numeric", "_frombuffer"): _record for core in ("core", "_core")},
    ("numpy", "ndarray"): _record,
    ("numpy", "dtype"): _record,
    ("_codecs", "encode"): _bytes_from_text,
    ("__builtin__", "bytes"): lambda: b"",
    ("collections", "OrderedDict"): lambda *items: dict(*items),
}


class _ArrayUnpickler(pickle.Unpickler):
    def __init__(self, path: Path, content: bytes) -> None:
        super().__init__(io.BytesIO(content), encoding="latin-1")
        self._path = path

    def find_class(self, module: str, name: str, /) -> Any:
        if (stand_in := _STAND_INS.get((module, name))) is None:
            raise ModelError(
                f"{self._path} asks for {f'{module}.{name}'[:80]!r}, and Oarlock reads only arrays from a pickle. "
                f"Save it with paddle.static.save, or {EXPORT_ADVICE}"
            )
        # A pickle can set attributes on what it is given, so it gets nothing that outlives this file.
        return lambda *arguments: stand_in(*arguments)


def is_pickle(file: BinaryIO) -> bool:
    opening = file.read(1)
    file.seek(0)
    return opening == pickle.PROTO


def read_checkpoint(path: Path, file: BinaryIO, names: Collection[str]) -> dict[str, Array]:
    """Those of the named arrays that the file has."""
    content = file.read()
    try:
        _check_sizes(content)
        stored = dict.copy(_ArrayUnpickler(path, content).load())
        # `paddle.save` keys a layer's weights by attribute, and adds a table of the names that the program uses.
        for key, name in dict.items(stored.get("StructuredToParameterName@@", {})):
            stored.setdefault(name, stored.get(key))
        return {name: _array(stored[name]) for name in names if name in stored}
    except (pickle.UnpicklingError, EOFError, LookupError, TypeError, ValueError, AttributeError, OverflowError):
        raise DamagedError(path, "it is cut short or is not a dictionary of numeric arrays") from None


def _check_sizes(content: bytes) -> None:
    """Walk the opcodes, which allocates nothing, and raise ValueError if unpickling would take much memory or time.

    The unpickler allocates whatever a length or a memo index asks for, and hashes a key however many times its tuples
    are shared. An array's pickle shares no tuple.
    """
    tuples, previous = 0, ""
    shareable: dict[object, bool] = {}
    for count, (opcode, argument, _) in enumerate(pickletools.genops(content)):
        name = opcode.name
        tuples += name.startswith("TUPLE")
        claimed = argument if isinstance(argument, int) else 0
        if name == "MEMOIZE" or name.endswith("PUT"):
            shareable[len(shareable) if name == "MEMOIZE" else argument] = bool(_SHAREABLE.search(previous))
        too_long = (name == "FRAME" and claimed > len(content)) or (name.endswith("PUT") and claimed > count)
        shares = name == "DUP" or (name.endswith("GET") and not shareable.get(argument))
        if too_long or shares or tuples > _MAX_TUPLES:
            raise ValueError
        previous = name


def _array(record: _Record) -> Array:
    if record.state is None:
        data, element, shape, order = record.arguments
    else:
        _, shape, element, is_fortran, data = record.state
        order = "F" if is_fortran else "C"
    code, byte_order = element.arguments[0], element.state[1]
    if not _NUMERIC_TYPE.fullmatch(code) or byte_order not in ("<", "|") or not all(type(n) is int for n in shape):
        raise ValueError
    flat = np.frombuffer(_bytes_from_text(data, "") if isinstance(data, str) else data, code)
    if flat.size != math.prod(shape):
        raise ValueError
    array = flat.reshape(shape, order=order).copy()
    return widen_bfloat16(array) if code == "u2" else array
