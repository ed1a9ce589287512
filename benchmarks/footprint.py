"""Each model's peak memory beside its packed weights and its arena, and the share of a run that Python takes.

    .venv/bin/python -m benchmarks.footprint ZOO [--models formulanet-l]
    .venv/bin/python -m benchmarks.footprint ../shared/corpus --models slanet-plus

ZOO is the folder that the zoo's build.py made. Each model is loaded and run in a new process, on its timing inputs or
else on its last sample. Python's share is the time outside the native launch loop, NumPy's references included. The
status is 1 if a model peaks above 1.5 times its weights, plus its arena and 100 MiB.
"""

import argparse
import multiprocessing
import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np

import oarlock
from benchmarks.harness.cases import conformance, new_parser
from oarlock.backends.cpu.backend import CpuStream
from oarlock.runtime.pool import POOL

MIB = 1 << 20


class Footprint(NamedTuple):
    weights: int
    arena: int
    peak: int
    load_seconds: float
    python_share: float

    @property
    def bound(self) -> float:
        return 1.5 * self.weights + self.arena + 100 * MIB


def inputs_for(name: str, args: argparse.Namespace) -> dict[str, np.ndarray]:
    if (timing := args.zoo / "timing" / f"{name}.npz").exists():
        return {key.removeprefix("in:"): array for key, array in np.load(timing).items()}
    return list(conformance(args.data)["samples"](args.zoo / "samples" / name))[-1][1]


def measure(name: str, args: argparse.Namespace) -> Footprint:
    start = time.perf_counter()
    model = oarlock.load(args.zoo / "models" / name, device="cpu", threads=args.threads)
    load_seconds, launch, native = time.perf_counter() - start, CpuStream.launch, []

    def timed_launch(stream: CpuStream, address: int, count: int) -> int | None:
        start = time.perf_counter()
        failed = launch(stream, address, count)
        native.append(time.perf_counter() - start)
        return failed

    CpuStream.launch = timed_launch
    inputs, shares = inputs_for(name, args), []
    for _ in range(args.runs):
        native.clear()
        start = time.perf_counter()
        model.run(inputs)
        shares.append(1 - sum(native) / (time.perf_counter() - start))
    stats, peak = POOL.stats(), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    return Footprint(stats.lasting_host_bytes, stats.host_bytes, peak, load_seconds, float(np.median(shares)))


def main() -> int:
    parser = new_parser(__doc__)
    parser.add_argument("zoo", type=Path, help="holds models/, samples/ and perhaps timing/")
    parser.add_argument("--models", nargs="+")
    parser.add_argument("--runs", type=int, default=3)
    args = parser.parse_args()
    print("| Model | Weights, MiB | Arena, MiB | Peak, MiB | Of its bound | Load, s | In Python |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    worst = 0.0
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as processes:
        for name in args.models or sorted(folder.name for folder in (args.zoo / "models").iterdir()):
            found = processes.submit(measure, name, args).result()
            worst = max(worst, share := found.peak / found.bound)
            sizes = " | ".join(f"{size / MIB:,.0f}" for size in (found.weights, found.arena, found.peak))
            print(
                f"| {name} | {sizes} | {share:.0%} | {found.load_seconds:.1f} | {found.python_share:.1%} |", flush=True
            )
    return int(worst > 1)


if __name__ == "__main__":
    sys.exit(main())
