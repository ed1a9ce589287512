"""Builds the emulator, and CUDA sources for it, with the host's C++ compiler. The results are kept in build/."""

import ctypes
import hashlib
import subprocess
import tempfile
from functools import cache
from pathlib import Path

HERE = Path(__file__).parent
CACHE = HERE.parents[2] / "build" / "emulator"
COMPILER = ["c++", "-std=c++17", "-O2", "-march=native", "-fPIC", "-fvisibility=hidden", "-fno-strict-aliasing"]
KERNEL_FLAGS = [
    *("-fsanitize=thread", "--param=tsan-instrument-func-entry-exit=0"),
    # Each library must keep its own shared memory, and no loop may become a call that goes unchecked.
    *("-fno-gnu-unique", "-fno-tree-loop-distribute-patterns"),
    *("-ffp-contract=fast", "-fno-math-errno", "-fno-exceptions", "-fno-threadsafe-statics"),
]


@cache
def _toolchain():
    return subprocess.run([*COMPILER, "-dM", "-E", "-xc++", "-"], input=b"", capture_output=True, check=True).stdout


def can_build():
    """It takes GCC's flags, and `_Float16`."""
    return b"__FLT16_MAX__" in _toolchain() and b"__clang__" not in _toolchain() and b"__linux__" in _toolchain()


def _build(files, main, flags):
    files = {**files, **{name: (HERE / name).read_bytes() for name in ("emulator.h", "hardware.cuh")}}
    recipe = repr((files, flags, COMPILER, sorted(_toolchain().splitlines())))
    library = CACHE / f"{Path(main).stem}-{hashlib.sha256(recipe.encode()).hexdigest()[:16]}.so"
    if not library.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=CACHE) as folder:
            for name, text in files.items():
                Path(folder, name).write_bytes(text)
            subprocess.run([*COMPILER, *flags, "-c", "-xc++", main, "-o", "main.o"], cwd=folder, check=True)
            subprocess.run(["c++", "-shared", "main.o", "-o", "main.so"], cwd=folder, check=True)
            Path(folder, "main.so").replace(library)
    return library


@cache
def emulator():
    # The C library's checks on longjmp forbid a jump to another stack.
    path = _build({"emulator.cpp": (HERE / "emulator.cpp").read_bytes()}, "emulator.cpp", ["-U_FORTIFY_SOURCE"])
    library = ctypes.CDLL(str(path), ctypes.RTLD_GLOBAL)
    address = ctypes.c_void_p
    library.emulator_set_memory.argtypes = [address] * 4
    library.emulator_next_touch.restype = ctypes.c_size_t
    library.emulator_run.argtypes = [address, address, address, ctypes.c_uint, ctypes.c_bool, ctypes.c_bool]
    library.emulator_run.restype = ctypes.c_char_p
    return library


def build_kernels(source, name, headers, defines):
    """The path of a library that holds a source's kernels."""
    return _build({**headers, name: source.encode()}, name, [*KERNEL_FLAGS, *defines])
