"""Loads the compiled library: the launch loop that every backend shares, and the CPU kernels."""

import ctypes
from functools import cache
from pathlib import Path

import oarlock.backends
from oarlock.errors import DeviceError

_FILE_NAME = "liboarlock.so"


@cache
def library() -> ctypes.CDLL:
    """The library. Calls into it release the GIL."""
    # An editable install spreads the package over the source tree and site-packages.
    for folder in oarlock.backends.__path__:
        if (path := Path(folder, _FILE_NAME)).is_file():
            break
    else:
        raise DeviceError(f"{_FILE_NAME} is missing from this installation: install oarlock again with pip")
    loaded = ctypes.CDLL(str(path))
    address = ctypes.c_void_p
    loaded.oarlock_run.argtypes = [address, ctypes.c_int64, address, address, ctypes.POINTER(ctypes.c_int64)]
    return loaded
