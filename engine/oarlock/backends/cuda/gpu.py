"""One GPU, through CuPy's thin wrappers of CUDA. Here CUDA's errors become Oarlock's."""

import ctypes
import importlib
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from oarlock.backends.cuda.compiler import Module, cached_image, signatures
from oarlock.errors import BusyError, DeviceError

_OUT_OF_MEMORY = 2  # In the runtime and in the driver.
_OLD_DRIVER = 35
_INSTALL = "install `oarlock[cuda13]` (driver 580 or later) or `oarlock[cuda12]` (525 or later), or use --device cpu"
_thread = threading.local()


def open_cuda() -> tuple[Any, int]:
    """`cupy.cuda`, and the address of cuLaunchKernel."""
    try:
        # Look for the driver first, so that a machine without one does not pay for importing CuPy.
        launch = ctypes.CDLL("libcuda.so.1").cuLaunchKernel
    except OSError as error:
        raise DeviceError(
            "no NVIDIA driver was found (libcuda.so.1): install one, give a container `--gpus all`, or use --device cpu"
        ) from error
    try:
        cupy = importlib.import_module("cupy")
    except ImportError as error:
        raise DeviceError(f"CuPy cannot be imported: {_INSTALL}") from error
    return cupy.cuda, ctypes.c_void_p.from_buffer(launch).value or 0


class Gpu:
    """`fault` is the text of an error from which the device will not recover before the process ends."""

    def __init__(self, index: int) -> None:
        cuda, self.launch_address = open_cuda()
        self.runtime, self.driver, self._nvrtc = cuda.runtime, cuda.driver, cuda.nvrtc
        self.index = index
        self.fault: str | None = None
        self._modules: dict[Module, int] = {}
        self.functions: dict[tuple[str, Module], int] = {}
        self._compiling = threading.Lock()
        try:
            if index >= (count := self.runtime.getDeviceCount()):
                raise DeviceError(f"there is no GPU {index}: choose one from cuda:0 to cuda:{count - 1}")
            self.runtime.setDevice(index)
            properties = self.runtime.getDeviceProperties(index)
            self.free_bytes: int = self.runtime.memGetInfo()[0]
        except self.runtime.CUDARuntimeError as error:
            remedy = _INSTALL if error.status == _OLD_DRIVER else "check `nvidia-smi`, or use --device cpu"
            raise DeviceError(f"GPU {index} cannot be used ({error}): {remedy}") from error
        self.name: str = properties["name"].decode()
        self.capability: int = 10 * properties["major"] + properties["minor"]
        self.multiprocessors: int = properties["multiProcessorCount"]
        try:
            oldest = min(self._nvrtc.getSupportedArchs())
        except (RuntimeError, OSError) as error:  # CuPy loads NVRTC on its first use.
            raise DeviceError(f"NVRTC, the CUDA compiler, cannot be loaded: {_INSTALL}") from error
        if self.capability < oldest:
            raise DeviceError(
                f"{self.name} has compute capability {self.capability / 10}, and this CUDA needs {oldest / 10}: "
                "install `oarlock[cuda12]` instead, or use --device cpu"
            )

    @contextmanager
    def current(self) -> Iterator[Any]:
        """Wrap every use of the device in this. It makes the device the thread's, and gives `cupy.cuda.runtime`."""
        if self.fault:
            raise DeviceError(self.fault)
        outer, _thread.index = getattr(_thread, "index", None), self.index
        try:
            self.runtime.setDevice(self.index)
            yield self.runtime
        except (self.runtime.CUDARuntimeError, self.driver.CUDADriverError) as error:
            if error.status == _OUT_OF_MEMORY:
                raise BusyError(f"GPU {self.index} is out of memory") from error
            if self._is_broken():
                self.fault = self.fault or f"GPU {self.index} has failed, and the process must be restarted: {error}"
            raise DeviceError(self.fault or f"GPU {self.index} refused a call: {error}") from error
        finally:
            # Blocks can nest: the garbage collector may free one GPU's memory while another GPU is current.
            _thread.index = outer
            if outer not in (None, self.index):
                self.runtime.setDevice(outer)

    def function(self, name: str, real: str) -> int:
        """A kernel's handle. Its file is compiled, or read from the cache, when first asked for."""
        module = Module(signatures()[name].file, real)
        with self._compiling:
            if (name, module) not in self.functions:
                with self.current():
                    if module not in self._modules:
                        image = cached_image(self._nvrtc, module, self.capability)
                        self._modules[module] = self.driver.moduleLoadData(image)
                    self.functions[name, module] = self.driver.moduleGetFunction(self._modules[module], name)
            return self.functions[name, module]

    def _is_broken(self) -> bool:
        """After a sticky error every call fails, so one more call tells, without a list of such errors."""
        try:
            self.runtime.deviceSynchronize()
        except self.runtime.CUDARuntimeError:
            return True
        return False
