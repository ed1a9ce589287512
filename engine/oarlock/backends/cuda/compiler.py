"""Compiles the kernels with NVRTC, which needs no GPU, and keeps the results on disk."""

import contextlib
import hashlib
import re
import tempfile
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from oarlock.caches import cache_folder
from oarlock.errors import DeviceError
from oarlock.planning.structs import Header

_KERNELS = Path(__file__).with_name("kernels")
_STRUCTS = (Path(__file__).parents[1] / "arguments.h", _KERNELS / "structs.h")
# Without the second option, CUDA 12 treats a generic lambda as host code.
_OPTIONS = ("--std=c++17", "--device-as-default-execution-space")
_DIGEST_BYTES = hashlib.sha256().digest_size


@dataclass(frozen=True)
class Module:
    """A source file, compiled for one storage type: `float` or `half`."""

    file: str
    real: str = "float"


@dataclass(frozen=True)
class Signature:
    """A kernel as its source declares it."""

    file: str
    arguments: str
    threads: int


@cache
def sources() -> dict[str, str]:
    return {
        path.name: path.read_text("utf-8")
        for path in sorted({*_STRUCTS, *_KERNELS.glob("*.cu"), *_KERNELS.glob("*.cuh")})
    }


@cache
def header() -> Header:
    return Header(*(sources()[path.name] for path in _STRUCTS))


@cache
def signatures() -> dict[str, Signature]:
    """Every kernel, by name."""
    return {
        name: Signature(file, arguments, int(threads))
        for file, text in sources().items()
        for name, arguments, threads in re.findall(r"^KERNEL\((\w+), (\w+), (\d+)\)", text, re.MULTILINE)
    }


def compile_module(nvrtc: Any, module: Module, capability: int, *options: str) -> tuple[bytes, str]:
    """The image for a GPU of a compute capability such as 86, and the compiler's log.

    A GPU newer than the compiler gets PTX, which its driver finishes.
    """
    nearest = max(arch for arch in nvrtc.getSupportedArchs() if arch <= capability)
    target = f"sm_{nearest}" if nearest == capability else f"compute_{nearest}"
    headers = {name.encode(): text.encode() for name, text in sources().items() if not name.endswith(".cu")}
    program = nvrtc.createProgram(sources()[module.file], module.file, list(headers.values()), list(headers))
    try:
        nvrtc.compileProgram(program, [f"--gpu-architecture={target}", f"-DREAL={module.real}", *_OPTIONS, *options])
        image = nvrtc.getCUBIN(program) if nearest == capability else nvrtc.getPTX(program)
        # CuPy strips an image's final zero byte, so it is put back.
        return image + b"\0", nvrtc.getProgramLog(program)
    except nvrtc.NVRTCError as error:
        raise DeviceError(f"{module.file} does not compile for {target}: {nvrtc.getProgramLog(program)}") from error
    finally:
        nvrtc.destroyProgram(program)


def cached_image(nvrtc: Any, module: Module, capability: int) -> bytes:
    """From the disk cache, where an entry starts with its checksum. If that fails, the module is compiled."""
    recipe = repr((sources(), Path(__file__).read_bytes(), module, capability, nvrtc.getVersion()))
    path = cache_folder("kernels") / hashlib.sha256(recipe.encode()).hexdigest()
    with contextlib.suppress(OSError):
        entry = path.read_bytes()
        if hashlib.sha256(image := entry[_DIGEST_BYTES:]).digest() == entry[:_DIGEST_BYTES]:
            return image
    image, _ = compile_module(nvrtc, module, capability)
    with contextlib.suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent) as folder:
            Path(folder, "entry").write_bytes(hashlib.sha256(image).digest() + image)
            Path(folder, "entry").replace(path)
    return image
