"""One subgraph's ONNX Runtime session, with its tensors bound in place in a scope's arena."""

import hashlib
import os
import tempfile
from collections.abc import Mapping, Sequence
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime  # type: ignore[import-untyped]

from oarlock.backends.cpu.threads import thread_count
from oarlock.caches import cache_folder
from oarlock.errors import DeviceError, ModelError
from oarlock.planning.backend import Backend
from oarlock.runtime.memory import Space
from oarlock.runtime.stream import Stream, Tensor
from oarlock.subgraphs.fragment import SIZE_NODE
from oarlock.subgraphs.ranges import SizeRange

TENSORRT, CUDA, CPU = (f"{name}ExecutionProvider" for name in ("Tensorrt", "CUDA", "CPU"))
Profile = Mapping[str, Sequence[SizeRange]]
"""The range of each axis, for the inputs whose shapes vary."""
_TF32_VARIABLE = "NVIDIA_TF32_OVERRIDE"


def provider_for(engine: str, backend: Backend) -> str:
    on_gpu = backend.space is Space.DEVICE
    if engine == "tensorrt" and not on_gpu:
        raise DeviceError("engine tensorrt needs a GPU: use device cuda, or engine native")
    return TENSORRT if engine == "tensorrt" else CUDA if on_gpu else CPU


def require_provider(provider: str) -> None:
    if provider not in onnxruntime.get_available_providers():
        raise DeviceError(f"this ONNX Runtime has no {provider}: uninstall onnxruntime and install oarlock[tensorrt]")
    if provider != CPU:
        # The libraries that pip installed are on no search path, and a provider finds only those already loaded.
        onnxruntime.preload_dlls()
    if provider == TENSORRT:
        # Without this TensorRT multiplies FP32 in TF32, and the provider has no option against it.
        os.environ.setdefault(_TF32_VARIABLE, "0")
        if find_spec("tensorrt_libs"):  # Otherwise TensorRT may be the system's.
            import_module("tensorrt_libs")


class Session:
    """Built in full at load. Any number of threads may call it."""

    def __init__(
        self, model: bytes, profile: Profile, provider: str, backend: Backend, half: bool, threads: int | None
    ) -> None:
        self._guest = backend.new_guest()
        self._device = "cpu" if provider == CPU else "cuda"
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = min(threads or thread_count(), thread_count()) if provider == CPU else 1
        options.enable_mem_pattern = False  # It would keep a memory plan for every shape.
        options.log_severity_level = 4
        options.add_session_config_entry("session.force_spinning_stop", "1")
        providers: list[tuple[str, dict[str, Any]]] = [(CPU, {})]
        if provider != CPU:
            options.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
            shared = {"device_id": self._guest.device, "user_compute_stream": str(self._guest.stream)}
            # cuDNN's default would time its algorithms again for each new shape.
            providers.insert(0, (CUDA, shared | {"cudnn_conv_algo_search": "HEURISTIC", "use_tf32": 0}))
            if provider == TENSORRT:
                providers.insert(0, (TENSORRT, shared | tensorrt_options(model, profile, half)))
        try:
            self._session = onnxruntime.InferenceSession(model, options, providers, enable_fallback=False)
        except Exception as error:  # ONNX Runtime's errors have no common base.
            raise ModelError(f"{provider} could not build a subgraph: {_one_line(error)}") from None
        if provider not in self._session.get_providers():
            raise DeviceError(f"{provider} did not start: install oarlock[tensorrt], with driver 580 or later")
        if provider != CPU and (strays := _left_on_the_cpu(self._session)):
            raise ModelError(
                f"{provider} cannot run {', '.join(strays)}, which would fall to the CPU: use engine native"
            )
        self._names = [
            [each.name for each in side] for side in (self._session.get_inputs(), self._session.get_outputs())
        ]
        self._run_options = onnxruntime.RunOptions()
        self._run_options.add_run_config_entry("disable_synchronize_execution_providers", "1")

    def __call__(self, inputs: Sequence[Tensor], outputs: Sequence[Tensor], stream: Stream) -> None:
        binding = self._session.io_binding()
        sides = zip((binding.bind_input, binding.bind_output), self._names, (inputs, outputs), strict=True)
        with self._guest.within(stream):  # Binding an input may already copy it.
            for bind, names, tensors in sides:
                for name, tensor in zip(names, tensors, strict=True):
                    bind(name, self._device, self._guest.device, np.float32, tensor.shape, tensor.address)
            try:
                self._session.run_with_iobinding(binding, self._run_options)
            except Exception as error:
                raise DeviceError(f"ONNX Runtime failed: {_one_line(error)}") from None


def _left_on_the_cpu(session: Any) -> list[str]:
    """The types of the nodes that fell to the CPU, but for arithmetic on sizes, which belongs there."""
    parts = (part for part in session.get_provider_graph_assignment_info() if part.ep_name == CPU)
    return sorted({node.op_type for part in parts for node in part.get_nodes() if SIZE_NODE not in node.name})


def tensorrt_options(model: bytes, profile: Profile, half: bool) -> dict[str, Any]:
    """With an explicit profile the provider builds, or reads from its cache, when the session is made."""
    options: dict[str, Any] = {"trt_fp16_enable": half, "trt_layer_norm_fp32_fallback": half}
    for corner, word in enumerate(("min", "opt", "max") if profile else ()):
        shapes = (f"{name}:{'x'.join(str(axis[corner]) for axis in axes)}" for name, axes in profile.items())
        options[f"trt_profile_{word}_shapes"] = ",".join(shapes)
    # The provider names an engine after the graph's nodes and the GPU, but not after its weights.
    recipe = hashlib.sha256(
        model + repr((options, onnxruntime.__version__, os.getenv(_TF32_VARIABLE))).encode()
    ).hexdigest()
    if _is_writable(folder := cache_folder("engines") / recipe):
        options |= {"trt_engine_cache_enable": True, "trt_engine_cache_path": str(folder)}
    return options


def _is_writable(folder: Path) -> bool:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError:
        return False
    return True


def _one_line(error: Exception) -> str:
    return " ".join(str(error).split())[:500]
