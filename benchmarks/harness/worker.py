"""One engine in a process of its own: it times each input that arrives over a socket.

This file also runs in the peers' environments, so it imports nothing else of the project. Each peer is set up as its
documentation advises.
"""

import importlib.metadata
import sys
import time
from collections.abc import Callable
from functools import partial
from multiprocessing.connection import Connection
from pathlib import Path

import numpy as np

Inputs = dict[str, np.ndarray]
Run = Callable[[Inputs], list[np.ndarray]]


def paddle_files(folder: Path) -> list[Path]:
    """The graph and the weights. Empty for a model that has a file for each parameter."""
    graphs = [path for pattern in ("*.pdmodel", "*.json", "__model__") for path in folder.glob(pattern)]
    weights = [path for pattern in ("*.pdiparams", "__params__") for path in folder.glob(pattern)]
    return [graphs[0], weights[0]] if weights else []


def load_oarlock(folder: Path, threads: int, engine: str = "native", precision: str = "fp32") -> Run:
    import oarlock

    model = oarlock.load(folder, device="cpu", threads=threads, engine=engine, precision=precision)
    return lambda inputs: [array for name, array in model.run(inputs).items() if not name.endswith(".lod")]


def load_onnxruntime(file: Path, threads: int) -> Run:
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 4
    return partial(onnxruntime.InferenceSession(file, options, providers=["CPUExecutionProvider"]).run, None)


def load_openvino(path: Path, threads: int, exact: bool = True) -> Run:
    """Unless it is told to be exact, it computes in BF16 on a processor that has it."""
    import openvino

    core = openvino.Core()
    settings = {"INFERENCE_NUM_THREADS": threads} | ({"INFERENCE_PRECISION_HINT": "f32"} if exact else {})
    model = core.read_model(paddle_files(path)[0] if path.is_dir() else path)
    request = core.compile_model(model, "CPU", settings).create_infer_request()
    return lambda inputs: list(request.infer(inputs, share_inputs=True).to_tuple())


def load_paddle(folder: Path, threads: int, onednn: bool) -> Run:
    from paddle import inference

    config = inference.Config(*map(str, paddle_files(folder) or [folder]))
    config.disable_gpu()
    config.disable_glog_info()
    config.set_cpu_math_library_num_threads(threads)
    if onednn:
        config.enable_mkldnn()
        config.set_mkldnn_cache_capacity(10)
    elif hasattr(config, "disable_mkldnn"):  # Paddle 3 has it on by default
        config.disable_mkldnn()
    if not any(folder.glob("*.json")):  # the pass does not exist for PIR programs
        config.enable_memory_optim()
    if "avx512f" not in Path("/proc/cpuinfo").read_text():
        config.delete_pass("self_attention_fuse_pass")  # its kernel dies of an illegal instruction
    predictor = inference.create_predictor(config)
    feeds = {name: predictor.get_input_handle(name) for name in predictor.get_input_names()}

    def run(inputs: Inputs) -> list[np.ndarray]:
        for name, feed in feeds.items():
            feed.copy_from_cpu(inputs[name])
            if f"{name}.lod" in inputs:
                feed.set_lod([inputs[f"{name}.lod"].tolist()])
        predictor.run()
        return [predictor.get_output_handle(name).copy_to_cpu() for name in predictor.get_output_names()]

    return run


# The name of an engine -> its distribution and its loader.
ENGINES: dict[str, tuple[str, Callable[[Path, int], Run]]] = {
    "oarlock": ("oarlock", load_oarlock),
    "oarlock-bf16": ("oarlock", partial(load_oarlock, precision="bf16")),
    "oarlock-onnxruntime": ("onnxruntime", partial(load_oarlock, engine="onnxruntime")),
    "onnxruntime": ("onnxruntime", load_onnxruntime),
    "openvino": ("openvino", load_openvino),
    "openvino-default": ("openvino", partial(load_openvino, exact=False)),
    "paddle": ("paddlepaddle", partial(load_paddle, onednn=True)),
    "paddle-plain": ("paddlepaddle", partial(load_paddle, onednn=False)),
}


def serve(engine: str, model: str, threads: str, descriptor: str) -> None:
    distribution, load = ENGINES[engine]
    run = load(Path(model), int(threads))
    connection = Connection(int(descriptor))
    connection.send(importlib.metadata.version(distribution))
    while True:
        inputs = connection.recv()
        outputs: list[np.ndarray] | Exception
        start = time.perf_counter()
        try:
            outputs = run(inputs)
        except Exception as error:
            outputs = error
        seconds = time.perf_counter() - start
        connection.send((seconds, outputs, None) if isinstance(outputs, list) else (seconds, [], repr(outputs)))


if __name__ == "__main__":
    serve(*sys.argv[1:])
