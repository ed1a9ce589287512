"""The devices that programs run on."""

import re
from functools import cache

from oarlock.errors import DeviceError
from oarlock.formats.config import PRECISIONS
from oarlock.planning.backend import Backend

__all__ = ["Backend", "select_backend"]


class ReferenceBackend(Backend):
    name = "reference"
    description = "NumPy references, on the unoptimised program"


def select_backend(device: str = "auto", precision: str = "fp32", engine: str | None = None) -> Backend:
    """The process's one backend for a device and a precision. `auto` takes the first GPU that works, or else the CPU.

    ONNX Runtime can compute in FP16 on a CPU, whose own kernels then stay FP32. A device or engine without BF16 gives
    its FP32 backend.
    """
    if not (match := re.fullmatch(r"auto|cpu|reference|cuda(?::([0-9]{1,4}))?", device)):
        raise DeviceError(f"the device must be auto, cpu, cuda, cuda:N or reference, not {device!r}")
    if precision not in PRECISIONS:
        raise DeviceError(f"the precision must be fp32, bf16 or fp16, not {precision!r}")
    if precision == "bf16":
        exact = select_backend(device, "fp32", engine)
        return (_cpu_in_bfloat16() if exact.name == "cpu" and engine in (None, "native") else None) or exact
    if engine == "onnxruntime" and select_backend(device).name != "cuda":
        return select_backend(device)
    if device.startswith("cuda") or (device == "auto" and (precision == "fp16" or engine == "tensorrt")):
        try:
            return _cuda(int(match[1] or 0), precision)
        except DeviceError as error:
            if engine != "tensorrt":
                raise
            raise DeviceError(str(error).replace("--device cpu", "--device cpu with --engine native")) from None
    if precision != "fp32":
        raise DeviceError(f"precision {precision} needs a GPU: use device cuda, or precision fp32")
    return _auto() if device == "auto" else _cpu() if device == "cpu" else _reference()


@cache
def _auto() -> Backend:
    try:
        return _cuda(0, "fp32")
    except DeviceError as error:
        backend = _cpu.__wrapped__()
        backend.note = str(error)
        return backend


@cache
def _cuda(index: int, precision: str) -> Backend:
    from oarlock.backends.cuda.gpu import Gpu

    gpu = Gpu(index)  # It fails quickly without a driver, before the rest is imported.
    from oarlock.backends.cuda.backend import CudaBackend

    backend = CudaBackend(gpu, precision)
    backend.takes_small_work = False
    return backend


@cache
def _cpu() -> Backend:
    from oarlock.backends.cpu.backend import CpuBackend

    return CpuBackend()


@cache
def _cpu_in_bfloat16() -> Backend | None:
    from oarlock.backends.cpu.backend import CpuBackend
    from oarlock.backends.cpu.library import has_bfloat16

    return CpuBackend("bf16") if has_bfloat16() else None


@cache
def _reference() -> Backend:
    return ReferenceBackend()
