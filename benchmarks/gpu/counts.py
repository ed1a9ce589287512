"""What a request asks of a GPU: launches, waits for the device, and bytes up and down. It needs no GPU.

    python -m benchmarks.gpu.counts
    python -m benchmarks.gpu.counts --rows rtdetr --kinds

The real plan runs on the real executor, over a stream that counts its work and does none of it. Pictures go
through the service's tasks and OCR pipeline, and there the CPU supplies the answers.
"""

import argparse
from collections import Counter
from collections.abc import Callable
from contextlib import closing, suppress
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.gpu.counting import counting_backend, shadowing
from benchmarks.gpu.pages import draw_page, ocr_pipeline, reading
from benchmarks.harness.cases import CASES, conformance, new_parser
from oarlock.errors import InputError
from oarlock.executor import Executor
from oarlock.loading import load_program, optimize
from oarlock.runtime.steps import LaunchList
from oarlock_service.settings import Settings

Counts = Counter[str]
_DETECTOR = "corpus/models/ppocrv5-det"


def count_runs(folder: Path, inputs: dict[str, np.ndarray], args: argparse.Namespace, *steps: int) -> list[Counts]:
    """The counts of a run for each limit on its loops' steps."""
    counts, found = Counts(), []
    backend = counting_backend(args.precision, counts)
    with closing(Executor(optimize(load_program(folder), backend), backend)) as executor:
        call = executor.prepare(inputs)
        for limit in steps:
            counts.clear()
            with suppress(*[InputError] * (len(steps) > 1)):
                executor.execute(call, max_loop_steps=limit)
            found.append(counts.copy())
        if args.kinds:
            lists = (each for part in executor.plan.segments() for each in part.steps if isinstance(each, LaunchList))
            print(dict(Counter(label.kind for each in lists if each.on_device for label in each.labels).most_common()))
    return found


def first_sample(name: str, args: argparse.Namespace) -> dict[str, np.ndarray]:
    return next(iter(conformance(args.data)["samples"](args.data / "corpus/samples" / name)))[1]


def tensors(case: str, size: int, args: argparse.Namespace, folder: str | None = None) -> Counts:
    inputs = CASES[case].inputs((size, size), np.random.default_rng(0))
    return count_runs(args.data / (folder or CASES[case].folder), inputs, args, 1)[0]


def rtdetr(args: argparse.Namespace) -> Counts:
    return count_runs(args.data / "corpus/models/rtdetr", first_sample("rtdetr", args), args, 1)[0]


def token(args: argparse.Namespace) -> Counts:
    before, after = count_runs(args.data / "corpus/models/slanet-plus", first_sample("slanet-plus", args), args, 8, 9)
    return after - before


def count_picture(folder: Path, file: bytes, args: argparse.Namespace, **options: int) -> tuple[Counts, int]:
    """The counts, and the number of results."""
    counts = Counts()
    with shadowing(counting_backend(args.precision, counts)), reading(folder, Settings(device="cpu")) as read:
        counts.clear()
        return counts, len(read(file, **options))


def picture(folder: str, side: int, args: argparse.Namespace, **options: int) -> Counts:
    return count_picture(args.data / folder, draw_page(20, (side, side)), args, **options)[0]


def page(args: argparse.Namespace) -> Counts:
    with ocr_pipeline(args.data, "v5") as folder:
        counts, lines = count_picture(folder, draw_page(100), args)
    assert lines == 100, f"{lines} lines were read"
    return counts


ROWS: dict[str, tuple[str, Callable[[argparse.Namespace], Counts]]] = {
    "ocr": ("An OCR page of 100 lines, 1240x1754, with PP-OCRv5", page),
    "ppocrv5-det-picture": (
        "ppocrv5-det, a picture of 960x960, with `max_side` 960",
        partial(picture, _DETECTOR, 960, max_side=960),
    ),
    "ppocrv5-det": ("ppocrv5-det, a tensor of 960x960", partial(tensors, "ppocrv4-det", 960, folder=_DETECTOR)),
    "ppyoloe-s-picture": ("ppyoloe-s, a picture of 640x640", partial(picture, "bench/ppyoloe-s", 640)),
    "ppyoloe-s": ("ppyoloe-s, a tensor of 640x640", partial(tensors, "ppyoloe-s", 640)),
    "rtdetr": ("rtdetr", rtdetr),
    "slanet-plus": ("slanet-plus, each token", token),
}


def in_words(nbytes: int) -> str:
    return f"{nbytes / 1e6:.2f} MB" if nbytes >= 10_000 else f"{nbytes:,} B"


def main() -> None:
    parser = new_parser(__doc__)
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=list(ROWS))
    parser.add_argument("--precision", choices=["fp32", "fp16"], default="fp16")
    parser.add_argument("--kinds", action="store_true", help="also print each plan's launches by kind")
    args = parser.parse_args()
    print(f"| {args.precision.upper()} | Launches | Waits | Up | Down |\n|---|--:|--:|--:|--:|")
    for title, count in map(ROWS.get, args.rows):
        counts = count(args)
        cells = [f"{counts['launches']:,}", counts["waits"], in_words(counts["up"]), in_words(counts["down"])]
        print(f"| {title} |", *(f"{cell} |" for cell in cells), flush=True)


if __name__ == "__main__":
    main()
