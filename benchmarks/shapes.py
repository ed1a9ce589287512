"""What a new shape, a new thread, a second core and a larger picture cost Oarlock.

    .venv/bin/python -m benchmarks.shapes [--models ppocrv4-det] [--only first-run cores]

Runs that are compared alternate, so that a drift in the machine's speed touches both sides.
"""

import statistics
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import psutil

import oarlock
from benchmarks.harness.cases import CASES, Case, Size, new_parser
from benchmarks.harness.contest import describe_machine
from oarlock.backends import select_backend
from oarlock.loading import load_executor
from oarlock.runtime.pool import POOL

SHORT_LIVED_THREADS = 500


def seconds(action: Callable[[], object]) -> float:
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def alternate(*actions: Callable[[], object], repeats: int) -> list[float]:
    """The median time of each action, after one run to warm up."""
    rounds = [[seconds(action) for action in actions] for _ in range(1 + repeats)]
    return [statistics.median(times) for times in zip(*rounds[1:], strict=True)]


class Bench:
    def __init__(self, case: Case, folder: Path, threads: int, shapes: int) -> None:
        self.case, self.folder, self.threads, self.shapes = case, folder, threads, shapes
        self.rng = np.random.default_rng(0)
        self.model = oarlock.load(folder, device="cpu", threads=threads)
        self.smallest, self.largest = ((case.heights[end], case.widths[end]) for end in (0, -1))

    def runner(self, size: Size) -> Callable[[], object]:
        return partial(self.model.run, self.case.inputs(size, self.rng))

    def first_run(self) -> Iterator[str]:
        self.runner(self.largest)()
        sizes = [size for size in self.case.unseen(self.shapes + 1, self.rng) if size != self.largest][: self.shapes]
        ratios = []
        for size in sizes:
            run = self.runner(size)
            first, *repeats = (seconds(run) for _ in range(4))
            ratios.append(first / statistics.median(repeats))
        yield f"first run of a shape over its repeats, median of {len(sizes)} | {statistics.median(ratios):.3f}x"

    def infer_shape(self) -> Iterator[str]:
        executor = load_executor(self.folder, select_backend("cpu"), threads=self.threads)
        times = []
        for size in self.case.unseen(self.shapes, self.rng):
            inputs = self.case.inputs(size, self.rng)
            times.append(seconds(partial(executor.prepare, inputs)))
            executor.execute(executor.prepare(inputs))  # as in service, a run has been through the caches in between
        executor.close()
        yield f"InferShape on a new shape, median of {len(times)} | {statistics.median(times) * 1e3:.3f} ms"

    def short_lived_threads(self) -> Iterator[str]:
        run = self.runner(self.smallest)

        def in_new_threads(count: int) -> tuple[int, int]:
            for _ in range(count):
                with ThreadPoolExecutor(1) as thread:
                    thread.submit(run).result()
            return POOL.stats().allocations, psutil.Process().memory_info().rss

        before = in_new_threads(5)
        allocations, resident = np.subtract(in_new_threads(SHORT_LIVED_THREADS), before)
        yield f"{SHORT_LIVED_THREADS} short-lived threads: new allocations in the pool | {allocations}"
        yield f"{SHORT_LIVED_THREADS} short-lived threads: growth of resident memory | {resident / 2**20:.1f} MiB"

    def cores(self) -> Iterator[str]:
        inputs = self.case.inputs(self.case.fixed, self.rng)
        single = oarlock.load(self.folder, device="cpu", threads=1)
        with ThreadPoolExecutor(self.threads) as threads:
            one, many, apart = alternate(
                partial(single.run, inputs),
                partial(self.model.run, inputs),
                lambda: list(threads.map(single.run, [inputs] * self.threads)),
                repeats=41,
            )
        yield f"one thread ({one * 1e3:.1f} ms) over {self.threads} ({many * 1e3:.1f} ms) | {one / many:.2f}x"
        yield f"what the cores give {self.threads} separate runs of one thread | {self.threads * one / apart:.2f}x"

    def pixels(self) -> Iterator[str]:
        for small in (self.smallest, self.case.fixed):
            large = self._ten_times(small)
            times = alternate(self.runner(small), self.runner(large), repeats=5)
            ratio = (times[1] / np.prod(large)) / (times[0] / np.prod(small))
            yield f"time per pixel at {large[0]}x{large[1]} over that at {small[0]}x{small[1]} | {ratio:.2f}x"

    def _ten_times(self, size: Size) -> Size:
        if len(self.case.heights) == 1:
            return size[0], size[1] * 10
        step = self.case.widths[1] - self.case.widths[0]
        height = round(size[0] * 10**0.5 / step) * step
        return height, round(10 * size[0] * size[1] / height / step) * step


MEASUREMENTS = {
    "first-run": Bench.first_run,
    "infer-shape": Bench.infer_shape,
    "threads": Bench.short_lived_threads,
    "cores": Bench.cores,
    "pixels": Bench.pixels,
}


def main() -> None:
    parser = new_parser(__doc__)
    parser.add_argument("--models", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--only", nargs="+", choices=MEASUREMENTS, default=list(MEASUREMENTS))
    parser.add_argument("--shapes", type=int, default=24, help="how many new shapes")
    args = parser.parse_args()

    print(describe_machine(args.threads), end="\n\n")
    print("| model | measurement | result |\n|---|---|--:|")
    for model in args.models:
        bench = Bench(CASES[model], args.data / CASES[model].folder, args.threads, args.shapes)
        for name, measurement in MEASUREMENTS.items():
            for row in measurement(bench) if name in args.only else ():
                print(f"| {model} | {row} |", flush=True)


if __name__ == "__main__":
    main()
