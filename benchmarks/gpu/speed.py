"""Oarlock on a GPU, beside the same graph in PyTorch eager with cuDNN, and ONNX Runtime's CUDA provider if it is there.

    make bench-gpu
    make bench-gpu ARGS="--models picodet-s --precisions fp16 --shapes 20"

It runs offline, in one process, on the machine's own Python. A time runs from NumPy arrays in to NumPy arrays out, and
is the wall time of many requests over their number. PyTorch has batch norm folded, TF32 off, channels last in FP16, and
`cudnn.benchmark` on for the fixed shape only. It shares Oarlock's NMS.

Each engine's answer is compared with FP32 on the CPU, and the exit status is 1 if Oarlock's differs. In FP16 rounding
tips which boxes are kept, so those are only reported. Loading has compared the scores and boxes that go into NMS.
"""

import argparse
import ctypes
import gc
import statistics
import sys
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import torch

from benchmarks.gpu.eager import Eager, plain_program
from benchmarks.harness.cases import CASES, ROOT, Case, conformance, new_parser
from benchmarks.harness.worker import Inputs, Run
from oarlock.backends import select_backend
from oarlock.backends.cuda.backend import CudaBackend
from oarlock.backends.cuda.gpu import Gpu
from oarlock.backends.cuda.stream import CudaStream
from oarlock.executor import Executor
from oarlock.loading import load_executor
from oarlock.program.evaluation import Evaluator
from oarlock.runtime.pool import POOL
from oarlock.runtime.steps import Label

WORKERS = 8
TOLERANCES = {"fp32": 1e-3, "fp16": 5e-2}


def outputs_of(executor: Executor) -> Run:
    return lambda inputs: list(executor.execute(executor.prepare(inputs)).outputs.values())


def load_torch(folder: Path, precision: str, device: torch.device) -> Run:
    eager = Eager(plain_program(folder, precision), device, channels_last=precision == "fp16")
    thread, streams = threading.local(), torch.get_device_module(device)

    def run(inputs: Inputs) -> list[np.ndarray]:
        thread.stream = getattr(thread, "stream", None) or streams.Stream(device)
        with streams.stream(thread.stream):
            return eager(inputs)

    streams.synchronize(device)
    return run


def loaders(folder: Path, backend: CudaBackend, args: argparse.Namespace) -> dict[str, Callable[[], Run]]:
    found = {
        "Oarlock": lambda: outputs_of(load_executor(folder, backend)),
        "PyTorch": partial(load_torch, folder, backend.precision, args.torch_device),
    }
    with suppress(ImportError):
        import onnxruntime

        provider = ("CUDAExecutionProvider", {"device_id": backend.gpu.index, "use_tf32": 0})
        file = args.onnx / f"{folder.name}.onnx"
        if provider[0] in onnxruntime.get_available_providers() and backend.precision == "fp32" and file.exists():
            found["ONNX Runtime"] = lambda: partial(onnxruntime.InferenceSession(file, providers=[provider]).run, None)
    return found


def milliseconds_each(run: Run, requests: Sequence[Inputs], threads: ThreadPoolExecutor | None = None) -> float:
    start = time.perf_counter()
    for _ in (threads.map if threads else map)(run, requests):
        pass
    return (time.perf_counter() - start) * 1e3 / len(requests)


def used_mib(gpu: Gpu) -> float:
    with gpu.current() as cuda:
        free, total = cuda.memGetInfo()
    return (total - free) / 2**20


def measure(run: Run, fixed: Inputs, unseen: Sequence[Inputs], repeats: int) -> dict[str, float]:
    """Half of the unseen shapes go to one worker and half to several, so that each is new when it comes."""
    figures = {}
    with ThreadPoolExecutor(1) as one, ThreadPoolExecutor(WORKERS) as several:
        for threads, name, shapes in [(one, "1", unseen[::2]), (several, str(WORKERS), unseen[1::2])]:
            torch.backends.cudnn.benchmark = True
            milliseconds_each(run, [fixed] * repeats, threads)
            figures[f"fixed x{name}"] = milliseconds_each(run, [fixed] * 4 * repeats, threads)
            torch.backends.cudnn.benchmark = False
            figures[f"unseen x{name}"] = milliseconds_each(run, shapes, threads)
    return figures


def contest(case: Case, backend: CudaBackend, args: argparse.Namespace) -> list[str]:
    """Print each engine's figures, and return how Oarlock's answer differs from FP32's, if that is a fault."""
    rng = np.random.default_rng(0)
    fixed, unseen = case.inputs(case.fixed, rng), [case.inputs(size, rng) for size in case.unseen(args.shapes, rng)]
    answers, ours = {}, None
    for name, load in loaders(args.data / case.folder, backend, args).items():
        gc.collect()
        POOL.trim()
        torch.cuda.empty_cache()
        before, run = used_mib(backend.gpu), load()
        figures = measure(run, fixed, unseen, args.repeats)
        ours, answers[name] = ours or figures, run(fixed)
        cells = "  ".join(f"{key} {ms:7.2f} ms ({ms / ours[key]:4.1f}x)" for key, ms in figures.items())
        print(f"  {name:13}{cells}  {used_mib(backend.gpu) - before:6.0f} MiB")
        del run
    compare, tolerance = conformance(args.data)["differences"], TOLERANCES[backend.precision]
    expected = outputs_of(load_executor(args.data / case.folder, select_backend("cpu")))(fixed)
    found = {name: compare(case.rules, expected, answer, tolerance) for name, answer in answers.items()}
    for name, differences in found.items():
        print(f"  {name:13}against FP32 on the CPU: {'; '.join(differences) or 'agrees'}")
    may_tip = backend.precision == "fp16" and case.rules[0]["rule"] == "boxes"
    return [] if may_tip else found["Oarlock"]


def steadiness(case: Case, backend: CudaBackend, args: argparse.Namespace) -> None:
    """What a shape's first run costs, and what many shapes add to device memory, once the largest has run."""
    rng, run = np.random.default_rng(1), outputs_of(load_executor(args.data / case.folder, backend))
    run(case.inputs((max(case.heights), max(case.widths)), rng))
    before, ratios, sizes = used_mib(backend.gpu), [], case.unseen(args.requests, rng)
    for index in range(args.requests):
        inputs = case.inputs(sizes[index % len(sizes)], rng)
        first, *repeats = (milliseconds_each(run, [inputs]) for _ in range(4 if index < len(sizes) else 1))
        ratios += [first / statistics.median(repeats)] if repeats else []
    print(
        f"  first run over repeats {statistics.median(ratios):.2f}x; {used_mib(backend.gpu) - before:+.0f} MiB over "
        f"{args.requests} requests of {len(sizes)} shapes"
    )


def ceilings(device: torch.device, precision: str, side: int) -> tuple[float, float]:
    """Operations a second in a large matrix product, and bytes a second in a large copy."""
    dtype = torch.float16 if precision == "fp16" else torch.float32
    matrix = torch.randn(side, side, dtype=dtype, device=device)
    rates = []
    for work, amount in [(lambda: matrix @ matrix, 2 * len(matrix) ** 3), (matrix.clone, 2 * matrix.nbytes)]:
        for count in (2, 20):
            torch.get_device_module(device).synchronize(device)
            start = time.perf_counter()
            for _ in range(count):
                work()
            torch.get_device_module(device).synchronize(device)
        rates.append(amount * count / (time.perf_counter() - start))
    return rates[0], rates[1]


def roofline(case: Case, gpu: Gpu, precision: str, args: argparse.Namespace) -> None:
    """Each launch is repeated between two events, so small tensors come from the cache and may beat the roofline."""
    timed: list[tuple[int, float]] = []

    class RepeatingStream(CudaStream):
        def launch(self, address: int, count: int) -> None:
            if count > 1:  # The warm-up. An observed run hands its launches over one by one.
                return super().launch(address, count)
            head = (ctypes.c_int64 * 9).from_address(address)
            records, before = np.tile((ctypes.c_int64 * (9 + head[8])).from_address(address), args.repeats), self.end()
            super().launch(records.ctypes.data, args.repeats)
            return timed.append((head[0], (self.end() - before) / args.repeats))

    class RepeatingBackend(CudaBackend):
        def new_stream(self) -> CudaStream:
            return RepeatingStream(gpu)

    executor = load_executor(args.data / case.folder, RepeatingBackend(gpu, precision))
    call, launches = executor.prepare(case.inputs(case.fixed, np.random.default_rng(0))), defaultdict(list)

    def observe(label: Label, _: float) -> None:
        if label.on_device:
            launches[id(label), label].append(timed[-1])

    executor.execute(call, observer=observe)
    names = {handle: name for (name, _), handle in gpu.functions.items()}
    peak_flops, peak_bytes = ceilings(args.torch_device, precision, args.side or 8192)
    counts, seconds, floors = Counter[str](), defaultdict[str, float](float), defaultdict[str, float](float)
    for (_, label), parts in launches.items():
        flops, nbytes = Evaluator([label.flops, label.nbytes])(call.sizes)
        counts[name := names[parts[0][0]]] += len(parts)
        seconds[name] += sum(each for _, each in parts)
        floors[name] += max(flops / peak_flops, nbytes / peak_bytes)
    print(f"  kernels, under {peak_flops / 1e12:.1f} TFLOP/s and {peak_bytes / 1e9:.0f} GB/s:")
    for name in sorted(seconds, key=seconds.__getitem__, reverse=True):
        share = floors[name] / seconds[name]
        print(f"    {name:18}{counts[name]:4} launches {seconds[name] * 1e3:8.3f} ms {share:5.0%} of the roofline")


def main() -> int:
    parser = new_parser(__doc__)
    parser.add_argument("--gpu", type=int, default=0)
    parser.add_argument("--models", nargs="+", choices=CASES, default=["ppocrv4-det", "picodet-s", "ppyoloe-s"])
    parser.add_argument("--precisions", nargs="+", choices=TOLERANCES, default=list(TOLERANCES))
    parser.add_argument("--shapes", type=int, default=48, help="unseen shapes for each engine")
    parser.add_argument("--requests", type=int, default=1000, help="requests over which device memory is watched")
    parser.add_argument(
        "--onnx", type=Path, default=ROOT / ".venv-bench/onnx", help="holds MODEL.onnx, as `make bench` writes"
    )
    parser.add_argument("--repeats", type=int, default=50)
    parser.add_argument("--side", type=int, help="a small picture's, in place of each model's sizes, for a rehearsal")
    parser.add_argument("--torch-device", help="cpu, for a rehearsal")
    args = parser.parse_args()
    args.torch_device = torch.device(args.torch_device or f"cuda:{args.gpu}")
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = False
    POOL.set_limits(scopes=WORKERS)
    gpu, wrong = Gpu(args.gpu), []
    print(f"PyTorch {torch.__version__}, cuDNN {torch.backends.cudnn.version()}")
    for precision in args.precisions:
        backend = CudaBackend(gpu, precision)
        for model in args.models:
            print(f"\n{model} on {backend.description}")
            case = CASES[model]
            if side := args.side:
                case = replace(case, fixed=(side, side), heights=[side], widths=[2 * side, 3 * side])
            wrong += [f"{model}, {precision}: {text}" for text in contest(case, backend, args)]
            steadiness(case, backend, args)
            roofline(case, gpu, precision, args)
    print(*wrong, sep="\n")
    return int(bool(wrong))


if __name__ == "__main__":
    sys.exit(main())
