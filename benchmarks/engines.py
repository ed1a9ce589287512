"""Oarlock beside ONNX Runtime, OpenVINO and Paddle Inference with oneDNN, on one fixed shape and on unseen ones.

    make bench                                        # all four models
    make bench ARGS="--models picodet-s --shapes 8"   # a short run

A time runs from NumPy arrays in to NumPy arrays out. `fixed` is the median of 7 runs after 2 to warm up. `unseen` is
the mean over shapes drawn at random, each run once. The lead is the best peer's figure over Oarlock's. The exit status
is 1 if an answer of Oarlock's differs from Paddle's.
"""

import argparse
import json
import statistics
import sys
from dataclasses import asdict, dataclass, field
from pathlib import Path

import numpy as np

from benchmarks.harness.cases import CASES, Case, conformance, new_parser
from benchmarks.harness.contest import PAUSE, Contest, Turn, describe_machine, lead

ENGINES = {
    "oarlock": "Oarlock",
    "onnxruntime": "ONNX Runtime",
    "openvino": "OpenVINO",
    "paddle": "Paddle Inference",
    "oarlock-onnxruntime": "Oarlock with engine onnxruntime",
}


@dataclass
class Figures:
    version: str
    fixed_ms: float
    unseen_ms: list[float] = field(default_factory=list)
    resident_mib: list[float] = field(default_factory=list)  # before the unseen shapes, and after each
    peak_mib: float = 0
    failures: int = 0  # runs that raised, whose time counts all the same, and restarts after an abort

    @property
    def columns(self) -> tuple[float, float, float]:
        return self.fixed_ms, statistics.mean(self.unseen_ms), self.peak_mib


def measure(case: Case, args: argparse.Namespace) -> tuple[dict[str, Figures], list[str]]:
    """Each engine's figures, and the ways in which Oarlock's answers differed from Paddle's."""
    rng = np.random.default_rng(args.seed)
    sizes = case.unseen(args.shapes, rng)
    differences = conformance(args.data)["differences"]

    def disagreements(size: tuple[int, int], turns: dict[str, Turn]) -> list[str]:
        if not {"oarlock", "paddle"} <= turns.keys():
            return []
        found = differences(case.rules, turns["paddle"].outputs, turns["oarlock"].outputs)
        return [f"{case.folder} at {size}: {text}" for text in found]

    with Contest(args.engines, args.data / case.folder, args.threads, args.pause) as contest:
        turns = contest.repeated(case.inputs(case.fixed, rng))
        wrong = disagreements(case.fixed, turns)
        figures = {
            name: Figures(engine.version, turns[name].seconds * 1e3, resident_mib=[engine.resident_mib])
            for name, engine in contest.engines.items()
        }
        for size in sizes:
            turns = contest.round(case.inputs(size, rng))
            wrong += disagreements(size, turns)
            for name, turn in turns.items():
                figures[name].unseen_ms.append(turn.seconds * 1e3)
                figures[name].resident_mib.append(contest.engines[name].resident_mib)
                figures[name].failures += turn.error is not None
        for name, engine in contest.engines.items():
            figures[name].peak_mib = engine.peak_mib
            figures[name].failures += engine.restarts
    return figures, wrong


def print_rows(model: str, figures: dict[str, Figures]) -> None:
    for name, each in figures.items():
        fixed, unseen, peak = each.columns
        note = f" ({each.failures} failed)" if each.failures else ""
        print(f"| {model} | {ENGINES[name]} {each.version}{note} | {fixed:.1f} | {unseen:.1f} | {peak:.0f} |")
    if "oarlock" in figures and len(figures) > 1:
        leads = [lead({name: each.columns[column] for name, each in figures.items()}) for column in range(3)]
        print(f"| {model} | **lead** |", *(f"**{ratio:.2f}x** |" for ratio in leads))
    sys.stdout.flush()


def plot(results: dict[str, dict[str, Figures]], path: Path) -> None:
    from matplotlib.figure import Figure
    from matplotlib.ticker import MaxNLocator

    figure = Figure(figsize=(10, 0.5 + 2.8 * len(results)), layout="constrained")
    for (model, figures), (latency, memory) in zip(
        results.items(), figure.subplots(len(results), 2, squeeze=False), strict=True
    ):
        for name, each in figures.items():
            style = {"color": f"C{list(ENGINES).index(name)}", "linewidth": 2.2 if name == "oarlock" else 1.1}
            latency.plot(range(1, len(each.unseen_ms) + 1), each.unseen_ms, label=ENGINES[name], **style)
            memory.plot(each.resident_mib, **style)
        for axes, title in ((latency, "latency, ms"), (memory, "resident memory, MiB")):
            axes.set(title=f"{model}: {title}", xlabel="new shapes seen", ylim=(0, None))
            axes.xaxis.set_major_locator(MaxNLocator(integer=True))
            axes.spines[["top", "right"]].set_visible(False)
    figure.legend(*latency.get_legend_handles_labels(), loc="outside upper center", ncols=len(ENGINES), frameon=False)
    figure.savefig(path, dpi=110)


def main() -> None:
    parser = new_parser(__doc__)
    parser.add_argument("--models", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--engines", nargs="+", choices=ENGINES, default=list(ENGINES))
    parser.add_argument("--shapes", type=int, default=24, help="how many unseen shapes")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--pause", type=float, default=PAUSE, help="seconds between turns")
    parser.add_argument("--plot", type=Path, help="draw latency and memory over the unseen shapes (.png or .svg)")
    parser.add_argument("--json", type=Path, help="write every measurement")
    args = parser.parse_args()

    print(describe_machine(args.threads), end="\n\n")
    print("| model | engine | fixed, ms | unseen, ms | peak memory, MiB |\n|---|---|--:|--:|--:|")
    results, wrong = {}, []
    for model in args.models:
        results[model], found = measure(CASES[model], args)
        print_rows(model, results[model])
        wrong += found
    if args.json:
        args.json.write_text(json.dumps(results, default=asdict))
    if args.plot:
        plot(results, args.plot)
    if wrong:
        sys.exit("\n".join(["Oarlock's answers differ from Paddle's:", *wrong]))


if __name__ == "__main__":
    main()
