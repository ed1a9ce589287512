"""Loads the compiled library: the launch loop that every backend shares, NumPy's meter, and the CPU kernels."""

import ctypes
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from oarlock.errors import DeviceError
from oarlock.runtime.control import Control

_FILE_NAME = "liboarlock.so"


@cache
def library() -> ctypes.CDLL:
    """The library. Calls into it release the GIL."""
    # An editable install spreads the package over the source tree and site-packages.
    package = find_spec("oarlock.backends")
    for folder in (package and package.submodule_search_locations) or ():
        if (path := Path(folder, _FILE_NAME)).is_file():
            break
    else:
        raise DeviceError(f"{_FILE_NAME} is missing from this installation: install oarlock again with pip")
    loaded = ctypes.CDLL(str(path))
    address = ctypes.c_void_p
    loaded.oarlock_run.argtypes = [address, ctypes.c_int64, address, address, ctypes.POINTER(Control)]
    return loaded
